"""What is installed, and that the binding says what the headers do."""

import ctypes
import importlib.metadata
import re
import subprocess
import sys
from pathlib import Path

import motet
import pytest
from motet import _abi

PACKAGE = Path(motet.__file__).parent
STRUCTS = {
    "motet_error": _abi.Message,
    "motet_param_info": _abi.ParamInfo,
    "motet_event": _abi.Event,
    "motet_row": _abi.Row,
}
ENUMS = {
    "motet_status": ("MOTET_", _abi.Status),
    "motet_param_type": ("MOTET_PARAM_", _abi.ParamType),
    "motet_event_kind": ("MOTET_EVENT_", _abi.EventKind),
    "motet_need": ("MOTET_NEEDS_", _abi.Need),
}


@pytest.fixture(scope="module")
def headers(root):
    text = "".join(path.read_text() for path in sorted((root / "include" / "motet").iterdir()))
    return re.sub(r"/\*.*?\*/|^#[^\n]*", "", text, flags=re.DOTALL | re.MULTILINE)


def ctype(spelling):
    base, stars = re.sub(r"const |[ *]", "", spelling), spelling.count("*")
    if stars == 1 and base in STRUCTS:
        return ctypes.POINTER(STRUCTS[base])
    if stars:
        return ctypes.c_char_p if (base, stars) == ("char", 1) else ctypes.c_void_p
    own = {"void": None, "unsigned": ctypes.c_uint, "size_t": ctypes.c_size_t}
    own |= {"motet_progress_fn": _abi.ProgressFunction} | dict.fromkeys(ENUMS, ctypes.c_int)
    return own[base] if base in own else getattr(ctypes, f"c_{base.removesuffix('_t')}")


def signature(result, arguments):
    named = [] if arguments == "void" else arguments.split(",")
    return ctype(result), *(ctype(re.sub(r"\w+$", "", argument.strip())) for argument in named)


def test_the_functions_are_the_headers(headers):
    found = re.findall(r"MOTET_API ([^(]*?)(motet_\w+)\((.*?)\);", headers, re.DOTALL)
    declared = {name: signature(result, arguments) for result, name, arguments in found}
    assert len(declared) == headers.count("MOTET_API")
    declared["motet_token_bytes"] = (ctypes.c_void_p, *declared["motet_token_bytes"][1:])  # It has no final NUL.
    assert declared == _abi.FUNCTIONS
    callback = re.search(r"typedef (\w+) \(\*motet_progress_fn\)\((.*?)\);", headers)
    assert signature(*callback.groups()) == (_abi.ProgressFunction._restype_, *_abi.ProgressFunction._argtypes_)


def test_the_structs_are_the_headers(headers):
    declared = {}
    for body, struct in re.findall(r"typedef struct \{(.*?)\} (\w+);", headers, re.DOTALL):
        declared[struct] = []
        for line in body.split(";")[:-1]:
            base, names = re.fullmatch(r"\s*((?:const )?\w+) (.*)", line).groups()
            for stars, name, length in re.findall(r"(\**)(\w+)(?:\[(\d+)\])?", names):
                declared[struct].append((name, ctype(base + stars) * int(length) if length else ctype(base + stars)))
    assert declared == {name: list(struct._fields_) for name, struct in STRUCTS.items()}


def test_the_enums_are_the_headers(headers):
    found = re.findall(r"typedef enum \{(.*?)\} (\w+);", headers, re.DOTALL)
    declared = {name: [(word.strip(), value) for value, word in enumerate(body.split(","))] for body, name in found}
    assert declared == {name: [(prefix + m.name, m.value) for m in enum] for name, (prefix, enum) in ENUMS.items()}
    tokenize = {name: int(value) for name, value in re.findall(r"MOTET_(TOKENIZE_\w+) = (\d+)", headers)}
    assert tokenize == {name: value for name, value in vars(_abi).items() if name.startswith("TOKENIZE_")}


def test_every_kind_of_event_has_a_class():
    kinds = {kind.name.title() for kind in _abi.EventKind} - {"Done"}
    assert {event.__name__ for event in motet.events.Event.__subclasses__()} == kinds


def test_the_package_has_all_that_it_needs(root):
    with motet.Model("mini", threads=1) as model:
        assert "sing" in model.info["tasks"]
        loaded = {Path(path) for path in re.findall(r"/\S*/lib(?:ggml|motet)\S*", Path("/proc/self/maps").read_text())}
    assert {path.parent for path in loaded} == {PACKAGE.resolve() / "lib"}
    assert any(path.name.startswith("libggml-cpu") for path in loaded)
    assert not PACKAGE.is_relative_to(root / "python") and not any(path.is_symlink() for path in PACKAGE.rglob("*"))
    assert (PACKAGE / "py.typed").exists()
    assert motet.__version__ == importlib.metadata.version("motet")


def test_the_manuals_examples_run_without_the_extras(root):
    examples = re.findall(r"```python\n(.*?)```", (root / "docs" / "python.md").read_text(), re.DOTALL)
    hide = "import sys; sys.modules.update(dict.fromkeys(['ray', 'PIL', 'soundfile', 'soxr']))"
    one_core = "import os; os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})"
    script = "\n".join([hide, one_core, *examples, "import motet.ray"])
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "motet.ray needs Ray" in run.stderr.splitlines()[-1], run.stderr
    assert run.stdout.splitlines()[0].endswith(", 2) 48000")
