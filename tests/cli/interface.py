"""What programs and scripts rely on, as named facts, and the record that holds later releases to them.

`make record-interface` runs this file, which adds new facts to the record. It never changes or drops one.
"""

import ctypes
import operator
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RECORD = ROOT / "tests" / "data" / "interface.txt"
# A fact with one of these before its number may move that way: a range may widen, and some structs may grow.
BOUNDS = {">=": operator.ge, "<=": operator.le}
# The library makes the first two, and is told the size of the third.
GROWING_STRUCTS = {"motet_event", "motet_param_info", "motet_row"}


def output_of(*command, **run):
    return subprocess.check_output(command, text=True, **run)


# ---- The headers ----


def read_headers():
    return "".join(path.read_text() for path in sorted((ROOT / "include" / "motet").iterdir(), reverse=True))


def signature(result, arguments):
    types = [re.sub(r"(?<=[ *])\w+$", "", argument.strip()).strip() for argument in arguments.split(",")]
    return f"{result.strip()} ({', '.join(types)})"


def fields_of(body):
    for declaration in body.split(";")[:-1]:
        base, names = re.fullmatch(r" ?((?:const |unsigned )*\w+) (.*)", declaration).groups()
        for stars, name, length in re.findall(r"(\**)(\w+)(\[\w+\])?", names):
            yield name, f"{base} {stars}{length}".strip()


def evaluate(headers, questions):
    """The compiler's answers. Each question is a format with one number in it, and that number's expression."""
    prints = "".join(f'printf("{text}\\n", (long long)({value}));\n' for text, value in questions.values())
    source = re.sub(r"#include <motet/.*", "", headers) + f"#include <stdio.h>\nint main(void) {{\n{prints}}}\n"
    with tempfile.TemporaryDirectory() as folder:
        output_of("cc", "-xc", "-", "-o", f"{folder}/probe", input=source)
        return dict(zip(questions, output_of(f"{folder}/probe").splitlines(), strict=True))


def header_facts(headers):
    code = " ".join(re.sub(r"/\*.*?\*/|^#[^\n]*", "", headers, flags=re.DOTALL | re.MULTILINE).split())
    facts, questions = {}, {}
    for result, name, arguments in re.findall(r"MOTET_API ([^(]*?)(motet_\w+)\((.*?)\);", code):
        facts[f"function {name}"] = signature(result, arguments)
    for result, name, arguments in re.findall(r"typedef ([^;(]*)\(\*(\w+)\)\((.*?)\);", code):
        facts[f"callback {name}"] = signature(result, arguments)
    for body in re.findall(r"enum \{(.*?)\}", code):
        questions |= {f"enum {name}": ("%lld", name) for name in re.findall(r"(?:^|,) ?(\w+)", body)}
    for body, struct in re.findall(r"typedef struct \{(.*?)\} (\w+);", code):
        questions[f"size {struct}"] = (">= %lld" if struct in GROWING_STRUCTS else "%lld", f"sizeof({struct})")
        for name, kind in fields_of(body):
            questions[f"field {struct}.{name}"] = (f"{kind} at %lld", f"offsetof({struct}, {name})")
    return facts | evaluate(headers, questions)


# ---- The shared library ----


class Parameter(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("type", ctypes.c_int),
        ("fallback", ctypes.c_char_p),
        ("min", ctypes.c_double),
        ("max", ctypes.c_double),
        ("choices", ctypes.c_char_p),
    )


def read_parameters(library, headers):
    """Each task's, with the task. The headers name the tasks, among other words in quotes."""
    task_param = ctypes.CDLL(library).motet_task_param
    task_param.restype, task_param.argtypes = ctypes.POINTER(Parameter), (ctypes.c_char_p, ctypes.c_size_t)
    for task in sorted(set(re.findall(r'"(\w+)"', headers))):
        index = 0
        while found := task_param(task.encode(), index):
            yield task, Parameter.from_buffer_copy(found.contents)
            index += 1


def parameter_facts(parameters):
    facts = {}
    for task, each in parameters:
        name = f"parameter {task} {each.name.decode()}"
        facts[name] = f"type {each.type}" + ("" if each.fallback is None else f", default {each.fallback.decode()!r}")
        if each.min or each.max:
            facts |= {f"{name} min": f"<= {each.min:.16g}", f"{name} max": f">= {each.max:.16g}"}
        facts |= {f"{name} choice {choice}": "yes" for choice in (each.choices or b"").decode().split()}
    return facts


def read_symbols(library):
    return output_of("objdump", "--private-headers", library) + output_of("nm", "-D", "--defined-only", library)


def symbol_facts(listing):
    symbols = {f"symbol {name}": "yes" for name in re.findall(r"^\w+ [A-Za-z] (\w+)$", listing, re.MULTILINE)}
    return symbols | {"soname": re.search(r"SONAME +(\S+)", listing)[1]}


# ---- The command and the server ----


def read_help(binary):
    """The text of --help, by command; the program's own is under "motet"."""
    texts = {"motet": output_of(binary, "--help")}
    commands = re.findall(r"^  (\w+)  ", texts["motet"], re.MULTILINE)
    return texts | {command: output_of(binary, command, "--help") for command in commands}


def flags_in(text):
    """Each flag's short form or "", its name, and what its value is called or ""."""
    return re.findall(r"^  (?:(-\w), )?(--[\w-]+) (\S*)", text, re.MULTILINE)


def flag_facts(texts):
    facts = {f"flag motet {flag}": "yes" for flag in re.findall(r"motet (--\w+)", texts["motet"])}
    for command, text in texts.items():
        facts[f"command {command}"] = "yes"
        text, _, aliases = text.partition("reference script:")
        for brief, flag, value in flags_in(text):
            facts[f"flag {command} {flag}"] = "optional value" if "[" in value[:1] else "value" if value else "no value"
            if brief:
                facts[f"flag {command} {brief}"] = flag
        facts |= {f"flag {command} {alias}": ours for alias, ours in re.findall(r"  (--\w+) +(--.*)", aliases)}
    return facts


def read_routes():
    return (ROOT / "app" / "serve" / "routes" / "routes.c").read_text()


def route_facts(table):
    routes = re.findall(r'^ *\{"([A-Z]+)", "(/[^"]*)", \w+, (\w+)', table, re.MULTILINE)
    return {f"route {method} {path}": "open" if kind == "ROUTE_OPEN" else "keyed" for method, path, kind in routes}


# ---- The record ----


def present_facts(binary):
    library, headers = binary.parent / "libmotet.so", read_headers()
    return (
        header_facts(headers)
        | symbol_facts(read_symbols(library))
        | parameter_facts(read_parameters(library, headers))
        | flag_facts(read_help(binary))
        | route_facts(read_routes())
    )


def read_record(path=RECORD):
    return dict(line.split(": ", 1) for line in path.read_text().splitlines())


def holds(recorded, present):
    bound = BOUNDS.get(recorded[:2])
    return bound(float(present[2:]), float(recorded[2:])) if bound else present == recorded


def broken(record, facts):
    """A sentence for each recorded fact that no longer holds, by its name."""
    return {
        name: f"{name} was `{value}`, and is " + (f"`{facts[name]}`" if name in facts else "gone")
        for name, value in record.items()
        if name not in facts or not holds(value, facts[name])
    }


def add_to_record(facts, path=RECORD):
    if faults := broken(read_record(path), facts):
        sys.exit("\n".join([*faults.values(), "Nothing was recorded: what has been released must stay as it is."]))
    path.write_text("".join(f"{name}: {value}\n" for name, value in sorted(facts.items())))


if __name__ == "__main__":
    add_to_record(present_facts(ROOT / "build" / "motet"))
