"""A generic function or template that is compiled once for each of many types."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from sizer.analysis.savings.ownership import RUNTIME
from sizer.analysis.savings.program import Effort, Finding, Program
from sizer.model.names import bare_name, generic_of
from sizer.model.savings import Figure
from sizer.model.snapshot import Kind

_MOST = 5
_LEAST_COPIES = 3


def find(program: Program) -> Iterator[Finding]:
    owners, copies = program.owners, defaultdict(list)
    passed_over = RUNTIME | program.foundations.crates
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

    many = [(name, each) for name, each in generics.items() if len(each) >= _LEAST_COPIES]
    many.sort(key=lambda pair: -sum(program.sizes[index] for index in pair[1]))
    findings = (_finding(program, name, indexes) for name, indexes in many)
    yield from islice(filter(None, findings), _MOST)


def _finding(program: Program, name: str, copies: list[int]) -> Finding | None:
    owners, rows = program.owners, program.rows_into(copies)
    shared = "&dyn Trait" if program.has_rust else "a base class or a function pointer"
    if owners.crates[copies[0]] in owners.own_crates:
        how = f"Move its body into one function that takes {shared} in place of the type"
    elif any(map(program.own_line, rows)):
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
