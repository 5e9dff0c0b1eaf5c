"""A quick, seeded run of what scripts/fuzz.py does at length."""

import random

import pytest

from sizer import SizerError
from tests.fuzz_targets import TARGETS

ROUNDS = 150
ODD_VALUES = (
    b"\0\0\0\0",
    b"\xff\xff\xff\xff",
    b"\xff\xff\xff\x7f",
    b"\x80",
    b"-1",
    b"9" * 21,
    b"null",
)


def mutated(data, dice):
    data = bytearray(data)
    for _ in range(dice.choice((1, 1, 2, 8))):
        # Headers and tables sit at the two ends of a file.
        edge = dice.randrange(min(len(data), 1024))
        at = dice.choice((edge, len(data) - 1 - edge, dice.randrange(len(data))))
        elsewhere = dice.randrange(len(data))
        new = dice.choice(
            (dice.randbytes(1), dice.choice(ODD_VALUES), data[elsewhere : elsewhere + 4])
        )
        data[at : at + len(new)] = new
    return bytes(data[: dice.randrange(len(data))] if dice.random() < 0.05 else data)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_gives_a_result_or_a_message(name, tmp_path):
    target, dice, results = TARGETS[name], random.Random(name), 0
    seeds = target.seeds()
    for data in [*seeds, *(mutated(dice.choice(seeds), dice) for _ in range(ROUNDS))]:
        try:
            target.run(data, tmp_path / "input")
            results += 1
        except SizerError as error:
            assert error.message
    assert results, "every input was refused, so nothing deep was reached"
