"""Every case under tests/parity, with our kernels and with ggml's."""

import pytest
from parity_cases import PARITY, check_case

CASES = sorted(str(path.parent.relative_to(PARITY)) for path in PARITY.glob("*/*/case.json"))


def test_every_family_has_cases():
    assert {case.split("/")[0] for case in CASES} == {path.name for path in PARITY.iterdir() if path.is_dir()}


@pytest.mark.parametrize("kernels", [None, "stock"], ids=["ours", "stock"])
@pytest.mark.parametrize("case", CASES)
def test_the_command_computes_what_the_reference_did(motet, case, kernels):
    check_case(motet, case, env={"MOTET_KERNELS": kernels})
