"""Find the spans that a name in a budget stands for."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property

from sizer.analysis.dimensions import group_of
from sizer.analysis.inlined import inlined_functions, inlined_spans
from sizer.model.groups import GROUPS
from sizer.model.names import bare_name, crate_spelling, holder_of, name_pattern
from sizer.model.snapshot import NO_OWNER, Basis, Item, Kind, Snapshot, Span

Test = Callable[[Span], bool]


def group_named(name: str, own: Iterable[str]) -> str | None:
    """Loosely, because a forbidden "soft_float" that named no group would pass unnoticed."""

    def plain(text: str) -> str:
        return re.sub(r"[\s_-]", "", text).lower()

    return next((group for group in (*own, *GROUPS) if plain(group) == plain(name)), None)


class Names:
    """The names in one build, under one mix of evidence."""

    def __init__(self, snapshot: Snapshot, basis: Basis, groups: Mapping[str, Sequence[str]]):
        self.snapshot = snapshot
        self.spans = [span for span in snapshot.spans[basis] if span.kind != Kind.PADDING]
        self._groups = groups

    @cached_property
    def _spellings(self) -> list[tuple[str, ...]]:
        return [_spellings(item) for item in self.snapshot.items]

    def select(self, kind: str, pattern: str, any_case: bool = False) -> list[Span]:
        """`kind` is "crate", "symbol", "group" or "any"."""
        return list(filter(self._test(kind, pattern, any_case), self.spans))

    def inlined(self, pattern: str, any_case: bool = False) -> list[Span]:
        """The code of functions with such a name that is inside other functions."""
        group = group_named(pattern, self._groups)
        patterns = (pattern, *self._groups.get(group or "", ()))
        tests = [_symbol_matcher(each, any_case) for each in patterns]
        functions = inlined_functions(self.snapshot, lambda name: any(t(name) for t in tests))
        return inlined_spans(self.snapshot, functions)

    def known(self, kind: str) -> set[str]:
        if kind == "crate":
            return {span.crate for span in self.spans} - NO_OWNER
        return {item.name for item in self.snapshot.items if item.origin != "anonymous"}

    def _test(self, kind: str, pattern: str, any_case: bool) -> Test:
        group = group_named(pattern, self._groups) if kind in ("group", "any") else None
        tests = [self._group(group, any_case)] if group else []
        if kind in ("crate", "any"):
            tests.append(_crate(pattern, any_case))
        if kind in ("symbol", "any"):
            tests.append(self._symbol(pattern, any_case))
        if kind == "any" and "::" not in pattern and not pattern.endswith("*"):
            # A crate's function may survive only as the alias of an identical one.
            tests.append(self._symbol(f"{pattern}::*", any_case))
        return _either(tests)

    def _group(self, group: str, any_case: bool) -> Test:
        if group in GROUPS:
            return lambda span: group_of(self.snapshot.items[span.item], span) == group
        patterns = self._groups[group]
        crates = [_crate(pattern, any_case) for pattern in patterns]
        return _either(crates + [self._symbol(pattern, any_case) for pattern in patterns])

    def _symbol(self, pattern: str, any_case: bool) -> Test:
        matches = _symbol_matcher(pattern, any_case)
        wants_text = pattern.startswith('"')
        items = {
            index
            for index, names in enumerate(self._spellings)
            if names[0].startswith('"') == wants_text and any(map(matches, names))
        }
        # Inlined code and anonymous data have no name, but "crate::module::*" covers them.
        in_module = cache(lambda module: "::" in pattern and matches(f"{module}::"))
        return lambda span: span.item in items or in_module(span.module)


def _crate(pattern: str, any_case: bool) -> Test:
    matches = _matcher(crate_spelling(pattern), any_case)
    owns = cache(lambda crate: crate not in NO_OWNER and matches(crate_spelling(crate)))
    return lambda span: owns(span.crate)


def _symbol_matcher(pattern: str, any_case: bool) -> Callable[[str], bool]:
    crate, separator, rest = pattern.partition("::")
    return _matcher(crate_spelling(crate) + "::" + rest if separator else pattern, any_case)


def _either(tests: Sequence[Test]) -> Test:
    return lambda span: any(test(span) for test in tests)


def _matcher(pattern: str, any_case: bool) -> Callable[[str], bool]:
    compiled = re.compile(name_pattern(pattern).pattern, re.IGNORECASE if any_case else 0)
    return lambda name: compiled.match(name) is not None


def _spellings(item: Item) -> tuple[str, ...]:
    """Its names: also without type arguments and parameters, and as a table's holder."""
    names = (item.name, *item.aliases)
    if item.origin == "anonymous" and (holder := holder_of(item.name)):
        names += (holder,)
    return (*names, *map(bare_name, names))
