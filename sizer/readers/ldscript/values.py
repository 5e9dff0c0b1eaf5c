"""Evaluate the expressions of linker scripts as GNU ld or lld does: unsigned, in 64 bits."""

import operator
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sizer.model.errors import SizerError
from sizer.readers.ldscript.script import (
    USE_MAP,
    Declaration,
    Formula,
    LocatedName,
    Node,
    Script,
    not_found,
)

_LLD = re.compile(r"Linker: (?:\w+ )?LLD(?: (\d{1,4}))?")
_FIRST_ORDERLY_LLD = 18


@dataclass(frozen=True)
class Linker:
    name: str
    decimal_only: bool = False  # a leading 0 does not mean octal
    signed_division: bool = True
    provide_defines: bool = False  # DEFINED sees a PROVIDEd symbol that the script uses
    defined_looks_ahead: bool = False  # DEFINED sees assignments further down
    memory_comes_last: bool = True  # in MEMORY, DEFINED sees every assignment


GNU_LD = Linker("GNU ld")
LLD = Linker(
    "lld", decimal_only=True, signed_division=False, provide_defines=True, memory_comes_last=False
)
EARLY_LLD = Linker(
    "lld", decimal_only=True, signed_division=False, provide_defines=True, defined_looks_ahead=True
)


def linker_of(toolchain: Sequence[str]) -> Linker | None:
    """From an ELF file's comments, which lld signs. None if they were discarded."""
    for line in toolchain:
        if found := _LLD.match(line):
            return EARLY_LLD if found[1] and int(found[1]) < _FIRST_ORDERLY_LLD else LLD
    return GNU_LD if toolchain else None


MAX_DEPTH = 128  # of operators and symbols together; keeps clear of Python's recursion limit

_BITS = 64
_MASK = (1 << _BITS) - 1


def signed(value: int) -> int:
    return value - (1 << _BITS) if value >> (_BITS - 1) else value


def _divide(left: int, right: int) -> int:
    """Division alone is signed in ld, and rounds toward zero."""
    left, right = signed(left), signed(right)
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _align(value: int, boundary: int) -> int:
    return ((value + boundary - 1) & _MASK) // boundary * boundary if boundary else value


_BINARY: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": lambda left, right: left - right * _divide(left, right),
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "&&": lambda left, right: bool(left and right),
    "||": lambda left, right: bool(left or right),
}
_UNARY: dict[str, Callable[[int], int]] = {
    "+": operator.pos,
    "-": operator.neg,
    "~": operator.invert,
    "!": operator.not_,
}
_FUNCTIONS: dict[tuple[str, int], Callable[..., int]] = {
    ("ABSOLUTE", 1): int,
    ("LOG2CEIL", 1): lambda value: max(value - 1, 0).bit_length(),
    ("ALIGN", 2): _align,
    ("MAX", 2): max,
    ("MIN", 2): min,
}
_NUMBERS = (
    (re.compile(r"(?:0x|\$)([0-9a-f]+)([km]?)"), 16),
    (re.compile(r"(0[0-7]*)([km]?)"), 8),
    (re.compile(r"([1-9][0-9]*)([km]?)"), 10),
    (re.compile(r"([0-9a-f]+)[hx]()"), 16),
    (re.compile(r"([0-7]+)o()"), 8),
    (re.compile(r"([01]+)b()"), 2),
    (re.compile(r"([0-9]+)d()"), 10),
)
_LLD_NUMBERS = (
    (re.compile(r"0x([0-9a-f]+)()"), 16),
    (re.compile(r"([0-9a-f]+)h()"), 16),
    (re.compile(r"([0-9]+)([km]?)"), 10),
)
_UNSIGNED = {"/": operator.floordiv, "%": operator.mod}
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20}


class Evaluator:
    """An error counts only when the value that it spoils is asked for."""

    def __init__(
        self,
        script: Script,
        regions: Mapping[str, Declaration],
        symbols: Mapping[str, int],
        linker: Linker,
    ) -> None:
        self._linker = linker
        self._script = script
        self._regions = regions  # by name and by alias
        self._supplied = symbols
        self._assigned: dict[str, list[Formula]] = defaultdict(list)
        for formula in filter(None, script.assignments):
            self._assigned[formula.target.name].append(formula)
        self._results: dict[Formula, int | SizerError] = {}
        self._pending: set[Formula] = set()
        # Taken in order, a long chain of assignments needs no depth.
        for formula in filter(None, script.assignments):
            with suppress(SizerError):
                self._formula(formula, 0)

    def value(self, formula: Formula) -> int:
        return self._formula(formula, 0)

    def constants(self) -> set[str]:
        """The symbols whose values do not depend on where sections lie."""
        formulas = [*self._script.provided.values(), *filter(None, self._script.assignments)]
        unknown = set()
        for formula in formulas:
            try:
                self.value(formula)
            except SizerError:
                unknown.add(formula.target.name)
        return {*self._supplied, *(formula.target.name for formula in formulas)} - unknown

    def _formula(self, formula: Formula, depth: int) -> int:
        target = formula.target
        if formula in self._pending:
            raise target.error(
                f'"{target.name}" is defined in terms of itself',
                "Break the circle, or give the symbol's first value in symbols.",
            )
        if formula.expression is None:
            raise _link_time(target, f'"{target.name}" is set inside SECTIONS, so it')
        if formula not in self._results:
            self._pending.add(formula)
            try:
                self._results[formula] = self._node(formula.expression, formula, depth) & _MASK
            except SizerError as error:
                self._results[formula] = error
            self._pending.remove(formula)
        result = self._results[formula]
        if isinstance(result, SizerError):
            raise result.with_traceback(None)
        return result

    def _node(self, node: Node, within: Formula, depth: int) -> int:
        if depth > MAX_DEPTH:
            raise within.target.error(
                f"expressions and symbols are nested more than {MAX_DEPTH} deep",
                f"Simplify the expression, or {USE_MAP}.",
            )
        depth += 1
        parts: list[Any] = node.children
        if node.data == "chain":
            return self._chain(parts, within, depth)
        if node.data == "choice":
            arm = parts[1] if self._node(parts[0], within, depth) else parts[2]
            return self._node(arm, within, depth)
        word = LocatedName.of(parts[0], within.target.path)
        match node.data:
            case "number":
                return _number(word, self._linker)
            case "symbol":
                return self._symbol(word, within, depth)
            case "unary":
                return _UNARY[word.name](self._node(parts[1], within, depth)) & _MASK
            case "defined":
                return int(self._is_defined(word, within))
            case "call":
                return self._call(word, parts[1:], within, depth)
        region = find_region(word, self._regions, self._script)
        return self._formula(region.origin if node.data == "origin" else region.length, depth)

    def _chain(self, parts: list[Any], within: Formula, depth: int) -> int:
        left = self._node(parts[0], within, depth)
        for token, operand in zip(parts[1::2], parts[2::2], strict=True):
            right = self._node(operand, within, depth)
            left = _apply(LocatedName.of(token, within.target.path), left, right, self._linker)
        return left

    def _call(
        self, function: LocatedName, arguments: list[Node], within: Formula, depth: int
    ) -> int:
        if function.name == "ASSERT":
            return self._node(arguments[0], within, depth)
        apply = _FUNCTIONS.get((function.name, len(arguments)))
        if apply is None:
            raise _link_time(function, f"{function.name}(...)")
        return apply(*[self._node(argument, within, depth) for argument in arguments]) & _MASK

    def _latest(self, name: str, within: Formula) -> Formula | None:
        formulas = self._assigned.get(name, [])
        before = bisect_left(formulas, within.position, key=lambda formula: formula.position)
        return formulas[before - 1] if before else None

    def _is_defined(self, symbol: LocatedName, within: Formula) -> bool:
        name, linker, script = symbol.name, self._linker, self._script
        formulas = self._assigned.get(name, [])[:1]
        if linker.provide_defines and name in script.provided and name in script.used:
            formulas.append(script.provided[name])
        horizon = within.position if linker.memory_comes_last else within.written
        if name in self._supplied or any(
            formula.written < horizon or (linker.defined_looks_ahead and formula is not within)
            for formula in formulas
        ):
            return True
        self._require_all_files(symbol)
        return False

    def _symbol(self, symbol: LocatedName, within: Formula, depth: int) -> int:
        name = symbol.name
        if name in (".", "SIZEOF_HEADERS"):
            raise _link_time(symbol, f'"{name}"')
        if formula := self._latest(name, within):
            return self._formula(formula, depth)
        # Supplied symbols come before the scripts, like --defsym.
        if name in self._supplied:
            return self._supplied[name] & _MASK
        self._require_all_files(symbol)
        later = self._assigned.get(name)
        formula = later[-1] if later else self._script.provided.get(name)
        if formula and formula is not within:
            return self._formula(formula, depth)
        raise symbol.error(
            f'the symbol "{name}" is not defined',
            f'Give its value, as in symbols = {{ {name} = "64K" }}, or add the script that '
            "defines it to memory.",
        )

    def _require_all_files(self, symbol: LocatedName) -> None:
        if self._script.missing:
            raise not_found(self._script.missing, f'may define "{symbol.name}"')


def find_region(
    name: LocatedName, regions: Mapping[str, Declaration], script: Script
) -> Declaration:
    if name.name in regions:
        return regions[name.name]
    if script.missing:
        raise not_found(script.missing, f'may declare the region "{name.name}"')
    raise name.error(
        f'no region is named "{name.name}"',
        "Correct the name, or add the script that declares it to memory.",
    )


def _link_time(where: LocatedName, what: str) -> SizerError:
    return where.error(
        f"{what} has no value until the firmware is linked, and a region depends on it",
        f"Instead of the script, {USE_MAP}.",
    )


def _apply(sign: LocatedName, left: int, right: int, linker: Linker) -> int:
    if sign.name in ("/", "%") and right == 0:
        raise sign.error("division by zero", "Check the divisor and the symbols in it.")
    if sign.name in ("<<", ">>") and right >= _BITS:
        raise sign.error(
            f"a shift by {signed(right):,} bits does not fit a {_BITS}-bit address",
            f"Shift by 0 to {_BITS - 1} bits.",
        )
    if sign.name in _UNSIGNED and not linker.signed_division:
        return int(_UNSIGNED[sign.name](left, right))
    return _BINARY[sign.name](left, right) & _MASK


def _number(literal: LocatedName, linker: Linker) -> int:
    text = literal.name.lower()
    forms = _LLD_NUMBERS if linker.decimal_only else _NUMBERS
    for pattern, base in forms if len(text) <= 2 * _BITS else ():
        if match := pattern.fullmatch(text):
            value = int(match[1], base) * _UNITS[match[2]]
            if value <= _MASK:
                return value
    raise literal.error(
        f'"{literal.name[:40]}" is not a {_BITS}-bit number that {linker.name} can read',
        "Write it like 0x8000, 32768, 32K or 1M."
        + ("" if linker.decimal_only else " A leading 0 means octal."),
    )
