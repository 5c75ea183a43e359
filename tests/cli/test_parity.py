"""Every case under tests/parity, with our kernels and with ggml's."""

import pytest
from parity_cases import PARITY, check_case

CASES = sorted(str(path.parent.relative_to(PARITY)) for path in PARITY.glob("*/*/case.json"))
# ggml's run the same graphs on the CPU as on the mock card, so each case needs only one of the two.
ON_THE_CPU = [case for case in CASES if any(word in case for word in ("smollm2", "windows", "long", "gguf-f16"))]


def test_every_family_has_cases():
    assert {case.split("/")[0] for case in CASES} == {path.name for path in PARITY.iterdir() if path.is_dir()}


@pytest.mark.parametrize("case", CASES)
def test_the_command_computes_what_the_reference_did(motet, case):
    check_case(motet, case, env={"MOTET_KERNELS": None})


@pytest.mark.parametrize("case", ON_THE_CPU)
def test_stock_kernels_compute_it_too(motet, case):
    check_case(motet, case, env={"MOTET_KERNELS": "stock"})


@pytest.mark.parametrize("case", [case for case in CASES if case not in ON_THE_CPU])
def test_a_card_computes_it_too(motet, mock_card, case):
    check_case(motet, case, "--device", "card", env=mock_card)
