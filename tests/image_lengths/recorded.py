"""The cases, and the lengths that the real packers gave for them."""

import csv
from functools import cache, lru_cache
from pathlib import Path

from sizer.image import measure_image, read_target
from sizer.model.image import ImageOptions
from sizer.readers.elf import parse_elf
from tests.image_lengths.layouts import Case, generated
from tests.image_lengths.programs import VARIABLES
from tests.paths import BUILT

TABLE = Path(__file__).with_name("lengths.csv")


@cache
def cases():
    firmware = sorted(BUILT.glob("c6-*.elf"))
    return (*(Case(path.stem, "esp32c6", path.read_bytes()) for path in firmware), *generated())


# Each packer in turn is asked about the same case.
_parsed = lru_cache(maxsize=1)(parse_elf)


def our_image(packer, case):
    elf = _parsed(case.data, case.name)
    options = ImageOptions(chip=case.chip, packer=packer, page_size=case.page_option)
    return measure_image(case.name, elf.sections, read_target(elf), options)


def read_table():
    """Lengths by case and packer. An empty cell, where the program refused, becomes None."""
    with TABLE.open(newline="") as file:
        return {
            row["case"]: {packer: int(row[packer]) if row[packer] else None for packer in VARIABLES}
            for row in csv.DictReader(file)
        }


def write_table(lengths):
    with TABLE.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["case", *VARIABLES], lineterminator="\n")
        writer.writeheader()
        writer.writerows({"case": name, **row} for name, row in lengths.items())
