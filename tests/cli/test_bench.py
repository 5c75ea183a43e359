"""motet bench reports what it should. Speed itself is for benchmarks to show, not for tests."""

import pytest


def test_a_result_agrees_with_its_limits_and_the_published_size(motet):
    report = motet("bench", "text.step", "--repeats", 3, "--json").json
    result = report["results"]["text.step"]
    assert list(report["results"]) == ["text.step"]
    assert min(report["limits"][name] for name in ("read_gb_s", "fp32_gflop_s", "int8_gop_s")) > 0
    assert result["rate"] * result["seconds"] == pytest.approx(1, rel=1e-3)
    # Qwen3-1.7B is 1.83 GB at Q8_0, and a step reads all of it.
    assert result["bound"] == "read"
    assert result["share"] * result["seconds"] * report["limits"]["read_gb_s"] == pytest.approx(1.83, rel=0.01)
    # A multiply and an add for each of its 1.72 billion weights; attention's are a hundredth as many.
    least_seconds = 2 * 1.72 / report["limits"]["int8_gop_s"]
    assert least_seconds * 0.99 < result["arithmetic_share"] * result["seconds"] < least_seconds * 1.2
    assert result["peak_mb"] > 1830


def test_an_unknown_name_lists_the_known_ones(motet):
    assert "song.frame song.frame-late" in motet("bench", "song", status=2).stderr
