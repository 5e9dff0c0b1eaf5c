"""What an ELF file's comments and a map beside it may add to a snapshot."""

import pytest

from sizer.store.loading import Input, load

SCRIPT = """MEMORY { FLASH (rx) : ORIGIN = 0, LENGTH = 8K
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 2K }
SECTIONS { .text : { *(.text*) } > FLASH  .bss : { *(.bss*) } > RAM }
"""
PROGRAM = "volatile int port; void reset(void) { for (;;) port++; }\n"
OPTIONS = ("-nostdlib", "-Wl,-ereset", "-Tlink.ld")


@pytest.mark.parametrize(
    "comment", ["ArmCC --c99 -DKEY=hunter2 1.0", "KEY=hunter2 1.0", "hunter2.o", "cc -Dhunter2 1.0"]
)
def test_a_comment_gives_versions_and_no_command_line(gcc, comment):
    version = "Component: ARM Compiler 5.06 update 4 (build 422) Tool: ArmCC [4d3604]"
    idents = "".join(f'__asm__(".ident \\"{text}\\"");\n' for text in (version, comment))
    linked = gcc({"fw.c": idents + PROGRAM}, *OPTIONS[:2])
    toolchain = load(Input(linked)).toolchain
    assert version in toolchain and any(tool.startswith("GCC: ") for tool in toolchain)
    assert "hunter2" not in " ".join(toolchain)


def test_a_map_beside_the_file_gives_the_regions(tmp_path, gcc):
    (tmp_path / "link.ld").write_text(SCRIPT)
    linked = gcc({"fw.c": PROGRAM}, *OPTIONS, "-Wl,-Map=a.map")
    regions = load(Input(linked)).ledger.regions
    assert {region.name: region.length for region in regions} == {"FLASH": 8192, "RAM": 2048}
