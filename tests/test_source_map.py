"""Source lines and the kinds of references, against LLVM's and GNU's tools."""

import re
import subprocess
from collections import Counter, namedtuple

import pytest

import sizer
from sizer.analysis.graph import GraphIndex
from sizer.analysis.places import UserLines
from sizer.model.graph import NO_TARGET, ReferenceKind
from sizer.store.loading import Input, load
from tests.builds import sizes
from tests.paths import elf

STANDARD_LIBRARY = re.compile(r"/library/")

Reference = namedtuple("Reference", "kind source target site line")


def references_of(build):
    graph = build.graph
    lines = map(build.source.line_at, graph.sources, graph.sites)
    return list(map(Reference, graph.kinds, graph.sources, graph.targets, graph.sites, lines))


def symbolized(path, addresses, symbolizer):
    """For each address, its (path, line) pairs from the innermost inlined call outwards."""
    printed = subprocess.run(
        [symbolizer, f"--obj={path}", "--functions=none"],
        input="\n".join(map(hex, addresses)),
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    stacks = (re.findall(r"^(.*):(\d+):\d+$", text, re.M) for text in printed.split("\n\n"))
    return [[(path, int(line)) for path, line in stack] for stack in stacks][: len(addresses)]


@pytest.mark.parametrize("name", ["c6-base", "m4-dwarf5", "c-base", "cpp-base", "xtensa-base"])
def test_the_line_of_each_site_is_the_symbolizers(name, program):
    build = load(Input(elf(name)))
    references = references_of(build)
    in_data = (ReferenceKind.POINTER, ReferenceKind.UNWIND)
    references = [each for each in references if each.line and each.kind not in in_data]
    addresses = [build.items[each.source].address + each.site for each in references]
    stacks = symbolized(elf(name), addresses, program("llvm-symbolizer"))
    checked = 0
    for reference, stack in zip(references, stacks, strict=True):
        # Code inlined from the standard library counts as the line that calls it.
        own = [place for place in stack if not STANDARD_LIBRARY.search(place[0])]
        if own:
            path, line = own[0]
            assert line == reference.line.number
            assert path.endswith(reference.line.file.path.rpartition("/")[2])
            checked += 1
    assert checked > 10


def test_calls_jumps_and_indirect_calls_are_objdumps(program):
    build = load(Input(elf("c-base")))
    listing = subprocess.check_output(
        [program("arm-none-eabi-objdump"), "-d", "--no-show-raw-insn", elf("c-base")], text=True
    )
    mnemonic = {int(at, 16): op for at, op in re.findall(r"^ *(\w+):\t(\S+)", listing, re.M)}
    seen = Counter()
    for reference in references_of(build):
        op = mnemonic.get(build.items[reference.source].address + reference.site, "")
        assert (reference.kind == ReferenceKind.INDIRECT_CALL) == (op == "blx")
        assert (reference.target == NO_TARGET) == (op == "blx")
        if reference.kind == ReferenceKind.CALL:
            assert op.startswith("bl")
        elif op == "b.w":
            assert reference.kind == ReferenceKind.TAIL_CALL
        seen[reference.kind] += 1
    assert seen[ReferenceKind.INDIRECT_CALL] == list(mnemonic.values()).count("blx") > 0
    assert min(seen[ReferenceKind.CALL], seen[ReferenceKind.TAIL_CALL]) > 0


@pytest.fixture
def link(tmp_path, program):
    """link(units) links C sources, each with its own compiler options, for a Cortex-M4."""

    def run(units):
        gcc = [program("arm-none-eabi-gcc"), "-mcpu=cortex-m4", "-mthumb", "-g", "-O1"]
        for name, (text, options) in units.items():
            (tmp_path / name).mkdir()
            (tmp_path / name / "unit.c").write_text(text)
            subprocess.run([*gcc, *options, "-c", "unit.c"], cwd=tmp_path / name, check=True)
        objects = [tmp_path / name / "unit.o" for name in units]
        linked = tmp_path / "fw.elf"
        subprocess.run([*gcc, "-nostdlib", "-emain", *objects, "-o", linked], check=True)
        return linked

    return run


MAIN = "int walk(int);\nint main(void) { return walk(9) + 1; }\n"
WALK = "int walk(int n) {\n  return n < 2 ? n\n    : walk(n - 1) * walk(n - 2);\n}\n"


def test_recursion_is_kept_with_its_line(link):
    build = load(Input(link({"app": (MAIN, []), "tree": (WALK, [])})))
    references = references_of(build)
    own = [each for each in references if each.source == each.target]
    assert {
        (build.items[each.source].name, each.kind, UserLines(GraphIndex(build)).spelled(each.line))
        for each in own
    } == {("walk", ReferenceKind.CALL, "unit.c:3")}
    assert own[0].line.file.whole.endswith("/tree/unit.c")


@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_a_unit_that_is_split_off_costs_only_itself(link, version):
    linked = link({"tree": (WALK, [version, "-gsplit-dwarf"]), "app": (MAIN, [version])})
    found = sizer.report(linked, by="crate")
    assert "app" in sizes(found.rows)
    assert any("1 compiled file is not used, because it is split off" in n for n in found.notes)


@pytest.mark.parametrize("name", ["c6-leak", "c-base"])
def test_line_programs_give_the_same_lines_in_batches_of_any_size(name, monkeypatch):
    at_once = load(Input(elf(name))).source
    monkeypatch.setattr("sizer.readers.dwarf.lines._BATCH_BYTES", 300)
    assert at_once.lines.line
    assert load(Input(elf(name))).source == at_once
