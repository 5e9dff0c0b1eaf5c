import subprocess
from itertools import pairwise

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st

from sizer.model.errors import SizerError
from sizer.model.memory import Placement, Region
from sizer.readers.linkmap import is_link_map, parse_map, read_map
from tests.paths import elf

GNU_BUILDS = ["c-base", "cpp-base", "xtensa-base"]
BUILDS = [*GNU_BUILDS, "m4-base", "c6-base"]

GNU = """\
Discarded input sections

 .text.unused   0x00000000       0x10 main.o

Memory Configuration

Name             Origin             Length             Attributes
FLASH            0x00000000         0x00010000         xr
a_region_with_a_long_name 0x20000000         0x00001000
*default*        0x00000000         0xffffffff

Linker script and memory map

LOAD main.o
                0x00000400                stack_size = 0x400

.text           0x00000000       0x30
 *(.vectors)
                0x00000000        0x4 LONG 0x20001000 stack_top
 .text.a_long_function_name
                0x00000004        0xa C:\\Program Files (x86)\\arm\\libc.a(my copy.o)
                                  0xc (size before relaxing)
                0x00000004                Box::operator=(Box const&)
 *fill*         0x0000000e        0x2 ff
 .text."a b.c"  0x00000010       0x18 My Files (old)/main.o
                0x00000010                main
                0x00000028                text_end = .
                0x00000028                PROVIDE (etext = .)
                [!provide]                PROVIDE (_etext = .)
                0x00000001                ASSERT ((. < 0x100), too big)
 .text.stub     0x00000028        0x8 linker stubs
 .text          0x00000030        0x0 empty.o

.a_long_output_section
                0x00000030       0x20 load address 0x00000100
 .rodata.str1.4
                0x00000030       0x18 first.o
                                  0x5 (size before relaxing)
 .rodata.f.str1.4
                0x00000048       0x40 merged_away.o
 .rodata.table  0x00000048        0x8 table.o
 .rodata.g.str1.4
                0x00000050        0x9 merged_away.o
OUTPUT(a.elf elf32-littlearm)

.debug_info     0x00000000      0x100
 .debug_info    0x00000000      0x100 main.o
"""

LLD_ROWS = [
    (0x1000, 0x20, ".text"),
    (0x1000, 4, "        LONG ( 0x1234 )"),
    (0x1004, 4, "        . = ALIGN ( 8 )"),
    (0x1008, 0x10, "        C:\\my libs\\libx.rlib(x.o):(.text.f)"),
    (0x1008, 0, "                $t"),
    (0x1009, 0x10, "                x::f(int, char)"),
    (0x1018, 4, "        <internal>:(.rodata.str1.1)"),
    (0x101C, 4, "        main.o:(.eh_frame+0x14)"),
    (0x1020, 0, "        end = ."),
    (0x1020, 0x10, ". += 16"),
    (0, 9, ".comment"),
    (0, 9, "        <internal>:(.comment)"),
    (0, 9, ".shstrtab"),
]
LLD_LAYOUTS = [
    ("     VMA      LMA     Size Align Out     In      Symbol", "{0:8x} {0:8x} {1:8x}     4 {2}"),
    ("Address          Size             Align Out     In      Symbol", "{:016x} {:016x}    16 {}"),
]


def lld_map(header, row):
    return "\n".join([header, *(row.format(*cells) for cells in LLD_ROWS), ""])


@pytest.fixture
def read(tmp_path):
    def write_and_read(content):
        path = tmp_path / "fw.map"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_map(path)

    return write_and_read


@pytest.mark.parametrize("build", BUILDS)
def test_sections_and_symbols_are_those_of_the_elf(link_map, build):
    found = read_map(link_map(build))
    with elf(build).open("rb") as file:
        linked = ELFFile(file)
        sections = {
            (s.name, s["sh_addr"], s["sh_size"])
            for s in linked.iter_sections()
            if s["sh_flags"] & 2 and s["sh_size"]
        }
        table = linked.get_section_by_name(".symtab").iter_symbols()
        symbols = {(s.name, s["st_value"] & ~1) for s in table}
    assert {section for section in found.sections if section[2]} == sections
    names = {name for name, _ in symbols}
    common = {(name, address & ~1) for name, address in found.symbols if name in names}
    assert len(common) > 5
    assert common <= symbols


@pytest.mark.parametrize("build", BUILDS)
def test_placements_lie_in_their_section_without_overlap(link_map, build):
    found = read_map(link_map(build))
    for name, address, size in found.sections:
        inside = sorted((p.address, p.size) for p in found.placements if p.output == name)
        for (start, length), (following, _) in pairwise(
            [(address, 0), *inside, (address + size, 0)]
        ):
            assert start + length <= following
        if build in GNU_BUILDS:  # GNU ld lists padding too
            assert sum(length for _, length in inside) == size


def test_gnu_map(read):
    found = read(GNU)
    long = ".a_long_output_section"
    libc = "C:\\Program Files (x86)\\arm\\libc.a"
    assert found.regions == (
        Region("FLASH", 0, 0x10000, "xr"),
        Region("a_region_with_a_long_name", 0x20000000, 0x1000),
    )
    assert found.sections == ((".text", 0, 0x30), (long, 0x30, 0x20))
    assert found.symbols == (("Box::operator=(Box const&)", 4), ("main", 0x10))
    assert found.placements == (
        Placement(".text", 0, 4, "LONG", "", ""),
        Placement(".text", 4, 10, ".text.a_long_function_name", libc, "my copy.o"),
        Placement(".text", 0xE, 2, "*fill*", "", ""),
        Placement(".text", 0x10, 0x18, '.text."a b.c"', "", "My Files (old)/main.o"),
        Placement(".text", 0x28, 8, ".text.stub", "", ""),
        Placement(long, 0x30, 0x18, ".rodata.str1.4", "", ""),  # the whole pool, not first.o's
        Placement(long, 0x48, 8, ".rodata.table", "", "table.o"),
    )


@pytest.mark.parametrize("layout", LLD_LAYOUTS, ids=["new", "old"])
def test_lld_map(read, layout):
    found = read(lld_map(*layout))
    assert found.sections == ((".text", 0x1000, 0x20),)
    assert found.symbols == (("x::f(int, char)", 0x1009),)
    assert found.placements == (
        Placement(".text", 0x1000, 4, "LONG", "", ""),
        Placement(".text", 0x1004, 4, "*fill*", "", ""),
        Placement(".text", 0x1008, 0x10, ".text.f", "C:\\my libs\\libx.rlib", "x.o"),
        Placement(".text", 0x1018, 4, ".rodata.str1.1", "", ""),
        Placement(".text", 0x101C, 4, ".eh_frame", "", "main.o"),
    )


@pytest.mark.parametrize("text", [GNU, lld_map(*LLD_LAYOUTS[0])], ids=["gnu", "lld"])
def test_crlf_and_byte_order_mark(read, text):
    assert read("\ufeff" + text.replace("\n", "\r\n")) == read(text)


def test_translated_headings(read):
    french = (
        GNU.replace("Discarded input sections", "Sections d'entrée rejetées")
        .replace("Memory Configuration", "Configuration de la mémoire")
        .replace("size before relaxing", "taille avant le relâchement")
    )
    assert read(french.encode("latin-1")) == read(GNU)


def test_merged_strings_never_go_to_the_wrong_object(program, tmp_path):
    texts = {"a": ["only in a", "common"], "b": ["common"], "c": ["only in c"]}
    for name, strings in texts.items():
        source = '.section .rodata.str1.1,"aMS",%progbits,1\n'
        source += "".join(f'.asciz "{text}"\n' for text in strings)
        subprocess.run(
            [program("as"), "-o", f"{name}.o"], input=source.encode(), cwd=tmp_path, check=True
        )
    (tmp_path / "link.ld").write_text("SECTIONS { .rodata 0x1000 : { *(.rodata*) } }")
    link = [program("ld.bfd", "ld"), "-T", "link.ld", "-Map", "fw.map", "a.o", "b.o", "c.o"]
    subprocess.run(link, cwd=tmp_path, check=True)
    placed = [p for p in read_map(tmp_path / "fw.map").placements if p.output == ".rodata"]
    # Newer versions of ld list only the pool.
    assert [(p.object, p.size) for p in placed] in ([("a.o", 17), ("c.o", 10)], [("", 27)])


@pytest.mark.parametrize("build", ["c-base", "m4-base"])
@pytest.mark.parametrize("share", [0.02, 0.3, 0.6])
def test_cut_short(read, link_map, build, share):
    data = link_map(build).read_bytes()
    start = data[: int(len(data) * share)]
    assert is_link_map(start.decode())
    with pytest.raises(SizerError, match=r"fw\.map is cut short"):
        read(start)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\x7fELF\x01\x01", "is an ELF file"),
        ("####\n#\n# IAR Universal Linker V6.5.1.95\n", "XLINK"),
        ("MEMORY\n{\n}\n", "is a linker script"),
        ('{"version": 3, "mappings": ""}', "not a link map"),
    ],
)
def test_other_formats(read, content, message):
    assert not is_link_map(content)
    with pytest.raises(SizerError, match=message):
        read(content)


@given(st.sampled_from([GNU, lld_map(*LLD_LAYOUTS[0])]), st.integers(0, 1800), st.text(" \n0xf(:"))
def test_damage_gives_a_map_or_a_message(text, at, junk):
    try:
        found = parse_map(text[:at] + junk + text[at + len(junk) :], "fw.map")
    except SizerError as error:
        assert error.message.startswith("fw.map")
    else:
        assert all(placement.size > 0 for placement in found.placements)
