"""bench/chart.py, and through it the medians that bench/compare.py prints."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

CHART = Path(__file__).resolve().parents[2] / "bench/chart.py"


def round_of(seconds, share, peer_seconds):
    motet = {"seconds": seconds, "rate": 1 / seconds, "share": share, "bound": "read"}
    return {"motet": motet, "peer_seconds": peer_seconds}


def test_a_peers_share_is_taken_within_each_round():
    # The peer's shares are 40%, 45% and 20%. Dividing the medians instead would give 80% * 2 / 5 = 32%.
    rounds = [round_of(1, 0.8, 2), round_of(4, 0.9, 8), round_of(2, 0.5, 5)]
    compared = {"cpu": "A <CPU>", "threads": 2, "cases": {"text.step": {"peer": "llama.cpp", "rounds": rounds}}}
    alone = {"results": {"song.frame": {"share": 1.2, "bound": "int8"}, "text.step": {"share": 0.1, "bound": "read"}}}
    Path("compared.json").write_text(json.dumps(compared))
    Path("alone.json").write_text(json.dumps(alone))
    subprocess.run([sys.executable, CHART, "compared.json", "alone.json", "-o", "speed.svg"], check=True)

    svg = ElementTree.parse("speed.svg")
    labels = [element.text for element in svg.iterfind("{*}text")]
    assert labels[-5:] == ["song.frame", "Motet 120% of int8", "text.step", "Motet 80% of read", "llama.cpp 40%"]
    assert {"A <CPU>; threads: 2", "125%"} <= set(labels)
    longest, *others = (float(bar.get("width")) for bar in svg.iterfind("{*}rect"))
    assert [width / longest for width in others] == pytest.approx([80 / 120, 40 / 120], abs=1e-3)
