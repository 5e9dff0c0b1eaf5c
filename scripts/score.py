"""Score sizer's references and owners against what linkers and llvm-symbolizer say.

    python -m scripts.score [FOLDER]

FOLDER defaults to the test firmware. Each NAME-relocs.elf in it is the --emit-relocs twin of
NAME.elf. sizer reads only NAME.elf. Owners are scored where NAME.map.xz is an lld map.
"""

import lzma
import shutil
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scripts.oracles.branches import branches
from scripts.oracles.owners import owners_by_address
from scripts.oracles.relocations import Program
from sizer.image import read_target
from sizer.image.ledger.charges import charge
from sizer.image.ledger.facts import read_sections
from sizer.measure.references.sites import read_code
from sizer.model.contents import Contents
from sizer.model.memory import MemoryPlan
from sizer.model.snapshot import PADDING, UNATTRIBUTED
from sizer.readers.elf import read_elf
from sizer.readers.elf.relocations import read_load_time_pointers
from sizer.store.loading import Input, load

BUILT = Path(__file__).parent.parent / "tests" / "firmware" / "built"


class ReferenceScore(NamedTuple):
    """A reference is a function, or a word of data, and an address outside it that it holds."""

    true: set[tuple[int, int]]
    found: set[tuple[int, int]]
    disassembled: set[tuple[int, int]] | None

    @property
    def recall(self) -> float:
        return len(self.true & self.found) / len(self.true)

    @property
    def precision(self) -> float:
        return len(self.true & self.found) / len(self.found)

    @property
    def precision_with_branches(self) -> float:
        return len((self.true | (self.disassembled or set())) & self.found) / len(self.found)


class OwnerScore(NamedTuple):
    unattributed: float  # share of flash
    checked: int  # attributed bytes for which the oracle has an owner
    agreed: int


def score_references(plain: Path) -> ReferenceScore:
    elf = read_elf(plain)
    contents = Contents(
        elf,
        charge(read_sections(elf), read_target(elf), None, MemoryPlan()),
        read_load_time_pointers(elf),
    )
    _, extents, found = read_code(contents)
    functions = extents.functions

    def normal(site: np.ndarray, target: np.ndarray) -> set[tuple[int, int]]:
        source, callee = functions.find(site), functions.find(target)
        if elf.machine == "ARM":
            target = np.where(callee >= 0, target & ~1, target)
        keep = (site >= 0) & (target >= 0) & ((source < 0) | (source != callee))
        unit = np.where(source >= 0, functions.start[source], site)
        addresses = (contents.address_at(column[keep]).tolist() for column in (unit, target))
        return set(zip(*addresses, strict=True))

    def placed(rows: Sequence[tuple[int, ...]]) -> set[tuple[int, int]]:
        site, target = contents.position(np.array(rows)[:, :2].ravel()).reshape(-1, 2).T
        return normal(site, target)

    listed = branches(plain, elf.machine)
    onward = ~np.isin(found.held, found.literals)
    return ReferenceScore(
        placed(twin_of(plain).references()),
        normal(found.site[onward], found.held[onward]),
        placed(listed) if listed else None,
    )


def score_owners(plain: Path, symbolizer: str) -> OwnerScore:
    true = owners_by_address(plain, twin_of(plain), plain.with_suffix(".map.xz"), symbolizer)
    snapshot = load(Input(plain))
    claimed: dict[int, Counter[str]] = defaultdict(Counter)
    for span in snapshot.spans[snapshot.basis]:
        if snapshot.sections[snapshot.items[span.item].section].flash:
            claimed[span.item][span.crate] += span.size
    unattributed = checked = agreed = 0
    for index, crates in claimed.items():
        unattributed += crates.pop(UNATTRIBUTED, 0)
        crates.pop(PADDING, 0)
        item = snapshot.items[index]
        addresses = range(item.address, item.address + item.size)
        expected = Counter(true[address] for address in addresses if address in true)
        checked += min(crates.total(), expected.total())
        agreed += (crates & expected).total()
    return OwnerScore(unattributed / snapshot.flash, checked, agreed)


def twin_of(plain: Path) -> Program:
    return Program(plain.with_name(f"{plain.stem}-relocs.elf"))


def main(folder: Path) -> None:
    builds = sorted(
        twin.with_name(twin.name.replace("-relocs", "")) for twin in folder.glob("*-relocs.elf")
    )
    print("| Build | Relocated | Found | Of those found: relocated | or in objdump |")
    print("|---|--:|--:|--:|--:|")
    for plain in builds:
        score = score_references(plain)
        shares = f"{score.recall:.1%} | {score.precision:.1%}"
        both = f"{score.precision_with_branches:.1%}" if score.disassembled else "no objdump"
        print(f"| {plain.stem} | {len(score.true):,} | {shares} | {both} |")

    symbolizer = shutil.which("llvm-symbolizer") or sys.exit("Owners need llvm-symbolizer on PATH.")
    print("\n| Build | Unattributed | Bytes checked | Owner agrees |\n|---|--:|--:|--:|")
    for plain in builds:
        link_map = plain.with_suffix(".map.xz")
        if link_map.exists() and b"VMA" in lzma.decompress(link_map.read_bytes())[:80]:
            share, checked, agreed = score_owners(plain, symbolizer)
            print(f"| {plain.stem} | {share:.2%} | {checked:,} | {agreed / checked:.1%} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else BUILT)
