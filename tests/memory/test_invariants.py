"""Whatever the sections and the regions, the ledger adds up and leaves nothing out."""

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from sizer.image.ledger.settle import settle
from sizer.model.elf import Section
from sizer.model.image import Image, Target
from sizer.model.memory import MemoryPlan, Region
from sizer.model.snapshot import Medium, Placed
from sizer.store.loading import Input, load
from tests.paths import elf

EMPTY = replace(load(Input(elf("c-m0"), dwarf=False)), items=[], spans={"plain": []}, fields=None)
BASES = [0x0800_0000, 0x2000_0000, 0x3FCD_F000, 0x403D_F000, 0x4009_F000, 0x400B_F000, 0x3FFF_F000]
NAMES = [".text", ".data", ".bss", ".stack", ".heap", ".settings"]

addresses = st.builds(lambda base, n: base + 256 * n, st.sampled_from(BASES), st.integers(0, 20))
sizes = st.sampled_from([4, 256, 1000, 1024, 4096])
sections = st.tuples(st.sampled_from(NAMES), addresses, sizes, st.none() | addresses, st.booleans())
regions = st.tuples(addresses, st.sampled_from([0, 256, 4096, 1 << 20]))


def placed(index, name, address, size, load, bare):
    kind = "PROGBITS" if name in (".text", ".data") else "NOBITS"
    stored_at = load if load and kind == "PROGBITS" else address
    header = Section(index, name, kind, 3, address, stored_at, size)
    return Placed(header, medium=Medium.RAM, bare=bare and kind == "NOBITS")


@given(
    st.lists(sections, min_size=1, max_size=8),
    st.lists(regions, max_size=4),
    st.sampled_from([None, "esp32", "esp32c3"]),
)
def test_every_region_adds_up_and_every_section_has_a_place(sections, regions, chip):
    snapshot = replace(
        EMPTY,
        sections=tuple(placed(n, *each) for n, each in enumerate(sections)),
        target=Target(machine="ARM"),
        image=Image(length=1, format="raw", chip=chip),
    )
    plan = MemoryPlan(tuple(Region(f"R{n}", *each) for n, each in enumerate(regions)))
    ledger = settle(snapshot, plan).ledger
    for region in (*ledger.regions, *ledger.windows):
        assert region.used + region.reserved + region.free == region.length
        assert min(region.used, region.reserved) >= 0 and region.headroom <= region.free
    strays = {stray.section for stray in ledger.strays}
    for each, home in zip(snapshot.sections, ledger.runs_in, strict=bool(regions or chip)):
        assert home or each.header.name in strays
