"""The fuzz targets for line programs and for static libraries."""

import shutil
import struct
from contextlib import suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from sizer import SizerError
from sizer.readers.archives import read_members
from sizer.readers.dwarf.entries import read_entries
from sizer.readers.dwarf.files import Files
from sizer.readers.dwarf.lines import read_lines
from sizer.readers.dwarf.sections import DebugSections, DwarfLimitError, read_sections
from sizer.readers.dwarf.walk import walk
from sizer.readers.elf import parse_elf
from sizer.store.loading import Input, load
from tests.c_programs import ARM, Project, busy
from tests.elf_writer import Sec, Sym, write_elf
from tests.paths import elf

BOUNDARY = b"<next section>"
PROGRAMS = 3  # in one input
UNIT_WITH_LINES = bytes.fromhex("01 11 00 1017 0000 00")  # its only attribute is DW_AT_stmt_list
CODE = bytes(range(128))
NAMES = {"tune": 0, "scan": 64}  # with their offsets
MEASURED = set()


def program_bounds(line):
    at = 0
    while at + 4 <= len(line):
        end = at + 4 + struct.unpack_from("<I", line, at)[0]
        yield at, end
        at = end


def line_seeds():
    seeds = []
    for name in ("c-base", "cpp-base", "xtensa-base", "m4-base", "c6-base"):
        sections = read_sections(parse_elf(elf(name).read_bytes(), ""))
        programs = (sections.line[start:end] for start, end in program_bounds(sections.line))
        short = islice((each for each in programs if len(each) < 4000), PROGRAMS)
        seeds.append(b"".join(short) + BOUNDARY + sections.line_strings)
    return seeds


def run_lines(data, path):
    """A damaged program costs only its own unit, so nothing but a limit may be raised."""
    line, _, strings = data.partition(BOUNDARY)
    starts = [start for start, _ in islice(program_bounds(line), PROGRAMS)] or [0]
    info = b"".join(struct.pack("<IHIBBI", 12, 4, 0, 4, 1, start) for start in starts)
    sections = DebugSections("little", info, UNIT_WITH_LINES, b"", strings, *[b""] * 4, line)
    entries = read_entries(sections, walk(sections))
    files = Files(entries)
    with suppress(DwarfLimitError):
        lines = read_lines(entries, files)
        assert (lines.start < lines.end).all()
        assert ((lines.file >= 0) & (lines.file < len(files.rows))).all()


def radio(address, kind):
    """Two functions, as an object file or as the program that links it."""
    symbols = [Sym(name, address + at + 1, 64, ".text") for name, at in NAMES.items()]
    return write_elf([Sec(".text", address, CODE, "AX")], symbols, kind=kind)


def member(name, contents):
    header = f"{name:16}{'':32}{len(contents):<10}`\n".encode()
    return header + contents + b"\n" * (len(contents) % 2)


def archive_seeds():
    code = radio(0, kind=1)

    def index(at):
        return member("/", struct.pack(">III", 2, at, at) + b"tune\0scan\0")

    long_names = member("//", b"a_name_longer_than_sixteen.o/\n")
    first = len(b"!<arch>\n" + index(0) + long_names)
    seeds = [
        b"!<arch>\n" + member("rf.o/", code),
        b"!<arch>\n" + index(first) + long_names + member("/0", code),
        b"!<arch>\n" + member("#1/4", b"rf.o" + code),
        b"!<thin>\n" + member("//", b"rf.o/\n") + member("/0", b""),
    ]
    if shutil.which(f"{ARM[0]}gcc"):  # for an object with relocations
        with TemporaryDirectory() as folder:
            source = busy("scan", 4) + busy("tune", 4, calls="scan")
            seeds.append(Project(Path(folder), *ARM).archive("a.a", "rf.c", source).read_bytes())
    return seeds


def run_archive(data, path):
    folder = path.with_name(f"{path.name}-build")
    folder.mkdir(exist_ok=True)
    (folder / "rf.o").write_bytes(radio(0, kind=1))
    (folder / "libradio.a").write_bytes(data)
    members = repr(read_members(folder / "libradio.a", NAMES, code_bit=1))
    if members not in MEASURED:  # most changes make no difference, and measuring is slow
        MEASURED.add(members)
        measure_beside(folder)


def measure_beside(folder):
    """A library that does not fit is only a note, so not even SizerError is allowed."""
    (folder / "fw.elf").write_bytes(radio(0x8000000, kind=2))
    try:
        snapshot = load(Input(folder / "fw.elf", calls=False))
    except SizerError as error:
        raise AssertionError(error) from error
    assert sum(span.size for span in snapshot.spans["archives"]) == len(CODE)
