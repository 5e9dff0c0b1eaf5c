"""Library code that something smaller can replace, and libraries that can only be dropped."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator

from msgspec import Struct
from msgspec.structs import replace

from sizer.analysis.graph import Cut, calls_inside
from sizer.analysis.ownership import RUNTIME
from sizer.analysis.savings import c, rust
from sizer.analysis.savings.pricing import BuildToShrink, PricedEdit, with_arguments
from sizer.model.columns import rows_with
from sizer.model.groups import DOUBLE_HELPERS, LONG_DIVISION_HELPERS, is_compiler_runtime
from sizer.model.savings import Effect, Figure
from sizer.model.snapshot import NO_OWNER, Kind


class Rewrite(Struct, frozen=True, kw_only=True):
    """Code that goes when the user's lines stop using it, and what they use in its place."""

    rule: str
    subject: str
    in_rust: str = ""  # the edit; "" if there is none in that language
    in_c: str = ""
    cost: str
    names: str = ""  # matches the functions and tables, whether or not they were inlined
    find: Callable[[BuildToShrink], Collection[int]] | None = None  # those that no name tells
    applies: Callable[[BuildToShrink], bool] = lambda build: True
    # Whether each function of the runtime that leads to this code is only a way to use it.
    has_wrappers: bool = False
    keeps: str = ""  # matches what the replacement calls too
    replacement: int = 0  # its bytes of flash, as rebuilds gave them
    replaced_share: float = 0  # the same, for one that grows with the code that it replaces


def _crc_tables(build: BuildToShrink) -> set[int]:
    """The tables, and the functions of libraries that read them."""
    tables = set(dict(build.clues.crc_tables))
    crates = {build.owners.crates[table] for table in tables} - build.owners.own_crates
    in_libraries = (n for n in build.index.users_of(tables) if not build.owners.is_own(n))
    return tables | {n for n in in_libraries if build.owners.crates[n] in crates}


_DOUBLE_FUNCTIONS = (
    r"(?:libm::(?:\w+::)*)?(?:a?(?:sin|cos|tan)h?|atan2|exp(?:2|10|m1)?|log(?:2|10|1p)?|pow|sqrt"
    r"|cbrt|hypot|fmod|floor|ceil|round|trunc)$"
)

# tests/savings/test_rewrites.py makes each edit, and holds its figure against the rebuild.
REWRITES = (
    Rewrite(
        rule="crc-table",
        subject="a CRC's table",
        in_rust="Compute the CRC bit by bit: with the crc crate, write Crc<u32, NoTable>",
        in_c="Compute the CRC bit by bit, with eight shifts for each byte in place of the table",
        cost="The CRC takes several times as long",
        names=r"crc::crc\d+::",
        find=_crc_tables,
        applies=lambda build: bool(build.clues.crc_tables),
        replacement=24,
    ),
    Rewrite(
        rule="float-parse",
        subject="parsing floats",
        in_rust="In place of parse::<f32> or parse::<f64>, split the text at its point, parse both "
        "parts as integers, and divide",
        in_c="In place of strtod, strtof or atof, read the digits before and after the point as "
        "integers, and divide",
        cost="No exponents, and the last digit may round differently",
        names=r"core::num::(?:\w+::)?dec2flt::|<f(?:32|64) as core::str::\S*FromStr>"
        r"|_?(?:strto[df]|atoff?)(?:_[rl])?$",
        has_wrappers=True,
        replacement=300,
    ),
    Rewrite(
        rule="float-format",
        subject="float formatting",
        in_rust="Print floats as scaled integers, such as (volts * 1000.0) as i32",
        cost="A fixed number of decimals",
        names=r"core::fmt::float::|<(?:&(?:mut )?)*f(?:32|64) as core::fmt::\w+>::fmt$",
        has_wrappers=True,
        keeps=r"<core::fmt::Formatter>::pad_integral|core::fmt::Formatter::pad_integral",
        replacement=150,
    ),
    Rewrite(
        rule="double-math",
        subject="double-precision arithmetic",
        in_rust="Use f32 in place of f64, and libm's functions for it, such as expf for exp",
        in_c="Write 1.0f for 1.0, float for double, and sinf for sin. -Wdouble-promotion shows "
        "each place",
        cost="About 7 significant digits in place of 16",
        names=f"{DOUBLE_HELPERS}|{_DOUBLE_FUNCTIONS}",
        applies=lambda build: build.snapshot.floats.fpu == "single",
        replaced_share=0.6,
    ),
    Rewrite(
        rule="long-division",
        subject="64-bit division",
        in_rust="Where the values fit, divide as u32 or i32, or by a power of two",
        in_c="Where the values fit, divide as uint32_t or int32_t, or by a power of two",
        cost="Check the largest value that each line can see",
        names=LONG_DIVISION_HELPERS,
    ),
    Rewrite(
        rule="general-sort",
        subject="the general sort",
        in_rust="Sort by insertion: for each element, swap it down while the one before is larger",
        in_c="In place of qsort, sort by insertion: move each element down past the larger ones",
        cost="Slower for more than a few dozen elements",
        names=r"(?:core|alloc)::slice::(?:sort::|stable_sort|<impl \[T\]>::sort)|qsort$",
        has_wrappers=True,
        replacement=60,
    ),
    Rewrite(
        rule="unicode-tables",
        subject="Unicode tables",
        in_rust="Use the ASCII methods, such as to_ascii_lowercase, eq_ignore_ascii_case and "
        "is_ascii_alphabetic",
        cost="Letters outside ASCII are left as they are",
        names=r"core::unicode::unicode_data::(?!grapheme_extend|white_space)"
        r"|(?:(?:core|alloc)::\S+<impl |<)?(?:str|char)>?::(?:to_(?:lower|upper)case"
        r"|is_(?:alpha(?:betic|numeric)|numeric|(?:lower|upper)case))\b",
        has_wrappers=True,
        replacement=60,
    ),
    Rewrite(
        rule="debug-in-panic",
        subject="Debug in panics",
        in_rust="On a Result, write .ok().unwrap() for .unwrap(), and likewise for .expect(). "
        "Write assert!(a == b) for assert_eq!(a, b)",
        cost="Such a panic tells its line, but not the error's value",
        find=rust.debug_vtables,
    ),
    Rewrite(
        rule="printf",
        subject="printf",
        in_c="Format with a short function of your own that knows only the conversions in use, "
        "such as %s, %d, %u and %x",
        cost="No other conversions",
        names=r"(?:v?(?:sn?|f)?i?printf|puts|putchar)$",
        applies=lambda build: not build.float_formats and not build.sdk,
        replacement=300,
    ),
    Rewrite(
        rule="scanf",
        subject="scanf",
        in_c="In place of sscanf, read each number with strtol or strtoul",
        cost="Your code checks the text between the numbers",
        names=r"v?[sf]?i?scanf$",
        replacement=600,
    ),
    Rewrite(
        rule="throwing-new",
        subject="the operator new that throws",
        in_c="Define operator new and new[] yourself, to call malloc and to stop if that fails. "
        "Compile C++ with -fno-exceptions",
        cost="A full heap stops the program at once, as a bad_alloc that nothing catches does",
        find=c.throwing_new,
        applies=lambda build: not build.sdk,
        keeps=r"malloc$|free$",
        replacement=20,
    ),
    Rewrite(
        rule="iostream",
        subject="iostream",
        in_c="Print with printf or snprintf, and include neither <iostream> nor <sstream>",
        cost="The compiler no longer picks the conversion for each type",
        names=r"(?:.* )?std::(?:__cxx11::)?(?:c(?:out|err|log|in)$|ios_base|endl|operator<<"
        r"|__ostream_insert|(?:basic_)?(?:[io]|io)?(?:string)?stream\b|basic_(?:ios|str\w+buf))"
        r"|__static_initialization_and_destruction_0",
        applies=lambda build: bool(build.matching(r"std::ios_base::")),
        keeps=r"_sv?fprintf_r$|_svfprintf_r$|malloc$",
    ),
)


def rewrites(build: BuildToShrink) -> Iterator[PricedEdit]:
    return filter(None, (_priced(build, rewrite) for rewrite in REWRITES))


def _priced(build: BuildToShrink, rewrite: Rewrite) -> PricedEdit | None:
    edits = (rewrite.in_rust, rewrite.in_c) if build.has_rust else (rewrite.in_c,)
    if not (any(edits) and rewrite.applies(build)):
        return None
    graph, owners, snapshot = build.graph, build.owners, build.snapshot
    # A function of the user's own that has such a name is a replacement already.
    family = {n for n in build.matching(rewrite.names) if not _is_written_by_user(build, n)}
    family.update(rewrite.find(build) if rewrite.find else ())
    is_named = re.compile(rewrite.names or "(?!)").match
    calls = sorted(filter(owners.is_own_call, build.inlined(is_named)))
    inside = calls_inside(snapshot, calls)
    rows = _own_uses(build, family, inside, rewrite.has_wrappers)
    if not rows and not calls:
        return None

    parts = Counter(with_arguments(build, rows).parts)
    standard = snapshot.source.standard
    functions = (n for n, function in enumerate(standard.functions) if is_named(function.name))
    for call in rows_with(standard.calls.function, functions):
        parts[standard.calls.host[call]] += standard.calls.size[call]
    freed = build.without(
        Cut(rows=rows, calls=inside, parts=parts, kept=build.matching(rewrite.keeps))
    )
    if not inside and family.isdisjoint(build.index.freed(Cut(rows=rows))):
        return None  # other code needs it too

    not_helpers = (size for n, size in freed.items() if not _is_helper(build, n))
    replacement = rewrite.replacement + int(rewrite.replaced_share * sum(not_helpers))
    hosts = [graph.sources[row] for row in rows] or [snapshot.source.calls.host[calls[0]]]
    is_rust = build.items[hosts[0]].origin == "rust" or (build.has_rust and not build.sdk)
    how = rewrite.in_rust if is_rust else rewrite.in_c
    if not how:
        return None
    return PricedEdit(
        rule=rewrite.rule,
        subject=rewrite.subject,
        freed=freed,
        besides=-replacement if build.space == "flash" else 0,
        figure=Figure.ESTIMATE,
        effect=Effect.REWRITE,
        how=how,
        cost=rewrite.cost,
        rows=rows,
        calls=calls,
    )


def _is_written_by_user(build: BuildToShrink, item: int) -> bool:
    file = build.owners.first_files[item]
    return build.items[item].origin == "symbol" and bool(file) and build.owners.own_files[file]


def _is_helper(build: BuildToShrink, item: int) -> bool:
    """Whether it does in software what the FPU will do."""
    crate, name = build.owners.crates[item], build.items[item].name
    return crate in ("compiler_builtins", "libgcc") or is_compiler_runtime(name)


def _own_uses(
    build: BuildToShrink, family: set[int], inlined: Collection[int], has_wrappers: bool
) -> list[int]:
    """The user's references to these items, also from the `inlined` calls of their like.

    The compiler may or may not inline the runtime's wrappers, so those are followed upward.
    """
    graph, owners = build.graph, build.owners
    rows, seen, pending = [], set(family), sorted(family)
    for item in pending:
        for row in build.index.rows_to(item):
            source = graph.sources[row]
            if source in family:
                continue
            if owners.is_own_row(row) or graph.inlined[row] in inlined:
                rows.append(row)
            elif has_wrappers and source not in seen and owners.is_runtime(source):
                seen.add(source)
                pending.append(source)
    return sorted(rows)


# Whole libraries that only the user's code uses.

_MAX_LIBRARIES = 5
# What serde-json-core takes of the bytes that go with serde_json, as rebuilds gave it.
_JSON_CORE_SHARE = 0.3


def serde_json(build: BuildToShrink) -> Iterator[PricedEdit]:
    if library := _dropped(build, "serde_json"):
        yield replace(
            library,
            rule="serde-json",
            besides=-int(_JSON_CORE_SHARE * library.bytes) if build.space == "flash" else 0,
            figure=Figure.ESTIMATE,
            effect=Effect.REWRITE,
            how="Use serde-json-core's from_slice and to_slice, with the same derives",
            cost="No Value and no json!. Output goes into a buffer of fixed size",
        )


def libraries(build: BuildToShrink) -> list[PricedEdit]:
    """The largest. They are no advice, but tell what a function costs."""
    spans = build.snapshot.spans[build.snapshot.basis]
    crates = {span.crate for span in spans if span.kind is Kind.CODE}
    others = sorted(crates - build.owners.own_crates - RUNTIME - NO_OWNER)
    # One that takes the user's own variables with it runs the application, as an executor does.
    state = set(filter(build.owners.is_own, build.of_kind(Kind.VARIABLE)))
    found = filter(None, (_dropped(build, crate, state) for crate in others))
    return sorted(found, key=lambda edit: -edit.bytes)[:_MAX_LIBRARIES]


def _dropped(build: BuildToShrink, crate: str, needed: Collection[int] = ()) -> PricedEdit | None:
    """None if the chip enters it, another library needs it, or a `needed` item goes with it."""
    index, owners = build.index, build.owners
    if crate not in owners.bytes_by_crate:
        return None
    cut = index.library_cut({crate})
    if not index.roots.keys().isdisjoint(cut.items):
        return None
    gone = index.freed(cut)
    if not gone.isdisjoint(needed):
        return None
    rows, calls = index.entrances(cut, gone)
    sources = build.graph.sources
    users = {sources[row] for row in rows}
    if any(user in index.roots and build.items[user].kind is not Kind.CODE for user in users):
        return None
    # The runtime's generics, such as the drop of a Vec, use a library only for its users.
    rows = [row for row in rows if owners.is_own_row(row) or not owners.is_runtime(sources[row])]
    if not (all(map(owners.is_own_row, rows)) and all(map(owners.is_own_call, calls))):
        return None
    if not rows and not calls:
        return None
    return PricedEdit(
        rule="drop-library",
        subject=crate,
        freed=build.without(cut),
        figure=Figure.COUNTED,
        effect=Effect.REMOVES,
        how=f"Stop using {crate}",
        cost="What it does for you",
        rows=rows,
        calls=calls,
    )
