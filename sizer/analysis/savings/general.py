"""Savings in any language: in logs, paths, arithmetic, copies of code, and variables."""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import islice

from sizer.analysis.graph import Cut
from sizer.analysis.ownership import RUNTIME
from sizer.analysis.savings.program import Effort, Finding, Program, defined_in, statements
from sizer.model.clues import LogLevel
from sizer.model.graph import ReferenceKind
from sizer.model.names import TASK_POOL, bare_name, generic_of, is_log_call
from sizer.model.savings import Figure, Saving
from sizer.model.sizes import exact
from sizer.model.snapshot import Detail, Kind
from sizer.model.text import listed

# Log lines below a level: their text, their code, and what only they format.

# What ESP-IDF's macros put before each message, perhaps after a colour.
_IDF_MESSAGE = re.compile(r'"(?:\\e\[[\d;]+m)?([EWIDV]) \(%')
_IDF_LEVELS = dict(zip("EWIDV", LogLevel, strict=True))
_IDF_WRITERS = ("esp_log_write", "esp_log")
_WORTH_A_LEVEL = 1.1  # a stricter level is listed if it saves this much more


def log_level(program: Program) -> Iterator[Finding]:
    calls = program.index.rows_into(program.named(*filter(is_log_call, program.symbols)))
    levels = _rust_levels(program, calls) if program.has_rust else _idf_levels(program)
    choices = {
        kept.name.lower(): [row for row, level in levels.items() if level > kept]
        for kept in (LogLevel.INFO, LogLevel.WARN, LogLevel.ERROR)
    }
    choices["off"] = calls
    milder = 0
    for kept, rows in choices.items():
        if rows and (finding := _log_finding(program, rows, kept)).bytes > _WORTH_A_LEVEL * milder:
            milder = finding.bytes
            yield finding


def _log_finding(program: Program, rows: list[int], kept: str) -> Finding:
    lines = statements(program, rows, program.named("log::MAX_LOG_LEVEL_FILTER"), whole_lines=True)
    if program.has_rust:
        how = f'In Cargo.toml, give the log crate features = ["release_max_level_{kept}"]'
    else:
        how = (
            f"In sdkconfig, set CONFIG_LOG_DEFAULT_LEVEL_{kept.upper()}=y and "
            "CONFIG_LOG_MAXIMUM_EQUALS_DEFAULT=y"
        )
    return Finding(
        rule="log-level",
        subject=f"{len(rows):,} log lines" + ("" if kept == "off" else f" below {kept}"),
        freed=program.without(Cut(rows=lines.rows, parts=lines.code)),
        figure=Figure.ESTIMATE,
        effort=Effort.DIAGNOSTICS,
        how=how,
        cost="These lines cannot be turned on at run time",
    )


def _rust_levels(program: Program, calls: list[int]) -> dict[int, LogLevel]:
    """For each call whose level is known, that level."""
    known = {(call.item, call.site): call.level for call in program.clues.log_calls}
    places = {row: (program.graph.sources[row], program.graph.sites[row]) for row in calls}
    return {row: known[place] for row, place in places.items() if place in known}


def _idf_levels(program: Program) -> dict[int, LogLevel]:
    """For each call that writes a log line, the level in the last message before it."""
    graph, levels = program.graph, {}
    calls = set(program.index.rows_into(program.named(*_IDF_WRITERS)))
    for function in {graph.sources[row] for row in calls}:
        level = None
        for row in graph.rows_from(function):
            if row in calls and level:
                levels[row], level = level, None
            elif message := _IDF_MESSAGE.match(program.items[graph.targets[row]].name):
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
_MIN_PREFIX_SHARE = 0.02


def path_prefixes(program: Program) -> Iterator[Finding]:
    paths = {
        item: path
        for item, path in program.clues.paths
        if program.sizes[item] and _ABSOLUTE.match(path) and not path.startswith(_PREBUILT)
    }
    in_rust = {item: path for item, path in paths.items() if path.endswith(".rs")}
    in_c = {
        item: path
        for item, path in paths.items()
        if item not in in_rust and not program.owners.is_runtime(item)
    }
    for group, option, place in (
        (in_rust, "--remap-path-prefix=", "rustflags"),
        ({} if program.has_rust else in_c, "-fmacro-prefix-map=", "the compiler's flags"),
    ):
        by_prefix = _by_prefix(group)
        freed = {
            item: len(prefix.encode()) for prefix, items in by_prefix.items() for item in items
        }
        if freed:
            options = " ".join(shlex.quote(f"{option}{prefix}=") for prefix in by_prefix)
            yield Finding(
                rule="path-prefixes",
                subject=f"folders in {len(freed):,} source paths",
                freed=freed,
                figure=Figure.COUNTED,
                effort=Effort.SETTING,
                how=f"Add to {place}: {options}",
                cost="A debugger must be told where the sources are" if group is in_rust else "",
            )


def _by_prefix(paths: dict[int, str]) -> dict[str, list[int]]:
    """The few prefixes that are worth an option each, with the strings that start with them."""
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
    weights = {prefix: len(prefix) * len(items) for prefix, items in groups.items()}
    least = _MIN_PREFIX_SHARE * sum(weights.values())
    # Of several options that match a path, the last one counts.
    return {p: groups[p] for p in sorted(groups, key=len) if weights[p] >= least and len(p) > 1}


# Double-precision arithmetic in software, on a chip whose FPU has single precision.

_DOUBLE_HELPER = re.compile(
    r"__aeabi_(?:c?d\w+|\w+2d)$|__(?:[a-z]+df[23]|truncdfsf2|fix(?:uns)?df[sd]i|float(?:un)?[sd]idf)$"
)
_DOUBLE_FUNCTIONS = (
    "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "exp", "exp2",
    "log", "log2", "log10", "pow", "sqrt", "cbrt", "hypot", "fmod", "floor", "ceil", "round",
)  # fmt: skip


def double_math(program: Program) -> Iterator[Finding]:
    if program.snapshot.floats.fpu != "single":
        return
    helpers = program.named(*filter(_DOUBLE_HELPER.match, program.symbols))
    functions = program.named(*_DOUBLE_FUNCTIONS)
    rows = [
        row
        for row in program.index.rows_into(helpers | functions)
        if program.owners.is_own_row(row)
    ]
    if not rows:
        return
    targets = {program.graph.targets[row] for row in rows}
    called = sorted(program.items[index].name for index in targets & functions)
    if program.has_rust:
        how = "Use f32 in place of f64"
    else:
        how = "Write 1.0f for 1.0, and float for double. -Wdouble-promotion shows each place"
    if called and not program.has_rust:
        how = f"Call {listed(f'{name}f' for name in called)} in place of {listed(called)}. {how}"
    yield Finding(
        rule="double-math",
        subject="double-precision arithmetic",
        freed=program.without(Cut(rows=rows, parts=statements(program, rows).code)),
        # The single-precision functions that replace these take room too.
        figure=Figure.AT_MOST if called else Figure.COUNTED,
        effort=Effort.CODE,
        how=how,
        cost="About 7 significant digits in place of 16",
        rows=rows,
    )


# A generic function or template that is compiled once for each of many types.

_MAX_GENERICS = 5
_MIN_COPIES = 3


def generic_copies(program: Program) -> Iterator[Finding]:
    owners, copies = program.owners, defaultdict(list)
    passed_over = RUNTIME | program.essentials.crates
    for index, item in enumerate(program.items):
        is_generic = item.origin == "rust" or (item.origin == "symbol" and "<" in item.name)
        is_code = item.kind is Kind.CODE and program.sizes[index]
        if is_generic and is_code and owners.crates[index] not in passed_over:
            copies[item.name].append(index)
    generics: dict[str, list[int]] = defaultdict(list)
    for name, indexes in copies.items():
        # Closures of one function share a name, but are not copies of each other.
        if not name.endswith("{{closure}}"):
            generics[_generic(name)] += indexes

    many = [(name, each) for name, each in generics.items() if len(each) >= _MIN_COPIES]
    many.sort(key=lambda pair: -sum(program.sizes[index] for index in pair[1]))
    findings = (_generic_finding(program, name, indexes) for name, indexes in many)
    yield from islice(filter(None, findings), _MAX_GENERICS)


def _generic_finding(program: Program, name: str, copies: list[int]) -> Finding | None:
    owners, rows = program.owners, program.index.rows_into(copies)
    shared = "&dyn Trait" if program.has_rust else "a base class or a function pointer"
    if owners.crates[copies[0]] in owners.own_crates:
        how = f"Move its body into one function that takes {shared} in place of the type"
    elif any(map(program.lines.of_reference, rows)):
        how = f"Use it with fewer types, or with one such as {shared} for all"
    else:
        return None  # the library chooses its types by itself
    # One body stays, and it is no shorter than the shortest copy.
    further = sorted(copies, key=program.sizes.__getitem__)[1:]
    return Finding(
        rule="generic-copies",
        subject=f"{len(copies):,} copies of {name}",
        freed=program.bytes_of(further),
        figure=Figure.AT_MOST,
        effort=Effort.CODE,
        how=how,
        cost="Indirect calls, which are a little slower",
        rows=rows,
    )


def _generic(name: str) -> str:
    return bare_name(name) if name.endswith((")", ") const")) else generic_of(name)


# Functions with the same instructions and the same callees, of which one would do.

_ITSELF = -2


def identical_functions(program: Program) -> Iterator[Finding]:
    if Detail.WHOLE_SHAPES in program.snapshot.lacks:
        return  # its shapes do not tell all instructions apart
    items = program.items
    code = (n for n, item in enumerate(items) if item.kind is Kind.CODE and program.sizes[n])
    alike = _groups(code, lambda n: (items[n].section, items[n].size, items[n].shape))
    twins = [
        group
        for members in alike
        for group in _groups(members, lambda n: _references(program, n, {}))
    ]
    if not twins:
        return
    largest = max(twins, key=lambda group: items[group[0]].size * (len(group) - 1))
    copies = _with_callers(program, {copy: first for first, *rest in twins for copy in rest})
    graph = program.graph
    rows = (row for copy in copies for row in graph.rows_from(copy))
    unwinding = [graph.targets[row] for row in rows if graph.kinds[row] == ReferenceKind.UNWIND]
    if not any("LLD" in tool for tool in program.snapshot.toolchain):
        how = "Link with lld and --icf=all, which GNU ld lacks, or keep one of each by hand"
    elif program.has_rust:
        how = "Add -Clink-arg=--icf=all to rustflags"
    else:
        how = "Link with -Wl,--icf=all"
    yield Finding(
        rule="identical-functions",
        subject=f"{len(copies):,} copies of identical functions",
        freed=program.bytes_of([*copies, *unwinding]),
        # The linker folds whole sections, and a library may have several functions in one.
        figure=Figure.AT_MOST,
        effort=Effort.SETTING,
        how=f"{how}. Largest: {listed(map(program.label, largest))}",
        cost="Different functions can have the same address",
    )


def _with_callers(program: Program, originals: dict[int, int]) -> dict[int, int]:
    """Add the functions that may differ only in which of the copies they call."""
    items, sources = program.items, program.graph.sources

    def outline(function: int) -> Hashable:
        item = items[function]
        return item.section, item.size, _references(program, function, originals)

    while True:
        rows = program.index.rows_into({*originals, *originals.values()})
        callers = {sources[row] for row in rows if items[sources[row]].kind is Kind.CODE}
        groups = _groups(sorted(callers - originals.keys()), outline)
        more = {
            copy: first
            for first, *rest in groups
            for copy in rest
            if _references(program, copy, {}) != _references(program, first, {})
        }
        if not more:
            return originals
        originals = {copy: more.get(first, first) for copy, first in originals.items()} | more


def _references(program: Program, function: int, originals: dict[int, int]) -> Hashable:
    graph, same = program.graph, {function: _ITSELF}
    rows = (row for row in graph.rows_from(function) if graph.kinds[row] != ReferenceKind.UNWIND)
    targets = ((graph.sites[row], graph.targets[row]) for row in rows)
    return tuple((site, same.get(n, originals.get(n, n))) for site, n in targets)


def _groups(members: Iterable[int], key: Callable[[int], Hashable]) -> list[list[int]]:
    """Those of two or more."""
    groups = defaultdict(list)
    for member in members:
        groups[key(member)].append(member)
    return [group for group in groups.values() if len(group) > 1]


# A variable that starts as nearly all zeros, which flash stores because it is in .data.

_MAX_VARIABLES = 5
_BYTES_PER_STORE = 8  # bytes of code that set one word at start-up: load a constant, and store it


def zero_data(program: Program) -> Iterator[Finding]:
    if program.space != "flash":
        return
    sections, owners = program.snapshot.sections, program.owners
    nonzero = dict(program.clues.nonzero_words)
    gains = {
        index: program.sizes[index] - _BYTES_PER_STORE * count
        for index, count in nonzero.items()
        if sections[program.items[index].section].ram and owners.is_own(index)
    }
    for index in sorted(gains, key=lambda index: -gains[index])[:_MAX_VARIABLES]:
        item, count = program.items[index], nonzero[index]
        if 2 * gains[index] < item.size:
            continue
        if not count:
            how = "It is all zeros: put it in .bss, or in a section that is NOLOAD"
        elif item.origin == "rust":
            how = "Start it as all zeros, or in a StaticCell, and set the rest at start-up"
        else:
            how = "Drop its initializer, and set the fields that are not zero at start-up"
        yield Finding(
            rule="zero-data",
            subject=item.name,
            label=program.label(index),
            freed={index: gains[index]},
            figure=Figure.ESTIMATE if count else Figure.COUNTED,
            effort=Effort.CODE,
            how=f"{how}{defined_in(program, index)}",
        )


# The user's largest variables, in RAM.

_MAX_BUFFERS = 8
_MIN_BUFFER_SHARE = 0.02
_MIN_BUFFER_BYTES = 256


def large_buffers(program: Program) -> Iterator[Finding]:
    if program.space != "ram":
        return
    least = max(_MIN_BUFFER_BYTES, _MIN_BUFFER_SHARE * program.snapshot.ram)
    large = [
        index
        for index, item in enumerate(program.items)
        if program.sizes[index] >= least and item.kind is Kind.VARIABLE
        if item.origin != "anonymous" and program.owners.is_own(index)
    ]
    for index in sorted(large, key=lambda index: -program.sizes[index])[:_MAX_BUFFERS]:
        item = program.items[index]
        if item.name.endswith(TASK_POOL):
            how = (
                "Halve the buffers that it holds across an await, which `sizer report --space ram "
                "--by field` lists, or its pool_size if that is over 1"
            )
        else:
            how = f"Halve its {item.size:,} B"
        yield Finding(
            rule="large-buffer",
            subject=item.name,
            label=program.label(index),
            freed={index: item.size // 2},
            figure=Figure.COUNTED,
            effort=Effort.CODE,
            how=f"{how}{defined_in(program, index)}",
            cost="It holds half as much. Measure first how much of it is used",
            rows=program.index.rows_to(index),
        )


# On ESP, the few bytes that would make the image a whole flash page shorter.

_MAX_SHARE_OF_GAIN = 0.5


def page(program: Program) -> Iterator[Saving]:
    """Its bytes are padding, which is in no item. So it is no Finding, and no part of a plan."""
    drop = program.snapshot.image.drop
    if program.space == "flash" and drop and drop.shrink <= _MAX_SHARE_OF_GAIN * drop.bytes:
        holds = "code" if "text" in drop.section else "constants and strings"
        yield Saving(
            rule="page",
            subject=f"a flash page after {holds}",
            bytes=drop.bytes,
            figure=Figure.COUNTED,
            how=f"Take {exact(drop.shrink)} of {holds} out of the segment that starts with "
            f"{drop.section}, by any of the other savings. The padding after it then goes too",
            of="image",
        )
