"""A generic function or template that is compiled once for each of many types."""

from collections import defaultdict
from collections.abc import Iterator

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

    def further_copies(indexes: list[int]) -> dict[int, int]:
        return program.bytes_of(sorted(indexes, key=program.sizes.__getitem__)[1:])

    many = [(name, each) for name, each in generics.items() if len(each) >= _LEAST_COPIES]
    many.sort(key=lambda pair: -sum(further_copies(pair[1]).values()))
    for name, indexes in many[:_MOST]:
        shared = "&dyn Trait" if program.has_rust else "a base class or a function pointer"
        if owners.is_own(indexes[0]):
            how = f"Move its body into one function that takes {shared} in place of the type"
        else:
            how = f"Call it with one type, such as {shared}, in place of {len(indexes):,}"
        yield Finding(
            rule="generic-copies",
            subject=f"{len(indexes):,} copies of {name}",
            freed=further_copies(indexes),
            figure=Figure.AT_MOST,
            effort=Effort.CODE,
            how=how,
            cost="Indirect calls, which are a little slower",
            rows=program.rows_into(indexes),
        )


def _generic(name: str) -> str:
    return bare_name(name) if name.endswith((")", ") const")) else generic_of(name)
