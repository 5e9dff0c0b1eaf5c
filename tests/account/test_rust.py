"""What is peculiar to Rust: namesakes, and calls into core that were inlined."""

from collections import Counter

import sizer
from scripts.oracles.owners import frames_at
from sizer.model.names import bare_name
from sizer.readers.names import parse_name
from sizer.store.loading import Input, load
from tests.builds import rust, thumb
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
