"""Keil's and IAR's maps, written here for two made-up programs, and the projects around them."""

import codecs
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sizer
from sizer.model.errors import SizerError
from sizer.readers.ldscript import read_plan
from sizer.readers.linkmap import parse_map
from tests.builds import RAM, TEXT, made, sizes, under, words
from tests.elf_writer import Sec, Sym, write_elf
from tests.gate.helpers import broken, check_one
from tests.memory.programs import code, zeros
from tests.test_init import capacities, init

ARMLINK = r"""Component: ARM Compiler 5.06 update 7 (build 960) Tool: armlink [4d3601]

==============================================================================

Image Symbol Table

    Local Symbols

    ..\Größe\Src\pump.c                      0x00000000   Number         0  pump.o ABSOLUTE
    ..\Core\Src\main.c                       0x00000000   Number         0  main.o ABSOLUTE

    Global Symbols

    main                                     0x08000041   Thumb Code    30  main.o(i.main)
    pump                                     0x08000061   Thumb Code    64  pump.o(i.pump)

==============================================================================

Memory Map of the image

  Load Region LR_IROM1 (Base: 0x08000000, Size: 0x00000140, Max: 0x00010000, ABSOLUTE, COMPRESSED[0x00000110])

    Execution Region ER_IROM1 (Exec base: 0x08000000, Load base: 0x08000000, Size: 0x00000100, Max: 0x00010000, ABSOLUTE)

    Exec Addr    Load Addr    Size         Type   Attr      Idx    E Section Name        Object

    0x08000000   0x08000000   0x00000040   Data   RO            3    RESET               startup.o
    0x08000040   0x08000040   0x0000001e   Code   RO           11  * i.main              main.o
    0x0800005e   0x0800005e   0x00000002   PAD
    0x08000060   0x08000060   0x00000040   Code   RO           12    i.pump              pump.o
    0x080000a0   0x080000a0   0x00000000   Code   RO           20    .ARM.Collect$$libinit$$00000002  c_w.l(libinit2.o)
    0x080000a0   0x080000a0   0x00000030   Code   RO           21    .text               mc_w.l(memcpya.o)
    0x080000d0   0x080000d0   0x00000010   Code   RO           22    x$fpl$fadd          fz_ws.l(faddsub.o)
    0x080000e0   0x080000e0   0x00000020   Data   RO           30    Region$$Table       anon$$obj.o

    Execution Region RW_IRAM1 (Exec base: 0x20000000, Load base: 0x08000100, Size: 0x00000460, Max: 0x00005000, ABSOLUTE, COMPRESSED[0x00000010])

    Exec Addr    Load Addr    Size         Type   Attr      Idx    E Section Name        Object

    0x20000000   COMPRESSED   0x00000040   Data   RW           13    .data               pump.o
    0x20000040        -       0x00000020   Zero   RW           14    .bss                main.o
    0x20000060        -       0x00000400   Zero   RW            1    STACK               startup.o

    Execution Region RW_IRAM2 (Exec base: 0x10000000, Load base: 0x08000110, Size: 0x00000000, Max: 0x00002000, ABSOLUTE)

    **** No section assigned to this execution region ****

==============================================================================
"""  # noqa: E501

ILINK = r"""###############################################################################
#
# IAR ELF Linker V8.50.9.278/W32 for ARM                  01/Jan/2021  00:00:00

*******************************************************************************
*** PLACEMENT SUMMARY
***

"A0":  place at address 0x800'0000 { ro section .intvec };
"P1":  place in [from 0x800'0000 to 0x800'ffff] { ro };
define block CSTACK with size = 1K, alignment = 8 { };
"P2":  place in [from 0x2000'0000 to 0x2000'3fff] |
                [from 0x2000'4000 to 0x2000'4fff] {
          rw, block CSTACK };
"P3":  place in [from 0x1000'0000 to 0x1000'1fff] { rw section .ccm };

  Section            Kind         Address    Size  Object
  -------            ----         -------    ----  ------
"A0":                                        0x40
  .intvec            ro code   0x800'0000    0x40  startup.o [1]
                             - 0x800'0040    0x40

"P1":                                        0xc0
  .text              ro code   0x800'0040    0x1e  main.o [1]
  .text.a_name_that_is_too_long
                     ro code   0x800'0060    0x40  pump.o [2]
  .text              ro code   0x800'00a0    0x30  memcpy.o [3]
  .iar.init_table    const     0x800'00d0    0x20  - Linker created -
  Initializer bytes  const     0x800'00f0    0x10  <for P2-1>
                             - 0x800'0100    0xc0

"P2", part 1 of 3:                           0x10
  P2-1                        0x2000'0000    0x10  <Init block>
    .data            inited   0x2000'0000     0xc  pump.o [2]
    .data            inited   0x2000'000c     0x4  main.o [1]
                            - 0x2000'0010    0x10

"P2", part 2 of 3:                            0x4
  .bss               zero     0x2000'0010     0x3  main.o [1]
                            - 0x2000'0013     0x3

"P2", part 3 of 3:                          0x400
  CSTACK                      0x2000'0018   0x400  <Block>
    CSTACK           uninit   0x2000'0018   0x400  <Block tail>
                            - 0x2000'0418   0x400

*******************************************************************************
*** INIT TABLE
***

Copy (__iar_copy_init3)
    1 source range, total size 0x10:
           0x800'00f0  0x10
    1 destination range, total size 0x10:
          0x2000'0000  0x10

*******************************************************************************
*** ENTRY LIST
***

main                     0x800'0041  0x1e  Code  Gb  main.o [1]
pump
                         0x800'0061  0x40  Code  Gb  pump.o [2]

[1] = C:\Users\Jürgen\well\Debug\Obj
[2] = C:\Users\Jürgen\well\Debug\Obj\Größe_1234567890.dir
[3] = dl7M_tln.a

Errors: none
Warnings: none
"""

UVPROJX = r"""<?xml version="1.0" encoding="UTF-8" standalone="no" ?>
<Project><Targets>
  <Target><TargetName>Well pump</TargetName><TargetOption><TargetCommonOption>
    <Cpu>IRAM(0x20000000,0x5000) IROM(0x08000000,0x20000) CPUTYPE("Cortex-M3")</Cpu>
    <OutputDirectory>..\obj\</OutputDirectory><OutputName>well</OutputName>
    <ListingPath>..\Lst\</ListingPath></TargetCommonOption>
    <LDads><TextAddressRange>0x08000000</TextAddressRange></LDads></TargetOption></Target>
  <Target><TargetName>Never built</TargetName><TargetOption><TargetCommonOption>
    <OutputDirectory>.\Other\</OutputDirectory><OutputName>well</OutputName>
    </TargetCommonOption></TargetOption></Target>
</Targets></Project>
"""

EWP = r"""<?xml version="1.0" encoding="iso-8859-1"?>
<project><configuration><name>Debug</name><settings><data>
  <option><name>ExePath</name><state>Debug\Exe</state></option>
  <option><name>ListPath</name><state>$PROJ_DIR$\Maps</state></option>
  <option><name>IlinkOutputFile</name><state>well.out</state></option>
</data></settings></configuration></project>
"""


def functions(section):
    return [Sym("main", TEXT + 0x41, 0x1E, section), Sym("pump", TEXT + 0x61, 0x40, section)]


def axf():
    """One segment stores the code and 16 B to which 64 B of data are compressed."""
    sections = [
        code("ER_IROM1", TEXT, 0x100),
        Sec("RW_IRAM1", RAM, b"\x33" * 0x10, "WA"),
        zeros("RW_IRAM1", RAM + 0x40, 0x420),
    ]
    data = bytearray(write_elf(sections, functions("ER_IROM1")))
    struct.pack_into("<II", data, 52 + 16, 0x110, 0x560)
    struct.pack_into("<H", data, 44, 1)
    return bytes(data)


def out(last_is_named=True):
    sections = [code("A0", TEXT, 0x40), code("P1 ro", TEXT + 0x40, 0xC0), zeros("P2-1", RAM, 0x10)]
    sections += [zeros("P2 zi ", RAM + 0x10, 4), zeros("P2 ui", RAM + 0x18, 0x400)]
    symbols = [*functions("P1 ro"), Sym("flags", RAM + 0x10, 3, "P2 zi ", "object")]
    symbols.append(
        Sym(".bss4", RAM + (0x10 if last_is_named else 0x13), 0, "P2 zi ", "section", "local")
    )
    return write_elf(sections, symbols)


PROGRAMS = {"armlink": (axf, ARMLINK), "ilink": (out, ILINK)}
SAVED = {
    "plain": lambda text: text.encode(),
    "crlf and bom": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "cp1252": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
}


def lay_down(folder, linker, text=None, saved="plain"):
    program, own = PROGRAMS[linker]
    (folder / "fw.elf").write_bytes(program())
    (folder / "fw.map").write_bytes(SAVED[saved](text or own))
    return folder / "fw.elf"


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize(
    ("linker", "totals", "owners"),
    [
        (
            "armlink",
            (0x110, 0x460),
            {"application": 0x1E, "Größe": 0x40, "fplib": 0x10, "[initial values]": 0x10},
        ),
        ("ilink", (0x100, 0x413), {"main": 0x1E + 4, "Größe": 0x40 + 0xC}),
    ],
)
def test_every_byte_of_flash_has_an_owner(tmp_path, linker, totals, owners, saved):
    path = lay_down(tmp_path, linker, saved=saved)
    build = sizer.load(path, map=tmp_path / "fw.map")
    owners = owners | {"startup": 0x40, "libc": 0x30, "[start-up]": 0x20, "[padding]": 2}
    if saved == "cp1252":
        owners["Gr%F6%DFe"] = owners.pop("Größe")
    assert (build.flash, build.ram) == totals
    assert sizes(sizer.report(build, by="crate").rows) == owners
    assert sizes(sizer.report(build, by="crate", space="ram").rows)["[stack and heap]"] == 0x400


def test_armlink_before_it_listed_load_addresses(tmp_path):
    old = ARMLINK.replace("Exec base", "Base")
    for gone in ("Load base: 0x08000000, ", "Load base: 0x08000100, ", "COMPRESSED   ", "   -  "):
        old = old.replace(gone, "")
    old = "\n".join(
        line[:14] + line[27:] if line[4:14] == line[17:27] else line for line in old.split("\n")
    )
    assert "0x08000040   0x0000001e" in old
    assert parse_map(old, "fw.map") == parse_map(ARMLINK, "fw.map")


def test_ilink_before_it_grouped_digits():
    assert parse_map(ILINK.replace("'", ""), "fw.map") == parse_map(ILINK, "fw.map")


def test_a_part_of_ilinks_may_start_with_padding(tmp_path):
    text = ILINK.replace("0x2000'0010     0x3  main.o", "0x2000'0012     0x1  main.o")
    rows = sizer.report(lay_down(tmp_path, "ilink", text), by="crate", space="ram").rows
    assert sizes(rows)["main"] == 4 + 1


def test_packed_initial_values_are_no_objects(tmp_path):
    text = ILINK.replace("Copy (__iar_copy_init3)", "Copy/lz77 (__iar_lz77_init_single3)")
    rows = sizer.report(lay_down(tmp_path, "ilink", text), by="crate,section").rows
    assert sizes(under(rows, "[initial values]")) == {"P1 ro": 0x10}


def test_a_nameless_variable_is_not_taken_for_rounding(tmp_path):
    (tmp_path / "fw.out").write_bytes(out(last_is_named=False))
    assert sizer.load(tmp_path / "fw.out").ram == 0x414


@pytest.mark.parametrize(
    ("linker", "regions"),
    [
        (
            "armlink",
            {"LR_IROM1": (0x10000, 0x110), "RW_IRAM1": (0x5000, 0x460), "RW_IRAM2": (0x2000, 0)},
        ),
        ("ilink", {"FLASH": (0x10000, 0x100), "RAM": (0x5000, 0x418), "P3": (0x2000, 0)}),
    ],
)
def test_the_map_as_memory(tmp_path, linker, regions):
    image = check_one(tmp_path, 'memory = "fw.map"', lay_down(tmp_path, linker))
    assert not broken(image)
    assert image.capacity == 0x10000
    assert {each.name: (each.length, each.used) for each in image.regions} == regions


def test_vectors_outside_every_range_are_a_region(tmp_path):
    path = lay_down(tmp_path, "ilink", ILINK.replace("[from 0x800'0000", "[from 0x800'0040"))
    image = check_one(tmp_path, 'memory = "fw.map"', path)
    assert not broken(image)
    assert image.capacity == 0x10000 - 0x40


def test_ram_without_a_limit_is_not_overrun(tmp_path):
    path = lay_down(tmp_path, "armlink", ARMLINK.replace("0x00005000", "0xffffffff"))
    assert not broken(check_one(tmp_path, 'memory = "fw.map"', path))


def test_flash_without_a_limit_is_no_capacity(tmp_path):
    lay_down(tmp_path, "armlink", ARMLINK.replace("0x00010000", "0xffffffff"))
    with pytest.raises(SizerError, match="without a scatter file"):
        read_plan([tmp_path / "fw.map"])


@pytest.mark.parametrize(
    ("linker", "before", "after", "problem"),
    [
        ("armlink", "0x08000061", "0x08000071", "it has pump at 0x8000070"),
        ("armlink", "COMPRESSED[0x00000010]", "COMPRESSED[0x00000014]", "nothing of 16 bytes"),
        ("ilink", "0x800'0061", "0x800'0071", "it has pump at 0x8000070"),
        ("ilink", "0x400", "0x800", "bytes at .*, which the file does not"),
    ],
)
def test_the_map_of_another_build_is_refused(tmp_path, linker, before, after, problem):
    path = lay_down(tmp_path, linker, PROGRAMS[linker][1].replace(before, after))
    with pytest.raises(SizerError, match=problem):
        sizer.load(path, map=tmp_path / "fw.map")


@pytest.mark.parametrize(("text", "end"), [(ARMLINK, "    0x20000060"), (ILINK, "[3] = ")])
def test_cut_short(text, end):
    with pytest.raises(SizerError, match="is cut short"):
        parse_map(text[: text.index(end)], "fw.map")


def test_armlink_without_its_memory_map():
    with pytest.raises(SizerError, match='has no "Memory Map of the image"'):
        parse_map(ARMLINK.partition("Memory Map")[0], "fw.map")


@given(st.sampled_from([ARMLINK, ILINK]), st.integers(0, 3200), st.text(" \n0xf'(:[\""))
def test_damage_gives_a_map_or_a_message(text, at, junk):
    try:
        found = parse_map(text[:at] + junk + text[at + len(junk) :], "fw.map")
    except SizerError as error:
        assert error.message.startswith("fw.map")
    else:
        assert all(placement.size > 0 for placement in found.placements)


@pytest.mark.parametrize(
    ("linker", "program", "link_map"),
    [("armlink", "Objects/a.axf", "Listings/a.map"), ("ilink", "Exe/a.out", "List/a.map")],
)
def test_the_map_is_found_where_the_ide_writes_it(tmp_path, linker, program, link_map):
    for written, name in zip(
        (lay_down(tmp_path, linker), tmp_path / "fw.map"), (program, link_map), strict=True
    ):
        (tmp_path / name).parent.mkdir()
        written.rename(tmp_path / name)
    assert "libc" in sizes(sizer.report(tmp_path / program, by="crate").rows)


@pytest.mark.parametrize(("limit", "capacity"), [("0x00010000", 0x10000), ("0xffffffff", 0x20000)])
def test_init_in_a_uvision_project(tmp_path, limit, capacity):
    link_map = ARMLINK.replace("0x00010000", limit).encode()
    files = {"USER/well.uvprojx": UVPROJX, "OBJ/well.axf": axf(), "Lst/well.map": link_map}
    images, said = init(tmp_path, files)
    assert {name: (each["elf"], each["map"]) for name, each in images.items()} == {
        "Well-pump": ("OBJ/well.axf", "Lst/well.map")
    }
    assert "Keil" in said
    assert "cd USER && UV4 -b well.uvprojx -t " in (tmp_path / "sizer.toml").read_text("utf-8")
    assert capacities(tmp_path, "--no-build") == [capacity]


def test_init_in_a_workbench_project(tmp_path):
    files = {"well.ewp": EWP, "Backup of well.ewp": EWP, "Debug/Exe/well.out": out()}
    assert "Generate linker map file" in init(tmp_path, files)[1]
    (tmp_path / "sizer.toml").unlink()
    images, _ = init(tmp_path, {"Maps/well.map": ILINK.encode()})
    assert images["well"]["memory"] == images["well"]["map"] == "Maps/well.map"
    assert "iarbuild well.ewp -make Debug" in (tmp_path / "sizer.toml").read_text("utf-8")
    assert capacities(tmp_path, "--no-build") == [0x10000]


def test_init_before_the_first_build(tmp_path):
    assert init(tmp_path, {"well.ewp": EWP})[0]["well"]["elf"] == "Debug/Exe/well.out"


def test_init_prefers_a_build_to_the_project_of_an_example(tmp_path):
    images, _ = init(tmp_path, {"sdk/demo/well.ewp": EWP, "build/fw.elf": out()})
    assert images["fw"]["elf"] == "build/fw.elf"


@pytest.mark.parametrize(("name", "size"), [("__Vectors", 4), ("__vector_table", 0)])
def test_a_vector_table_is_whole_although_its_symbol_is_not(tmp_path, name, size):
    table = words(RAM + 0x400, TEXT + 0x41, *[TEXT + 0x61] * 14)
    sections = [Sec("ER_IROM1", TEXT, table + b"\x70\x47" * 0x30, "AX")]
    symbols = [Sym(name, TEXT, size, "ER_IROM1", "object"), *functions("ER_IROM1")]
    symbols += (
        Sym(mark, TEXT + at, 0, "ER_IROM1", "label") for mark, at in (("$d", 0), ("$t", 64))
    )
    found = sizer.why(made(tmp_path, sections, symbols, entry=TEXT + 0x41), "pump")
    assert (found.root, found.chain[0].name, found.chain[0].bytes) == ("vector table", name, 64)


def test_the_linkers_table_is_no_part_of_the_string_before_it(tmp_path):
    sections = [Sec("ER_RO", TEXT, b"pump stalled\0\0\0\0" + words(TEXT + 0x20, RAM, 64, 9))]
    symbols = [Sym("Region$$Table$$Base", TEXT + 16, 0, "ER_RO", "label")]
    rows = sizer.report(made(tmp_path, sections, symbols), by="symbol").rows
    assert sizes(rows)['"pump stalled"'] == 13


def test_an_unused_function_is_not_kept_by_the_name_of_its_region(tmp_path):
    symbols = [*functions("ER_RO"), Sym("Region$$Table$$Base", TEXT + 0xE0, 0, "ER_RO", "label")]
    path = made(tmp_path, [code("ER_RO", TEXT, 0x100)], symbols, entry=TEXT + 0x41)
    assert sizer.why(path, "pump").root is None
