"""A function's instructions in two builds. These records are also the JSON of `diff --code`."""

from typing import Literal

from msgspec import Struct

from sizer.model.results import SCHEMA, Build, Change

Edit = Literal["same", "changed", "added", "removed"]


class Instruction(Struct, frozen=True, kw_only=True):
    offset: int  # into the function
    size: int
    text: str  # with `target` in place of the address
    target: str | None = None  # a name, or an offset such as "+0x1c" inside the function
    at: str | None = None  # its "file:line"


class CodeLine(Struct, frozen=True):
    change: Edit  # a line that differs only in addresses or by relaxation is the same
    base: Instruction | None
    head: Instruction | None


class FunctionDiff(Struct, frozen=True, kw_only=True):
    name: str
    bytes: Change
    lines: tuple[CodeLine, ...]

    @property
    def differs(self) -> bool:
        return any(line.change != "same" for line in self.lines)


class CodeDiff(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    base: Build
    head: Build
    functions: tuple[FunctionDiff, ...]  # those that the name stands for; the most changed first
    notes: tuple[str, ...] = ()
