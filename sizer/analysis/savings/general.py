"""Savings in any language: in logs, paths, copies of code, variables and stacks."""

import math
import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from msgspec.structs import replace

from sizer.analysis.savings.kconfig import edit_of
from sizer.analysis.savings.pricing import BuildOption, BuildToShrink, PricedEdit, whole_lines
from sizer.model.arrays import grouped
from sizer.model.clues import LogLevel
from sizer.model.columns import rows_with
from sizer.model.graph import ReferenceKind
from sizer.model.names import bare_name, generic_of, is_log_call
from sizer.model.savings import Effect, Figure
from sizer.model.sizes import align_up, exact
from sizer.model.snapshot import Detail, Kind
from sizer.model.text import counted, listed

# Log lines below a level: their text, their code, and what only they format.

# What ESP-IDF's macros put before each message, perhaps after a colour.
_IDF_MESSAGE = re.compile(r'"(?:\\e\[[\d;]+m)?([EWIDV]) \(%')
_IDF_LEVELS = dict(zip("EWIDV", LogLevel, strict=True))
_IDF_WRITERS = ("esp_log_write", "esp_log")


def log_level(build: BuildToShrink) -> Iterator[PricedEdit]:
    writers = build.named_by(is_log_call) if build.has_rust else build.named(*_IDF_WRITERS)
    # Where the logger was inlined, one reference from inside stands for the call.
    source, inside = build.snapshot.source, build.inlined(is_log_call)
    by_line = {
        min(inside.intersection(source.enclosing(build.graph.inlined[row]))): row
        for row in rows_with(build.graph.inlined, inside)
    }
    calls = sorted({*build.index.rows_into(writers), *by_line.values()})
    levels = _rust_levels(build, calls) if build.has_rust else _idf_levels(build, set(calls))
    milder: list[int] = []
    for kept in (LogLevel.INFO, LogLevel.WARN, LogLevel.ERROR, None):
        rows = [row for row, level in levels.items() if level > kept] if kept else calls
        if rows and rows != milder:
            milder = rows
            yield _log_edit(build, rows, kept.name.lower() if kept else "off")


def _log_edit(build: BuildToShrink, rows: list[int], kept: str) -> PricedEdit:
    if build.has_rust:
        option = BuildOption("log-feature", (f"release_max_level_{kept}",))
        how = f'In Cargo.toml, give the log crate features = ["{option.words[0]}"]'
    else:
        lines = (
            f"CONFIG_LOG_DEFAULT_LEVEL_{'NONE' if kept == 'off' else kept.upper()}=y",
            "CONFIG_LOG_MAXIMUM_EQUALS_DEFAULT=y",
        )
        option, how = BuildOption("kconfig", lines), edit_of("esp-idf", *lines)
    return PricedEdit(
        rule="log-level",
        subject=counted(len(rows), "log line") + ("" if kept == "off" else f" below {kept}"),
        freed=build.without(whole_lines(build, rows, wrappers="<?log::")),
        figure=Figure.ESTIMATE,
        effect=Effect.DIAGNOSTICS,
        how=how,
        cost="These lines cannot be turned on at run time",
        choice="log-level",
        options=(option,),
    )


def _rust_levels(build: BuildToShrink, calls: list[int]) -> dict[int, LogLevel]:
    """For each call whose level is known, that level."""
    known = {(call.item, call.site): call.level for call in build.clues.log_calls}
    places = {row: (build.graph.sources[row], build.graph.sites[row]) for row in calls}
    return {row: known[place] for row, place in places.items() if place in known}


def _idf_levels(build: BuildToShrink, calls: set[int]) -> dict[int, LogLevel]:
    """For each call that writes a log line, the level in the last message before it."""
    graph, levels = build.graph, {}
    for function in {graph.sources[row] for row in calls}:
        level = None
        for row in graph.rows_from(function):
            if row in calls and level:
                levels[row], level = level, None
            elif message := _IDF_MESSAGE.match(build.items[graph.targets[row]].name):
                level = _IDF_LEVELS[message[1]]
    return levels


# The folders that the paths in panics and asserts repeat.

# Where fetched sources lie: all before the crate's own folder says nothing about the place.
_STORE = re.compile(
    r".*[/\\](?:registry[/\\]src[/\\][^/\\]+|git[/\\]checkouts|rustlib[/\\]src[/\\]rust[/\\]library"
    r"|build(?=[/\\][\w-]+-[0-9a-f]{16}[/\\]))"
    r"[/\\]"
)
_ABSOLUTE = re.compile(r"/|[A-Za-z]:[/\\]")
# These were written into the standard library when it was built.
_PREBUILT = ("/rustc/", "/rust/deps/")


def path_prefixes(build: BuildToShrink) -> Iterator[PricedEdit]:
    paths = {
        item: path
        for item, path in build.clues.paths
        if build.sizes[item] and _ABSOLUTE.match(path) and not path.startswith(_PREBUILT)
    }
    in_rust = {item: path for item, path in paths.items() if path.endswith(".rs")}
    in_c = {n: paths[n] for n in paths if n not in in_rust and not build.owners.is_runtime(n)}
    if build.has_rust or build.sdk:
        in_c = {}  # the SDKs map their folders already, and GCC applies only one mapping to a path
    for group, option, place in (
        (in_rust, "--remap-path-prefix=", "rustflags"),
        (in_c, "-fmacro-prefix-map=", "the compiler's flags"),
    ):
        by_prefix = _by_prefix(group)
        freed = {
            item: len(prefix.encode()) for prefix, items in by_prefix.items() for item in items
        }
        if freed:
            options = " ".join(shlex.quote(f"{option}{prefix}=") for prefix in by_prefix)
            yield PricedEdit(
                rule="path-prefixes",
                subject=f"folders in {len(freed):,} source paths",
                freed=freed,
                figure=Figure.COUNTED,
                effect=Effect.NONE,
                how=f"Add to {place}: {options}",
                cost="A debugger must be told where the sources are" if group is in_rust else "",
            )


def _by_prefix(paths: dict[int, str]) -> dict[str, list[int]]:
    """The prefixes, each with the strings that start with it."""
    groups: dict[str, list[int]] = defaultdict(list)
    others: dict[str, list[int]] = defaultdict(list)
    for item, path in paths.items():
        if store := _STORE.match(path):
            groups[store[0]].append(item)
        else:
            others["/".join(re.split(r"[/\\]", path)[:2])].append(item)
    for items in others.values():
        shared = posixpath.commonprefix([paths[item] for item in items])
        groups[re.sub(r"(?:(?<=[/\\])src[/\\])?[^/\\]*$", "", shared)] += items
    # Of several options that match a path, the last one counts.
    return {p: groups[p] for p in sorted(groups, key=len) if len(p) > 1}


# A generic function or template of the user's that is compiled once for each of several types.


def generic_copies(build: BuildToShrink) -> Iterator[PricedEdit]:
    owners, generics = build.owners, defaultdict(list)
    for index, item in enumerate(build.items):
        is_generic = item.origin == "rust" or (item.origin == "symbol" and "<" in item.name)
        is_code = item.kind is Kind.CODE and build.sizes[index]
        # Closures of one function share a name, but are not copies of each other.
        is_copy = is_generic and is_code and not item.name.endswith("{{closure}}")
        if is_copy and owners.crates[index] in owners.own_crates and owners.is_own(index):
            generics[_generic(item.name)].append(index)
    shared = "&dyn Trait" if build.has_rust else "a base class or a function pointer"
    for name, copies in generics.items():
        # One body stays, and it is no shorter than the shortest copy.
        if further := sorted(copies, key=build.sizes.__getitem__)[1:]:
            yield PricedEdit(
                rule="generic-copies",
                subject=f"{len(copies):,} copies of {name}",
                freed=build.bytes_of(further),
                figure=Figure.AT_MOST,
                effect=Effect.REWRITE,
                how=f"Move its body into one function that takes {shared} in place of the type",
                cost="Indirect calls, which are a little slower",
                rows=build.index.rows_into(copies),
            )


def _generic(name: str) -> str:
    return bare_name(name) if name.endswith((")", ") const")) else generic_of(name)


# Functions with the same instructions and the same callees, of which one would do.

_ITSELF = -2


def identical_functions(build: BuildToShrink) -> Iterator[PricedEdit]:
    # Old shapes do not tell all instructions apart, and an SDK chooses the linker's flags itself.
    if Detail.WHOLE_SHAPES in build.snapshot.lacks or build.snapshot.withheld or build.sdk:
        return
    items = build.items
    code = build.bytes_of(build.of_kind(Kind.CODE))
    alike = _groups(code, lambda n: (items[n].section, items[n].size, items[n].shape))
    twins = [
        group
        for members in alike
        for group in _groups(members, lambda n: _references(build, n, {}))
    ]
    if not twins:
        return
    largest = max(twins, key=lambda group: items[group[0]].size * (len(group) - 1))
    copies = _with_callers(build, {copy: first for first, *rest in twins for copy in rest})
    graph = build.graph
    rows = (row for copy in copies for row in graph.rows_from(copy))
    unwinding = [graph.targets[row] for row in rows if graph.kinds[row] == ReferenceKind.UNWIND]
    has_lld = any("LLD" in tool for tool in build.snapshot.toolchain)
    if not has_lld:
        how = "Link with lld and --icf=all, which GNU ld lacks"
    elif build.has_rust:
        how = "Add -Clink-arg=--icf=all to rustflags"
    else:
        how = "Link with -Wl,--icf=all"
    yield PricedEdit(
        rule="identical-functions",
        subject=f"{len(copies):,} copies of identical functions",
        freed=build.bytes_of([*copies, *unwinding]),
        # The linker folds whole sections, and a library may have several functions in one.
        figure=Figure.AT_MOST,
        effect=Effect.NONE,
        needs=None if has_lld else "lld",
        options=() if build.has_rust else (BuildOption("link", ("-Wl,--icf=all",)),),
        how=f"{how}. Largest: {listed(map(build.label, largest))}",
        cost="Different functions can have the same address",
    )


def _with_callers(build: BuildToShrink, originals: dict[int, int]) -> dict[int, int]:
    """Add the functions that may differ only in which of the copies they call."""
    items = build.items

    def outline(function: int) -> Hashable:
        item = items[function]
        return item.section, item.size, _references(build, function, originals)

    while True:
        users = build.index.users_of({*originals, *originals.values()})
        callers = {user for user in users if items[user].kind is Kind.CODE}
        groups = _groups(sorted(callers - originals.keys()), outline)
        more = {
            copy: first
            for first, *rest in groups
            for copy in rest
            if _references(build, copy, {}) != _references(build, first, {})
        }
        if not more:
            return originals
        originals = {copy: more.get(first, first) for copy, first in originals.items()} | more


def _references(build: BuildToShrink, function: int, originals: dict[int, int]) -> Hashable:
    graph, same = build.graph, {function: _ITSELF}
    rows = (row for row in graph.rows_from(function) if graph.kinds[row] != ReferenceKind.UNWIND)
    targets = ((graph.sites[row], graph.targets[row]) for row in rows)
    return tuple((site, same.get(n, originals.get(n, n))) for site, n in targets)


def _groups(members: Iterable[int], key: Callable[[int], Hashable]) -> list[list[int]]:
    """Those of two or more."""
    return [group for group in grouped(members, key).values() if len(group) > 1]


# A variable that starts as nearly all zeros, which flash stores because it is in .data.

_BYTES_PER_STORE = 8  # bytes of code that set one word at start-up: load a constant, and store it


def zero_data(build: BuildToShrink) -> Iterator[PricedEdit]:
    if build.space != "flash":
        return
    sections, owners = build.snapshot.sections, build.owners
    for index, count in build.clues.nonzero_words:
        item, gain = build.items[index], build.sizes[index] - _BYTES_PER_STORE * count
        if not (sections[item.section].ram and owners.is_own(index)) or 2 * gain < item.size:
            continue
        if not count:
            how = "It is all zeros: put it in .bss, or in a section that is NOLOAD"
        elif item.origin == "rust":
            how = "Start it as all zeros, or in a StaticCell, and set the rest at start-up"
        else:
            how = "Drop its initializer, and set the fields that are not zero at start-up"
        if file := owners.files[index]:
            how += f". It is defined in {file.partition('/')[2] or file}"
        yield PricedEdit(
            rule="zero-data",
            subject=item.name,
            label=build.label(index),
            freed={index: gain},
            figure=Figure.ESTIMATE if count else Figure.COUNTED,
            effect=Effect.REWRITE,
            how=how,
        )


# Stacks that are larger than their code can ever need.

_MARGIN_SHARE = 0.25
_MIN_MARGIN = 64  # kernels keep a few words at the end of a stack, to see an overflow
_STACK_ALIGNMENT = 16
_WORD = 4
_ALLOCATES = re.compile(r"xTaskCreate(?!Static)")


def stack_sizes(build: BuildToShrink) -> Iterator[PricedEdit]:
    stack = build.stack
    if build.space != "ram" or stack is None:
        return
    for thread in stack.threads:
        if not (thread.complete and thread.available):
            continue
        edit = _stack_edit(thread.entry, thread.depth, thread.available, thread.found)
        edit = replace(edit, at=(thread.at,) if thread.at else ())
        if thread.found.startswith("xTaskCreate") and build.sdk != "esp-idf":
            words = (thread.available - edit.bytes) // _WORD
            edit = replace(edit, how=f"{edit.how}. FreeRTOS takes the new size as {words:,} words")
        if not _ALLOCATES.match(thread.found):
            yield edit
        elif build.named("ucHeap"):
            yield replace(edit, how=f"{edit.how}. Lower configTOTAL_HEAP_SIZE by as much")
        else:
            yield replace(edit, of="heap")
    # A stack that is just the rest of RAM has no size to change.
    sections = (p.header.size for p in build.snapshot.sections if p.ram and not p.fills)
    if stack.complete and stack.available and stack.available in (*sections, *build.sizes):
        yield _stack_edit(stack.start.name, stack.depth, stack.available, stack.available_from)


def _stack_edit(entry: str, depth: int, size: int, made_by: str) -> PricedEdit:
    margin = max(_MIN_MARGIN, math.ceil(_MARGIN_SHARE * depth))
    smaller = align_up(depth + margin, _STACK_ALIGNMENT)
    return PricedEdit(
        rule="stack-size",
        subject=entry,
        label=f"the stack of {entry}",
        freed={},
        besides=size - smaller,
        figure=Figure.COUNTED,
        effect=Effect.NONE,
        how=f"Cut it from {exact(size)} to {exact(smaller)} ({made_by}). It needs at most "
        f"{exact(depth)}, which leaves a margin of {exact(smaller - depth)}",
        cost="Less room for later changes, so let `sizer check` watch the stacks",
    )


# On ESP, the few bytes that would make the image a whole flash page shorter.


def page(build: BuildToShrink) -> Iterator[PricedEdit]:
    """Offered if the padding that goes is more than the code that has to."""
    drop = build.snapshot.image.drop
    if build.space == "flash" and drop and drop.shrink <= drop.bytes - drop.shrink:
        holds = "code" if "text" in drop.section else "constants and strings"
        yield PricedEdit(
            rule="page",
            subject=f"a flash page after {holds}",
            freed={},
            besides=drop.bytes,
            figure=Figure.COUNTED,
            effect=Effect.NONE,
            how=f"Take {exact(drop.shrink)} of {holds} out of the segment that starts with "
            f"{drop.section}, by any of the other savings. The padding after it then goes too",
            of="image",
        )
