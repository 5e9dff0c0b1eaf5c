"""Follow INCLUDE through linker scripts, and collect their statements without evaluating any."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from lark import Token, Tree

from sizer.model.errors import SizerError
from sizer.readers.ldscript.statements import REGION_NAME
from sizer.readers.ldscript.syntax import ScriptParser
from sizer.readers.linkmap import read_linker_text

MAX_ASSIGNMENTS = 25_000
MAX_INCLUDES = 1000
MAX_INCLUDE_DEPTH = 20  # GNU ld stops at 10

Node = Tree[Any]

_KEYS = dict.fromkeys(("origin", "org", "o"), "origin") | dict.fromkeys(
    ("length", "len", "l"), "length"
)
_SET_IN_BLOCK = re.compile(r"(?<![\w.$])(PROVIDE\w*+\s*+\(\s*+)?([A-Za-z_][\w.$]*+)\s*+[-+]?=(?!=)")
# An assignment between output sections that needs no address has its value before the link.
_NEEDS_NO_LINK = re.compile(r"(?>(?!\b(?:ADDR|LOADADDR|SIZEOF)\b)[^;.]){1,500}+;")
_PLACED_IN = re.compile(rf"\s*+>\s*+({REGION_NAME})(?:\s++AT\s*+>\s*+({REGION_NAME}))?")


@dataclass(frozen=True)
class Mention:
    """A name, and where a script has it."""

    name: str
    path: Path
    line: int

    @classmethod
    def of(cls, token: Token, path: Path) -> "Mention":
        return cls(token.strip('"'), path, token.line or 0)

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.line}"

    def error(self, problem: str, fix: str) -> SizerError:
        return SizerError(f"{self.place}: {problem}", fix)


@dataclass(frozen=True, eq=False)
class Formula:
    """The expression that gives a symbol, or a region's origin or length, its value."""

    target: Mention
    expression: Node | None  # None for an assignment that needs the addresses of sections
    position: int  # how many assignments the linker has made before it evaluates this one
    written: int  # how many stand before it in the scripts


@dataclass(frozen=True)
class Declaration:
    name: Mention
    attributes: str
    origin: Formula
    length: Formula


@dataclass
class Script:
    """All that the files say, in the order in which the linker reads it."""

    regions: dict[str, Declaration] = field(default_factory=dict)
    aliases: list[tuple[Mention, Mention]] = field(default_factory=list)  # the new name, the old
    assignments: list[Formula | None] = field(default_factory=list)  # None for a PROVIDE
    provided: dict[str, Formula] = field(default_factory=dict)
    placed_in: list[Mention] = field(default_factory=list)  # regions that SECTIONS uses
    missing: list[Mention] = field(default_factory=list)  # included files that were not found
    blocks: list[str] = field(default_factory=list)  # what SECTIONS holds, without comments
    used: set[str] = field(default_factory=set)  # the symbols that expressions take values from


# ld evaluates MEMORY after all assignments, wherever they stand.
_LAST = 1 << 62


def not_found(includes: list[Mention], consequence: str) -> SizerError:
    first = includes[0]
    others = ", ".join(f'"{include.name}"' for include in includes[1:6])
    return first.error(
        f'the included file "{first.name}" was not found, and {consequence}'
        + (f" (also missing: {others})" if others else ""),
        "Add its folder to include_dirs in the budget, or give the GNU ld map instead. "
        "A generated script is in the build folder.",
    )


class Loader:
    def __init__(self, search: Sequence[Path]) -> None:
        self.script = Script()
        self._search = search
        self._open: list[Path] = []
        self._includes = 0
        self._parser = ScriptParser()

    def load(self, text: str, path: Path, start: Literal["script", "regions"] = "script") -> None:
        tree = self._parser.parse(text, path, start)
        self._open.append(path)
        self._note_uses(tree)
        for statement in tree.children:
            self._statement(statement, path, start == "regions")
        self._open.pop()

    def _statement(self, node: Node, path: Path, in_memory: bool) -> None:
        parts: list[Any] = node.children
        match node.data:
            case "memory":
                for entry in parts:
                    self._statement(entry, path, in_memory=True)
            case "region":
                self._region(parts, path)
            case "include":
                self._include(Mention.of(parts[0], path), in_memory)
            case "alias":
                self.script.aliases.append((Mention.of(parts[0], path), Mention.of(parts[1], path)))
            case "assignment" | "hidden" | "provide":
                expression = _spelled_out(*parts)
                self._assign(Mention.of(parts[0], path), expression, node.data == "provide")
            case "block":
                self._block(parts, path)

    def _region(self, parts: list[Any], path: Path) -> None:
        name = Mention.of(parts[0], path)
        values = {
            _KEYS.get(key.lower()): Formula(name, expression, _LAST, len(self.script.assignments))
            for key, expression in (parts[2:4], parts[4:6])
        }
        if values.keys() != {"origin", "length"}:
            raise name.error(
                f'region "{name.name}" has {parts[2]} and {parts[4]}, not ORIGIN and LENGTH',
                "Write it as in FLASH (rx) : ORIGIN = 0x08000000, LENGTH = 512K.",
            )
        if first := self.script.regions.get(name.name):
            raise name.error(
                f'region "{name.name}" is declared again; the first is at {first.name.place}',
                "Remove one, or leave out of memory a file that another one includes.",
            )
        self.script.regions[name.name] = Declaration(
            name, parts[1] or "", values["origin"], values["length"]
        )

    def _assign(self, target: Mention, expression: Node | None, provide: bool) -> None:
        count = len(self.script.assignments)
        if count >= MAX_ASSIGNMENTS:
            raise target.error(
                f"the scripts have more than {MAX_ASSIGNMENTS:,} assignments, the limit",
                "Give only the scripts that have MEMORY and the symbols that it uses.",
            )
        formula = Formula(target, expression, count, count)
        if provide:
            self.script.provided.setdefault(target.name, formula)
        self.script.assignments.append(None if provide else formula)

    def _block(self, pieces: list[Token], path: Path) -> None:
        """Note which symbols and regions a skipped block has, so that none is missed in silence."""
        after_brace, depth = False, 0
        pieces = [piece for piece in pieces if not piece.startswith("#")]
        self.script.blocks.append(" ".join(map(_without_brackets, pieces)))
        for piece in pieces:
            line, counted = piece.line or 0, 0
            if after_brace and (placed := _PLACED_IN.match(piece)):
                self.script.placed_in += [Mention(n, path, line) for n in placed.groups() if n]
            after_brace = piece.type == "CLOSING"
            depth += {"OPENING": 1, "CLOSING": -1}.get(piece.type, 0)
            for match in _SET_IN_BLOCK.finditer(piece) if piece.type == "IN_BRACES" else ():
                line += piece.count("\n", counted, match.start())
                counted = match.start()
                target = Mention(match[2], path, line)
                plain = None if depth else _NEEDS_NO_LINK.match(piece, match.start())
                expression = self._expression(plain[0], target) if plain else None
                self._assign(target, expression, provide=bool(match[1]))

    def _expression(self, assignment: str, target: Mention) -> Node | None:
        """None if it is not one that the grammar knows, which matters only if a region needs it."""
        try:
            tree = self._parser.parse(assignment, target.path, "script")
        except SizerError:
            return None
        for token in tree.scan_values(lambda value: isinstance(value, Token)):
            token.line += target.line - 1
        self._note_uses(tree)
        return _spelled_out(*tree.children[0].children)

    def _note_uses(self, tree: Node) -> None:
        self.script.used.update(str(n.children[0]).strip('"') for n in tree.find_data("symbol"))

    def _include(self, include: Mention, in_memory: bool) -> None:
        self._includes += 1
        if self._includes > MAX_INCLUDES:
            raise include.error(
                f"the scripts have more than {MAX_INCLUDES:,} INCLUDEs", "Include each file once."
            )
        path = self._find(include)
        if path is None:
            if in_memory:
                raise not_found([include], "is part of MEMORY")
            self.script.missing.append(include)
            return
        if any(map(path.samefile, self._open)):
            chain = " → ".join(file.name for file in [*self._open, path])
            raise include.error(f"INCLUDE goes round in a loop: {chain}", "Remove this INCLUDE.")
        if len(self._open) >= MAX_INCLUDE_DEPTH:
            raise include.error(
                f"INCLUDE is nested more than {MAX_INCLUDE_DEPTH} files deep",
                "Include the files from one script.",
            )
        self.load(read_linker_text(path), path, "regions" if in_memory else "script")

    def _find(self, include: Mention) -> Path | None:
        folders = [*(file.parent for file in reversed(self._open)), *self._search]
        found = [folder / include.name.replace("\\", "/") for folder in folders]
        # Path.is_file raises on a name that is too long.
        found = [path for path in found if os.path.isfile(path)]  # noqa: PTH113
        # A wrapper may include a file of its own name from another folder.
        others = [path for path in found if not path.samefile(include.path)]
        return next(iter(others or found), None)


def _without_brackets(piece: Token) -> str:
    """Quoted text may hold what would end a statement."""
    return re.sub(r"[{};]", " ", piece) if piece.type == "QUOTED" else piece


def _spelled_out(target: Token, operator: Token, expression: Node) -> Node:
    """Turn `a += b` into `a + b`."""
    if operator == "=":
        return expression
    return Tree(
        "chain", [Tree("symbol", [target]), operator.update(value=operator[:-1]), expression]
    )
