"""The fuzz target for the types reader, and all that splits a variable."""

import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from sizer.measure.fields import find_fields
from sizer.model.snapshot import Item, Kind
from sizer.readers.dwarf.entries import read_entries
from sizer.readers.dwarf.sections import DebugSections, DwarfError, damage_reported, read_sections
from sizer.readers.dwarf.types import Types
from sizer.readers.dwarf.walk import walk
from sizer.readers.elf import parse_elf
from tests.fields.programs import GCC, build_c, build_cpp, build_rust
from tests.paths import elf

BOUNDARY = b"<next section>"
EVERY_ADDRESS = range(1 << 62)


def type_seeds():
    with TemporaryDirectory() as name:
        folder, builds = Path(name), [elf("c-base"), elf("cpp-base")]
        if shutil.which(GCC[0]):
            builds += [build_c(folder / "c", GCC), build_cpp(folder / "cpp", GCC)]
        if shutil.which("rustc"):
            builds.append(build_rust(folder / "rust", "rustc"))
        found = [read_sections(parse_elf(path.read_bytes(), "")) for path in builds]
    return [BOUNDARY.join((each.info, each.abbrev, each.strings)) for each in found]


def run_types(data, path):
    """Each variable gets an item of just its size, so that every type is opened."""
    info, abbrev, strings, *_ = [*data.split(BOUNDARY), b"", b""]
    sections = DebugSections("little", info, abbrev, strings, *[b""] * 6)
    with suppress(DwarfError):
        with damage_reported():
            walked = walk(sections)
            if not walked.units:
                return
            entries = read_entries(sections, walked)
            variables = list(Types(entries).variables(EVERY_ADDRESS))
        items = [
            Item(0, each.address, each.type.size, each.name, Kind.VARIABLE, "symbol", 0, 0)
            for each in variables
            if each.type.size
        ]
        for item, fields in zip(items, find_fields(entries, items), strict=False):
            assert not fields or sum(field.size for field in fields) == item.size
            assert all(field.size > 0 and field.name for field in fields)
