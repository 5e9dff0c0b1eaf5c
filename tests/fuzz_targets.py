"""What is fuzzed: each reader, and all that uses its result. A target may raise only SizerError."""

import base64
import json
import lzma
import struct
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

import sizer
from scripts.synthetic import synthetic_elf
from sizer.analysis.diff import diff
from sizer.analysis.matching import match
from sizer.analysis.proof import prove
from sizer.analysis.report import report
from sizer.analysis.savings import advise
from sizer.analysis.stack import analyse_stack
from sizer.analysis.stack.change import stack_change
from sizer.analysis.why import Questions
from sizer.budget import read_budget
from sizer.model.image import ImageOptions
from sizer.model.stack import StackSettings
from sizer.model.view import DIMENSIONS, View
from sizer.readers.elf import parse_elf
from sizer.readers.ldscript import read_plan
from sizer.readers.partitions import app_partition, read_partitions
from sizer.render.comment import draw_comment
from sizer.render.formats.data import draw_json
from sizer.render.formats.markdown import draw_markdown
from sizer.render.formats.text import draw_text
from sizer.render.views.savings import advice_document
from sizer.render.views.sizes import diff_document, report_document
from sizer.render.views.stack import stack_document
from sizer.store.file import decode_snapshot, encode_snapshot
from sizer.store.loading import Input, load
from sizer.workflows.reports import read_review
from tests.elf_writer import Sec, Sym, write_elf
from tests.fields.fuzz import run_types, type_seeds
from tests.fuzz_readers import archive_seeds, line_seeds, run_archive, run_lines
from tests.paths import BUILT, FIRMWARE, ROOT, elf

DEBUG_SECTIONS = (
    "info",
    "abbrev",
    "str",
    "line_str",
    "str_offsets",
    "addr",
    "ranges",
    "rnglists",
    "line",
)
BOUNDARY = b"<next section>"
FORMAT_1_FILES = (
    ROOT / "tests/stored/snapshot-1.json",
    *sorted((ROOT / "tests/memory/format-1").glob("*.json")),
)


class Target(NamedTuple):
    """`run` gets the bytes, and a scratch file to put them in."""

    seeds: Callable[[], list[bytes]]
    run: Callable[[bytes, Path], object]


def saved(data, path):
    path.write_bytes(data)
    return path


@cache
def known_good():
    return load(Input(elf("c-base")))


def analyse(snapshot):
    found = report(snapshot, View(tuple(DIMENSIONS)))
    assert sum(row.bytes for row in found.rows) == snapshot.flash
    draw_text(report_document(found))
    change = diff(known_good(), snapshot, View(("crate", "symbol")))
    assert sum(row.delta for row in change.rows) == change.flash.delta
    draw_markdown(diff_document(change))
    draw_json(change)
    assert prove(snapshot, snapshot, "size").ok
    prove(known_good(), snapshot, "bytes")
    draw_text(advice_document(advise(snapshot, "flash", need=1000)))
    if snapshot.calls:
        stack_change(match(known_good(), snapshot))
        draw_text(stack_document(analyse_stack(snapshot, StackSettings()), None))
    Questions(snapshot).why("main")


def run_elf(data, path):
    snapshot = load(Input(saved(data, path)))
    try:
        assert decode_snapshot(encode_snapshot(snapshot), "") == snapshot
    except sizer.SizerError as error:
        raise AssertionError("sizer refuses its own snapshot") from error
    analyse(snapshot)


def elf_seeds():
    names = ("c-base-relocs", "cpp-base-relocs", "xtensa-base-relocs", "m4-leak-relocs")
    descriptor = Sec(".flash.appdesc", 0x42000020, b"\x32\x54\xcd\xab".ljust(256, b"\0"))
    esp = [
        descriptor,
        Sec(".text", 0x42010020, bytes(64), "AX"),
        Sec(".stack", 0x40800000, 999, "WA"),
    ]
    host = [
        Sec(".text", 0x1000, b"\xe8\0\0\0\0\x48\x8d\x05\xf4\x0f\0\0", "AX"),
        Sec(".rodata", 0x2000, b"text"),
    ]
    return [
        *(elf(name).read_bytes() for name in names),
        synthetic_elf(6),
        write_elf(esp, [Sym("main", 0x42010020, 64, ".text")], "RISCV"),
        write_elf(host, [Sym("main", 0x1000, 12, ".text")], "X86_64", 64),
        write_elf(host, [Sym("main", 0x1000, 12, ".text")], "PPC64", 64, ">"),
    ]


def dwarf_seeds():
    def debug_sections(data):
        program = parse_elf(data, "")
        found = (program.section_named(f".debug_{name}") for name in DEBUG_SECTIONS)
        return BOUNDARY.join(program.contents(section) if section else b"" for section in found)

    builds = (elf(name).read_bytes() for name in ("c-base", "cpp-base", "m4-base"))
    return [debug_sections(data) for data in (*builds, synthetic_elf(6))]


def run_dwarf(data, path):
    """DWARF that cannot be read is only a note, so not even SizerError is allowed."""
    parts = zip(DEBUG_SECTIONS, data.split(BOUNDARY), strict=False)
    sections = [Sec(f".debug_{name}", 0, part, "") for name, part in parts]
    # movw r0, #0x1000; movt r0, #0x800. So every inlined range in f refers to v.
    loads = struct.pack("<4H", 0xF241, 0, 0xF6C0, 0) * 0x200
    code = Sec(".text", 0x08000000, loads + bytes(0x1000), "AX")
    symbols = [Sym("f", 0x08000001, 0x1000, ".text"), Sym("v", 0x08001000, 64, ".text", "object")]
    try:
        snapshot = load(Input(saved(write_elf([code, *sections], symbols), path)))
    except sizer.SizerError as error:
        raise AssertionError(error) from error
    assert sum(span.size for span in snapshot.spans[snapshot.basis]) == 0x2000


def map_seeds():
    return [lzma.decompress((BUILT / f"{n}.map.xz").read_bytes()) for n in ("c-base", "m4-base")]


def run_map(data, path):
    build = elf("m4-base" if b"VMA" in data[:80] else "c-base")
    snapshot = load(Input(build, map=saved(data, path), dwarf=False))
    assert (
        sum(row.bytes for row in report(snapshot, View(("region", "crate"))).rows) == snapshot.flash
    )


def script_seeds():
    own = [
        file.read_bytes() for pattern in ("*.x", "*.ld") for file in sorted(FIRMWARE.rglob(pattern))
    ]
    return [
        *own,
        b"a = DEFINED(a) ? a : 1 << 4; PROVIDE(b = ALIGN(a * 3K, 0x100) % 7);\n"
        b"MEMORY { A (rx) : org = MAX(a, b), len = 1M - b\n"
        b"B : o = ORIGIN(A) + LENGTH(A), l = 4k }\n"
        b'REGION_ALIAS("C", B); ASSERT(a, "no") INCLUDE input',
    ]


def partition_seeds():
    row = struct.pack("<2sBBII16sI", b"\xaa\x50", 0, 0, 0x10000, 1 << 20, b"factory", 0)
    return [(FIRMWARE / "partitions.csv").read_bytes(), row + b"\xff" * 64]


def snapshot_seeds():
    names = ("c-base", "xtensa-base", "c6-base")
    return also_unpacked([encode_snapshot(load(Input(elf(name)))) for name in names])


def format_1_seeds():
    return also_unpacked([file.read_bytes() for file in FORMAT_1_FILES])


def also_unpacked(files):
    """Each snapshot as it is saved, and with its tables unpacked so that they can be reached."""
    fields = [json.loads(file) for file in files]
    return files + [
        json.dumps(each | {"tables": "@"}).encode()
        + BOUNDARY
        + zlib.decompress(base64.b64decode(each["tables"]))
        for each in fields
    ]


def run_snapshot(data, path):
    outer, _, tables = data.partition(BOUNDARY)
    saved(outer.replace(b"@", base64.b64encode(zlib.compress(tables)), 1) if tables else data, path)
    snapshot = load(Input(path))
    if snapshot.target.chips:
        load(Input(path, ImageOptions(chip="esp32c6")))
    analyse(snapshot)


def report_seeds():
    return [msgspec.json.encode(sizer.check(ROOT / "budgets" / "demo.toml"))]


TARGETS = {
    "elf": Target(elf_seeds, run_elf),
    "dwarf": Target(dwarf_seeds, run_dwarf),
    "lines": Target(line_seeds, run_lines),
    "archive": Target(archive_seeds, run_archive),
    "types": Target(type_seeds, run_types),
    "map": Target(map_seeds, run_map),
    "script": Target(script_seeds, lambda data, path: read_plan([saved(data, path)])),
    "partitions": Target(
        partition_seeds, lambda data, path: app_partition(read_partitions(saved(data, path)))
    ),
    "snapshot": Target(snapshot_seeds, run_snapshot),
    "format-1": Target(format_1_seeds, run_snapshot),
    "report": Target(
        report_seeds, lambda data, path: draw_comment(read_review([saved(data, path)]))
    ),
    "budget": Target(
        lambda: [file.read_bytes() for file in sorted((ROOT / "budgets").glob("*.toml"))],
        lambda data, path: read_budget(saved(data, path)),
    ),
}
