"""What is peculiar to Rust: namesakes, and calls into core that were inlined."""

from collections import Counter

import sizer
from scripts.oracles.owners import frames_at
from sizer.model.names import bare_name
from sizer.readers.names import parse_name
from sizer.store.loading import Input, load
from tests.builds import rust, thumb
from tests.cli import run
from tests.elf_writer import Sec, Sym, write_elf
from tests.paths import elf


def test_a_new_instance_of_a_generic_is_not_taken_for_an_old_one_that_grew(tmp_path):
    main, old_poll, new_poll = rust("app::main"), rust("exec::poll", 1), rust("exec::poll", 2)
    blink, serve = rust("app::blink"), rust("app::serve")
    before = {main: [old_poll], old_poll: [blink], blink: []}
    after = {main: [old_poll, new_poll], new_poll: [serve, 1, 2, 3], old_poll: [blink, 1]}
    after |= {blink: [], serve: []}
    base, head = thumb(tmp_path, before, name="base.elf"), thumb(tmp_path, after, name="head.elf")
    # A function takes 4 B, and 8 B for each load.
    assert [(row.reason, row.name, row.bytes) for row in sizer.diff(base, head).account] == [
        ("pulled-in", "exec::poll", 36 + 4),
        ("changed", "app::main", 8),
        ("changed", "exec::poll", 8),
    ]


def test_the_inlined_calls_into_core_have_the_symbolizers_sizes(program):
    build = load(Input(elf("m4-base")))
    (host,) = (n for n, item in enumerate(build.items) if item.name == "engine::resolve")
    start, size = build.items[host].address, build.items[host].size
    stacks = frames_at(elf("m4-base"), list(range(start, start + size)), program("llvm-symbolizer"))
    expected = Counter()
    for stack in stacks.values():
        names = [bare_name(parse_name(symbol).text) for symbol in stack]
        own = next(n for n, name in enumerate(names) if name.startswith(("engine::", "opcodes::")))
        expected.update(names[own - 1 : own] if own else ())
    standard, found = build.source.standard, Counter()
    calls = standard.calls
    for function, its_host, size in zip(calls.function, calls.host, calls.size, strict=True):
        if its_host == host:
            found[standard.functions[function].name] += size
    assert found == expected != Counter()


def with_statics(path, statics):
    """A program whose `main` refers to none of them."""
    text, ram = 0x0800_0000, 0x2000_0000
    symbols, offset = [Sym(rust("app::main"), text + 1, 4, ".text")], 0
    for name, size in statics.items():
        symbols.append(Sym(name, ram + offset, size, ".data", "object"))
        offset += size
    sections = [Sec(".text", text, b"\0\xbf" * 2, "AX"), Sec(".data", ram, bytes(offset), "WA")]
    path.write_bytes(write_elf(sections, symbols, entry=text + 1))
    return path


def test_a_static_that_the_compiler_split_is_one_row(tmp_path):
    clocks = rust("hal::CLOCKS")
    base = with_statics(tmp_path / "base.elf", {clocks: 104})
    head = with_statics(tmp_path / "head.elf", {f"{clocks}.{n}": 4 for n in (1, 7, 12)})
    rows = sizer.diff(base, head, space="ram").account
    assert [(row.reason, row.name, row.bytes) for row in rows] == [("changed", "hal::CLOCKS", -92)]


def test_a_tasks_pool_goes_by_the_name_that_is_shown(tmp_path):
    pool = rust("app::__embassy_main::POOL")
    base, head = (with_statics(tmp_path / f"{size}.elf", {pool: size}) for size in (64, 512))
    shown = run("diff", base, head).stdout
    assert "app::main::POOL" in shown
    assert "--by symbol,field" in shown
    assert sizer.why(head, "app::main::POOL").ram == 512
    assert "app::main::POOL, which takes 512 B" in sizer.why(head, "app::main").notes[-1]


def test_a_row_is_named_for_what_a_closure_does_and_not_for_the_lock_around_it(tmp_path):
    main, closure = rust("app::main"), rust("app::main::_$u7b$$u7b$closure$u7d$$u7d$")
    lock, parse, scan = rust("sync::lock"), rust("json::parse"), rust("json::scan")
    after = {main: [lock], lock: [closure], closure: [parse], parse: [scan, 1, 2], scan: [3, 4]}
    base, head = thumb(tmp_path, {main: []}, name="base.elf"), thumb(tmp_path, after)
    row = sizer.diff(base, head).account[0]
    assert (row.name, row.count) == ("json::parse", 4)
    assert [each.target for each in row.through] == ["json::parse", "sync::lock"]
