"""Find the bytes that a user's name stands for: in `why`, `--filter` and every budget rule."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import StrEnum
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from sizer.analysis.dimensions import group_of
from sizer.analysis.graph import calls_inside, inlined_bytes
from sizer.analysis.labels import function_label, item_label, item_name
from sizer.analysis.withholding import is_hidden
from sizer.model.columns import rows_with
from sizer.model.errors import SizerError
from sizer.model.groups import GROUPS, group_of_name
from sizer.model.labels import label_of
from sizer.model.names import PART, bare_name, crate_spelling, generic_of, name_pattern
from sizer.model.results import Matched
from sizer.model.snapshot import NO_OWNER, Basis, Evidence, Item, Kind, Snapshot, Span
from sizer.model.text import did_you_mean

Test = Callable[[Span], bool]
NameTest = Callable[[str], bool]


class Subject(StrEnum):
    """What a pattern is tried as."""

    CRATE = "crate"
    SYMBOL = "symbol"
    GROUP = "group"
    ANY = "any"


class Resolution(NamedTuple):
    matched: Matched
    spans: list[Span]


def group_named(name: str, own: Iterable[str]) -> str | None:
    """The group of that name, in any spelling: a "soft_float" must not pass for naming nothing."""

    def plain(text: str) -> str:
        return re.sub(r"[\s_-]", "", text).lower()

    return next((group for group in (*own, *GROUPS) if plain(group) == plain(name)), None)


class Names:
    """The names in one build, under one mix of evidence. `groups` are the user's own.

    With `is_sure`, a closure answers to its function's name only if it is known to be async.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        basis: Basis | None = None,
        groups: Mapping[str, Sequence[str]] | None = None,
        is_sure: bool = False,
    ) -> None:
        self.snapshot = snapshot
        self._basis = basis or snapshot.basis
        self._groups, self._is_sure = groups or {}, is_sure

    @cached_property
    def spans(self) -> list[Span]:
        sections, items = self.snapshot.sections, self.snapshot.items
        return [
            span
            for span in self.snapshot.spans[self._basis]
            if span.kind != Kind.PADDING and not sections[items[span.item].section].left_out
        ]

    def items_named(self, name: str) -> set[int]:
        """The items that have this very name: as a symbol, as a label, or in the source.

        An async function is several items: the stub that makes its future, its body, and for a
        task the executor's `poll` around that.
        """
        return {index for index, names in enumerate(self._exact_names) if name in names}

    @cached_property
    def _exact_names(self) -> list[tuple[str, ...]]:
        snapshot, found = self.snapshot, []
        for index, item in enumerate(snapshot.items):
            label = item_label(snapshot, index)
            in_source = () if item.origin == "anonymous" else _source_paths(label)
            found.append((item.name, *item.aliases, item_name(snapshot, index), label, *in_source))
        return found

    @cached_property
    def _spellings(self) -> list[tuple[str, ...]]:
        """For each item its own name first, and then all else that a pattern may match."""
        found: list[tuple[str, ...]] = []
        for item, exact in zip(self.snapshot.items, self._exact_names, strict=True):
            if item.name.startswith('"'):
                found.append((item.name,))
                continue
            # Nameless data also answers to the name of its holder.
            names = filter(None, (item.name, *item.aliases, item.holder))
            spelled = (each for name in names for each in self._spellings_of(name))
            found.append(tuple(dict.fromkeys((*spelled, *exact))))
        return found

    def _spellings_of(self, name: str) -> tuple[str, ...]:
        if "::" not in name:
            return spellings_of(name)
        # Only DWARF tells an async function's body from a closure. A rule must not miss the body.
        is_known = self._is_sure or "dwarf" in self._basis
        label = function_label(self.snapshot, name) if is_known else label_of(name, is_async=True)
        return *spellings_of(name), *_source_paths(label)

    def select(self, subject: Subject, pattern: str, any_case: bool = False) -> list[Span]:
        """The spans whose whole name matches. A budget's patterns are read this way."""
        return list(filter(self._test(subject, pattern, any_case), self.spans))

    def inlined(self, pattern: str, any_case: bool = False) -> list[Span]:
        """The code of functions with such a name, or of such a group, inside other functions."""
        return inlined_spans(self.snapshot, self.inlined_functions(pattern, any_case))

    def inlined_functions(self, pattern: str, any_case: bool = False) -> set[int]:
        """Indexes into `SourceMap.functions`."""
        group = group_named(pattern, self._groups)
        patterns = (pattern, *self._groups.get(group or "", ()))
        tests = [_symbol_matcher(each, any_case) for each in patterns]
        if group and group not in self._groups:
            tests.append(lambda name: group_of_name(name) == group)
        return inlined_functions(
            self.snapshot,
            lambda name: any(test(s) for s in self._spellings_of(name) for test in tests),
        )

    def find(self, name: str) -> Resolution:
        """The first reading of a typed name that finds something, from strict to loose."""
        text = name.lower()
        readings: tuple[tuple[Matched, Callable[[], list[Span]]], ...] = (
            ("symbol", lambda: self._spans_of(self.items_named(name))),
            ("crate", lambda: [s for s in self.spans if crate_spelling(name) in _owners(s)]),
            ("group", lambda: self.select(Subject.GROUP, name)),
            ("symbol", lambda: self._spelled(_symbol_matcher(name, any_case=False))),
            ("symbol", lambda: self._spelled(_ending_with(name))),
            ("inlined", lambda: inlined_spans(self.snapshot, self.typed_functions(name))),
            ("symbol", lambda: self._named(lambda known: bool(text) and text in known.lower())),
        )
        for matched, reading in readings:
            if spans := reading():
                return Resolution(matched, spans)
        raise self._not_found(name)

    def typed_functions(self, name: str) -> set[int]:
        """The inlined functions that `find` takes a name for: it may be a path's last parts."""
        return self.inlined_functions(name) or inlined_functions(
            self.snapshot, lambda known: any(map(_ending_with(name), self._spellings_of(known)))
        )

    def containing(self, pattern: str) -> Test:
        """For `--filter`: text in a symbol, crate or file, in any case; with * or ?, a pattern."""
        if "*" in pattern or "?" in pattern:
            is_file = _matcher(pattern, any_case=False)
            whole = self._test(Subject.ANY, pattern, any_case=False)
            return lambda span: whole(span) or is_file(span.file) or is_file(self._name_of(span))
        either = "|".join(map(re.escape, (pattern, crate_spelling(pattern))))
        holds = re.compile(either, re.IGNORECASE).search
        return lambda span: any(map(holds, (span.crate, span.file, *self._exact_names[span.item])))

    def known(self, subject: Subject) -> set[str]:
        """The crates, the groups or the symbols that a pattern could have meant."""
        if subject is Subject.CRATE:
            return {span.crate for span in self.spans} - NO_OWNER
        if subject is Subject.GROUP:
            return {*GROUPS, *self._groups}
        own = (i for i in self.snapshot.items if not self.snapshot.sections[i.section].left_out)
        named = (item for item in own if item.origin != "anonymous")
        return {bare_name(name) for item in named for name in (item.name, *item.aliases)}

    def _name_of(self, span: Span) -> str:
        return self.snapshot.items[span.item].name

    def _named(self, test: NameTest) -> list[Span]:
        items = enumerate(self.snapshot.items)
        return self._spans_of({n for n, i in items if any(map(test, (i.name, *i.aliases)))})

    def _spans_of(self, items: set[int]) -> list[Span]:
        return [span for span in self.spans if span.item in items]

    def _spelled(self, test: NameTest) -> list[Span]:
        """Symbols by any of their spellings, and nameless data by the name that it is shown by."""
        found = {
            index
            for index, (item, names) in enumerate(
                zip(self.snapshot.items, self._spellings, strict=True)
            )
            if any(map(test, names[:1] if item.origin == "anonymous" else names))
        }
        return self._spans_of(found)

    def _not_found(self, name: str) -> SizerError:
        build = self.snapshot.name
        if self.snapshot.is_stripped:
            return SizerError(f"{build} is stripped, so it has no names", "Keep its symbols.")
        subjects = (Subject.CRATE, Subject.GROUP, Subject.SYMBOL)
        return SizerError(
            f'{build} has no symbol, crate or group named "{name}"',
            did_you_mean(name, set().union(*map(self.known, subjects))).strip()
            or "It is not linked, or it was inlined where no DWARF tells. "
            "`sizer report --by symbol` lists the names.",
        )

    def _test(self, subject: Subject, pattern: str, any_case: bool) -> Test:
        is_any = subject is Subject.ANY
        group = group_named(pattern, self._groups) if is_any or subject is Subject.GROUP else None
        tests = [self._group(group, any_case)] if group else []
        if is_any or subject is Subject.CRATE:
            tests.append(_crate(pattern, any_case))
        if is_any or subject is Subject.SYMBOL:
            tests.append(self._symbol(pattern, any_case))
        if is_any and "::" not in pattern and not pattern.endswith("*"):
            # A crate's function may survive only as the alias of an identical one.
            tests.append(self._symbol(f"{pattern}::*", any_case))
        return _either(tests)

    def _group(self, group: str, any_case: bool) -> Test:
        if group not in self._groups:
            return lambda span: group_of(self.snapshot.items[span.item], span) == group
        patterns = self._groups[group]
        crates = [_crate(pattern, any_case) for pattern in patterns]
        return _either(crates + [self._symbol(pattern, any_case) for pattern in patterns])

    def _symbol(self, pattern: str, any_case: bool) -> Test:
        matches = _symbol_matcher(pattern, any_case)
        wants_text = pattern.startswith('"')

        def is_match(item: Item, names: tuple[str, ...]) -> bool:
            if is_hidden(item):  # its name is made up, and none of its text
                return item.name == pattern
            return names[0].startswith('"') == wants_text and any(map(matches, names))

        spelled = enumerate(zip(self.snapshot.items, self._spellings, strict=True))
        items = {index for index, (item, names) in spelled if is_match(item, names)}
        # Inlined code and anonymous data have no name, but "crate::module::*" covers them.
        in_module = cache(lambda module: "::" in pattern and matches(f"{module}::"))
        return lambda span: span.item in items or in_module(span.module)


def _owners(span: Span) -> tuple[str, ...]:
    """Its crate or library, and any other name of that: its archive, or its part of a library."""
    others = span.linked_as, *span.module.split(PART)[1:]
    return (span.crate, *filter(None, others))


def _crate(pattern: str, any_case: bool) -> Test:
    matches = _matcher(crate_spelling(pattern), any_case)
    owns = cache(lambda crate: crate not in NO_OWNER and matches(crate_spelling(crate)))
    return lambda span: any(map(owns, _owners(span)))


def _symbol_matcher(pattern: str, any_case: bool) -> NameTest:
    crate, separator, rest = pattern.partition("::")
    return _matcher(crate_spelling(crate) + "::" + rest if separator else pattern, any_case)


def _ending_with(last_parts: str) -> NameTest:
    if "…" in last_parts and (words := re.findall(r"\w+", last_parts)):  # as a table shortened it
        in_order = re.compile("".join(f"(?>.*?{word})" for word in words))
        return lambda name: in_order.match(name) is not None
    return lambda name: (
        not name.startswith('"') and " in " not in name and f"::{name}".endswith(f"::{last_parts}")
    )


def _either(tests: Sequence[Test]) -> Test:
    return lambda span: any(test(span) for test in tests)


def _matcher(pattern: str, any_case: bool) -> NameTest:
    compiled = re.compile(name_pattern(pattern).pattern, re.IGNORECASE if any_case else 0)
    return lambda name: compiled.match(name) is not None


# The ways in which a user may write the name of one function or variable.

_CXX_DECORATION = re.compile(r"\(anonymous namespace\)::|\[abi:\w+\]")
# The name before a parameter list. A template's demangled name starts with its return type.
_CXX_FUNCTION = re.compile(r"(?<![\w:~])(?>\w++::)*+(?:operator(?:\(\)|[^(]+)|~?\w++)(?=\()")
_CXX_BY_PRODUCT = re.compile(r"(?:[a-z -]+|VTT) (?:for|to) ")  # such as "vtable for "
_SOURCE_FUNCTION = re.compile(r"(?:task|async|interrupt) (?!block in )(.+::.+)")
_RUST_TRAIT_METHOD = re.compile(r"<([\w:]+) as [\w:]+>(::.*)")


def _source_paths(label: str) -> tuple[str, ...]:
    """The path under which the source has a task, an async function or a handler, if it is one."""
    function = _SOURCE_FUNCTION.fullmatch(label)
    return spellings_of(function[1]) if function else ()


@lru_cache(maxsize=1 << 16)
def spellings_of(name: str) -> tuple[str, ...]:
    """The name, its label, and without type arguments, parameters, a return type or a trait."""
    plain = generic_of(_CXX_DECORATION.sub("", name))
    found = [name, bare_name(name)]
    if method := _RUST_TRAIT_METHOD.fullmatch(plain):
        found.append(method[1] + method[2])
    elif "(" in plain and (function := _CXX_FUNCTION.search(plain)):
        found += (function[0].strip(), plain[function.start() :])
    elif by_product := _CXX_BY_PRODUCT.match(plain):
        found.append(f"{plain[by_product.end() :]}::{by_product[0].strip()}")
    else:
        found.append(plain)
    if "{" in name or "::__" in name:  # a closure, or a name that a macro has made up
        found += (label_of(name), label_of(name, is_async=True))
    return tuple(dict.fromkeys(found))


# Look up functions that have no symbol because they were inlined.


def inlined_functions(snapshot: Snapshot, is_named: Callable[[str], object]) -> set[int]:
    """Indexes into `SourceMap.functions`."""
    functions = snapshot.source.functions
    return {n for n, function in enumerate(functions) if function.name and is_named(function.name)}


def calls_of(snapshot: Snapshot, functions: set[int]) -> set[int]:
    """The inlined calls of these functions, and all that was inlined into those."""
    return calls_inside(snapshot, rows_with(snapshot.source.calls.function, functions))


def inlined_spans(snapshot: Snapshot, functions: set[int]) -> list[Span]:
    """One span in each host, for all the code that calls of these functions left there."""
    source, calls = snapshot.source, rows_with(snapshot.source.calls.function, functions)
    crates = {source.calls.host[call]: source.function_of(call).crate for call in calls}
    return [
        Span(host, size, Kind.CODE, crates[host], crates[host], "", Evidence.INLINE)
        for host, size in sorted(inlined_bytes(snapshot, calls_inside(snapshot, calls)).items())
    ]
