"""Nothing in tests/data/interface.txt changes or goes; and the check notices each kind of change."""

import interface
import pytest
from interface import broken, flag_facts, header_facts, parameter_facts, route_facts, symbol_facts


@pytest.fixture(scope="module")
def sources(plain_build, motet):
    """What each kind of fact is read from, by the function that reads it."""
    return {
        header_facts: interface.read_headers(),
        symbol_facts: interface.read_symbols(plain_build / "libmotet.so"),
        route_facts: interface.read_routes(),
        sing_facts: motet("sing", "--help").stdout,
    }


def sing_facts(text):
    return flag_facts({"motet": "", "sing": text})


def test_all_that_was_released_is_still_there(plain_build, motet):
    record = interface.read_record()
    kinds = {"callback", "command", "enum", "field", "flag", "function", "parameter", "route", "size", "soname"}
    assert {name.split()[0] for name in record} == kinds | {"symbol"}
    assert list(broken(record, interface.present_facts(motet.binary)).values()) == []


@pytest.mark.parametrize(
    ("read", "old", "new", "noticed"),
    [
        (header_facts, "void motet_engine_trim(", "void motet_engine_cut(", "function motet_engine_trim"),
        (header_facts, "bool is_held", "int is_held", "function motet_job_hold"),
        (header_facts, "size_t motet_job_backlog", "int motet_job_backlog", "function motet_job_backlog"),
        (header_facts, "double done, double total)", "float done, double total)", "callback motet_progress_fn"),
        (header_facts, "message[1024]", "message[1024], more[8]", "size motet_error"),
        (header_facts, "int n_channels, rate_hz;", "int rate_hz, n_channels;", "field motet_event.rate_hz"),
        (header_facts, "double score;", "int64_t score;", "field motet_event.score"),
        (header_facts, "int32_t n_additions;", "", "size motet_row"),
        (header_facts, "    MOTET_IO,", "    MOTET_NEW, MOTET_IO,", "enum MOTET_IO"),
        (header_facts, "bool is_held", "bool held", None),
        (header_facts, "} motet_event;", "int added; } motet_event; MOTET_API void motet_added(void);", None),
        (header_facts, "} motet_status;", ", MOTET_NEW } motet_status;", None),
        (symbol_facts, "motet_job_hold", "motet_job_held", "symbol motet_job_hold"),
        (symbol_facts, "libmotet.so.0", "libmotet.so.1", "soname"),
        (sing_facts, "  --lyrics FILE", "  --words FILE", "flag sing --lyrics"),
        (sing_facts, "  --resume [CODES]", "  --resume CODES", "flag sing --resume"),
        (sing_facts, "  --quiet  ", "  --quiet N", "flag sing --quiet"),
        (sing_facts, "  -o, --output", "  --output", "flag sing -o"),
        (sing_facts, "  --topk ", "  --top ", "flag sing --topk"),
        (sing_facts, "  --lyrics FILE", "  --added N\n  --lyrics TEXT", None),
        (route_facts, '"POST", "/v1/segment"', '"PUT", "/v1/segment"', "route POST /v1/segment"),
        (route_facts, "answer_health, ROUTE_OPEN", "answer_health, ROUTE_KEYED", "route GET /health"),
        (route_facts, '{"GET", "/health"', '{"GET", "/new", f, ROUTE_OPEN},\n{"GET", "/health"', None),
    ],
)
def test_a_change_is_noticed_and_an_addition_passes(sources, read, old, new, noticed):
    assert old in sources[read]
    faults = broken(read(sources[read]), read(sources[read].replace(old, new)))
    assert noticed in faults if noticed else not faults


@pytest.mark.parametrize(
    ("name", "change", "is_allowed"),
    [
        (b"guidance", {"name": b"scale"}, False),
        (b"guidance", {"type": 1}, False),
        (b"guidance", {"fallback": b"7"}, False),
        (b"guidance", {"min": 1.25}, False),
        (b"guidance", {"max": 2}, False),
        (b"guidance", {"min": -1e9, "max": 1e9}, True),
        (b"weights", {"choices": b"f32"}, False),
    ],
)
def test_a_parameter_may_only_widen(plain_build, name, change, is_allowed):
    parameters = list(interface.read_parameters(plain_build / "libmotet.so", '"sing" "model"'))
    before = parameter_facts(parameters)
    changed = next(each for _, each in parameters if each.name == name)
    for field, value in change.items():
        setattr(changed, field, value)
    assert (not broken(before, parameter_facts(parameters))) == is_allowed


def test_recording_adds_but_never_drops(tmp_path):
    record = tmp_path / "record.txt"
    record.write_text("size b: >= 8\n")
    interface.add_to_record({"size b": ">= 16", "enum a": "1"}, record)
    with pytest.raises(SystemExit, match="enum a was `1`, and is gone"):
        interface.add_to_record({"size b": ">= 16"}, record)
    assert record.read_text() == "enum a: 1\nsize b: >= 16\n"
