"""Against the linkers themselves."""

import subprocess

import pytest

import sizer
from scripts.layouts.compare import compare
from scripts.layouts.generate import generate
from sizer.model.errors import SizerError
from sizer.model.memory import Sizing, Statement
from sizer.readers.ldscript import read_plan
from sizer.readers.ldscript.values import EARLY_LLD, GNU_LD, LLD


@pytest.mark.parametrize("seed", range(20))
def test_the_ledger_agrees_with_gnu_ld(program, tmp_path, seed):
    layout = generate(seed)
    program(f"{layout.tools}-ld")
    assert compare(layout, tmp_path).faults == []


def text_of(before, length, after="", inside=""):
    sections = f"SECTIONS {{ {inside} .text : {{ *(.text) }} > A }}"
    return f"{before}\nMEMORY {{ A : ORIGIN = 0, LENGTH = {length} }}\n{after}\n{sections}\n"


FALLBACK = "DEFINED(size) ? size : 200"
# The lengths that GNU ld 2.40, lld 14 and lld 22 link with. None where it refuses.
LENGTHS = [
    (text_of("", "064K"), 53_248, 65_536, 65_536),
    (text_of("", "096K"), None, 98_304, 98_304),
    (text_of("", "0x10K"), 16_384, None, None),
    (text_of("", "200 + (0 - 8) / 2 % 7"), 196, 204, 204),
    (text_of("PROVIDE(size = 100);", FALLBACK), 200, 100, 100),
    (text_of("PROVIDE(size = 100);", "DEFINED(size) ? 300 : 200"), 200, 200, 200),
    (text_of("", FALLBACK, "PROVIDE(size = 100);"), 200, 100, 200),
    (text_of("", FALLBACK, "size = 100;"), 100, 100, 200),
    (text_of("", "size", inside="PROVIDE(size = 100);"), 100, 100, 100),
    (text_of("size = 300;", "size", inside="size = 100;"), 100, 100, 100),
]


@pytest.mark.parametrize(("text", "gnu", "early", "late"), LENGTHS)
def test_each_linker_reads_a_script_in_its_own_way(tmp_path, text, gnu, early, late):
    path = tmp_path / "link.ld"
    path.write_text(text)
    for linker, length in ((GNU_LD, gnu), (EARLY_LLD, early), (LLD, late)):
        if length:
            assert read_plan([path], linker=linker).regions[0].length == length
        else:
            with pytest.raises(SizerError, match=f"that {linker.name} can read"):
                read_plan([path], linker=linker)


def test_an_unknown_linker_is_asked_for_only_where_it_matters(tmp_path):
    path = tmp_path / "link.ld"
    path.write_text(text_of("", "096K"))
    assert read_plan([path], linker=None).regions[0].length == 98_304
    path.write_text(text_of("", "064K"))
    with pytest.raises(SizerError, match="differently"):
        read_plan([path], linker=None)


def test_a_build_tells_that_lld_linked_it(program, tmp_path):
    (tmp_path / "link.ld").write_text(text_of("", "064K").replace("*(.text)", "*(.data)"))
    (tmp_path / "blob").write_bytes(bytes(100))
    link = [program("ld.lld"), "-m", "armelf", "-T", "link.ld", "-b", "binary", "blob"]
    subprocess.run(link, cwd=tmp_path, check=True, capture_output=True)
    report = sizer.report(sizer.load(tmp_path / "a.out", memory=tmp_path / "link.ld"))
    assert report.regions[0].length == 65_536


def test_what_sections_says(tmp_path):
    path = tmp_path / "link.ld"
    path.write_text("""
    stack_size = DEFINED(stack_size) ? stack_size : 2K;
    MEMORY { F : o = 0, l = 1M  R : o = 2M, l = 1M }
    SECTIONS {
      .text : ALIGN(4) { KEEP(*/start/*.o(.text)) /* } */ "a;b.o"(.text) } > F = 0xff
      ASSERT(. < 1M, "too large: {see the map}")
      .data : AT(0x100) { *(.data) } >R AT>F :segment
      .box 0x210000 (NOLOAD) : { . = ALIGN(8); } > R
      OVERLAY : { .one { *(.one) } .two { *(.two) } } > R AT > F
      .heap (NOLOAD) : { . = ALIGN(8); . += ORIGIN(R) + LENGTH(R) - stack_size - .; } > R
      .stack (NOLOAD) : { . = . + stack_size; } > R
      .rest (NOLOAD) : { . += __end - __start; } > R
    }""")
    assert read_plan([path]).statements == (
        Statement(".text", "F", "", False),
        Statement(".data", "R", "F", False),
        Statement(".box", "R", "", True),
        Statement(".one", "R", "F"),
        Statement(".two", "R", "F"),
        Statement(".heap", "R", "", False, Sizing.FILLS),
        Statement(".stack", "R", "", False, Sizing.FIXED),
        Statement(".rest", "R", "", False),
    )
