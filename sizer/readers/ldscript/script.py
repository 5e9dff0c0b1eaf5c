"""Parse linker scripts and collect their statements, without evaluating any."""

import os
import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken

from sizer.model.errors import SizerError
from sizer.model.memory import Statement
from sizer.model.sizes import round_size
from sizer.readers.linkmap import MOVE, read_linker_text, sizing_of

MAX_SCRIPT_TEXT = 2 << 20
MAX_TOKENS = 100_000  # an assignment takes 4 to 7; a run of skipped text is one

USE_MAP = "give the build's GNU ld map as memory"

_GIVE_MAP = "Set memory to the .map file of the link, which lists the same regions."
_OTHER_FORMATS = (
    (r"\A\x7fELF", "is an ELF file, not a linker script", "Give the script that has MEMORY."),
    (r"\0", "is not UTF-8 text", "Give the linker script that has MEMORY, saved as UTF-8."),
    (r"^[ \t]*+define (exported )?(symbol|memory|region)\b", "is an IAR .icf file", _GIVE_MAP),
    (r"[(,][ \t]*+\+(R[OW]|ZI|First)\b", "is a Keil scatter file", _GIVE_MAP),
)
_COMMENT = re.compile(r"/\*(?s:.*?)(?:\*/|\Z)")
_TEMPLATE = re.compile(
    r"^[ \t]*+(#[ \t]*+(?i:if|ifn?def|else|elif|endif|include|define|undef)\b)"
    r"|(\$[{(]\w{1,80}[})]?|@\w{1,80}@|\{\{ ?\w.{0,80}?\}\}|\{%)",
    re.MULTILINE,
)


@cache
def _parser() -> Lark:
    return Lark.open("grammar.lark", __file__, parser="lalr", start=["script", "regions"])


class ScriptParser:
    """Parses the files of one link, which share the limits."""

    def __init__(self) -> None:
        self._characters = 0
        self._tokens = 0

    def parse(self, text: str, path: Path, start: Literal["script", "regions"]) -> Tree[Any]:
        """`start` is "regions" for a file that is included inside a MEMORY block."""
        self._characters += len(text)
        if self._characters > MAX_SCRIPT_TEXT:
            raise _too_much(path, round_size(MAX_SCRIPT_TEXT))
        parser = _parser().parse_interactive(text, start)
        token = None
        try:
            for token in parser.iter_parse():  # noqa: B007
                self._tokens += 1
                if self._tokens > MAX_TOKENS:
                    raise _too_much(path, f"{MAX_TOKENS:,} tokens")
            tree: Tree[Any] = parser.feed_eof(token)  # type: ignore[no-untyped-call]
        except UnexpectedInput as error:
            code = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
            raise (
                _other_format(code, path) or _template(code, path) or _syntax(error, text, path)
            ) from None
        return tree


def _too_much(path: Path, limit: str) -> SizerError:
    return SizerError(
        f"{path} takes the linker scripts past {limit}, the limit",
        "Give only the scripts that have MEMORY and the symbols that it uses.",
    )


def _other_format(code: str, path: Path) -> SizerError | None:
    for pattern, problem, fix in _OTHER_FORMATS:
        if re.search(pattern, code, re.MULTILINE):
            return SizerError(f"{path} {problem}", fix)
    return None


def _template(code: str, path: Path) -> SizerError | None:
    match = _TEMPLATE.search(code)
    if not match:
        return None
    marker = match[1] or match[2]
    line = code.count("\n", 0, match.start()) + 1
    if not match[1]:
        source = "the script that the build writes from it"
    elif marker.isupper():
        source = (
            "the script that esp-hal writes to Cargo's OUT_DIR (target/*/*/build/esp-hal-*/out)"
        )
    else:
        source = "the script that the C preprocessor writes to the build folder"
    return SizerError(
        f'{path}, line {line}: "{marker}" makes this a template, not a finished linker script',
        f"Set memory to {source}, or to the build's GNU ld map.",
    )


def _syntax(error: UnexpectedInput, text: str, path: Path) -> SizerError:
    place = f"{path}, line {error.line}"
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        return SizerError(
            f"{place}: the file ends in the middle of a statement",
            "Look for a missing }, ) or ; and check that the file is complete.",
        )
    start = error.pos_in_stream or 0
    rest = text[start : start + 40].partition("\n")[0].rstrip()
    if rest.startswith("/*"):
        return SizerError(f"{place}: this comment is never closed", "End it with */.")
    if rest.startswith("//"):
        return SizerError(f"{place}: linker scripts have no // comments", "Write /* ... */.")
    return SizerError(
        f"{place}: {rest!r} is not valid here in a linker script",
        f"Correct this line or the one before it, or {USE_MAP}.",
    )


# Read what a SECTIONS block says about each output section, without evaluating it.

_BRACE = re.compile(r"[{}]")
_NAME = r'[\w.$/-]++|"[^"]*+"'
REGION_NAME = r"[\w.$]++(?>[-/][\w.$]++)*+"
_AFTER = re.compile(
    rf"\s*+(?:>\s*+({REGION_NAME}))?\s*+(?:AT\s*+>\s*+({REGION_NAME}))?"
    r"(?>\s*+:\s*+\w++)*+\s*+(?:=\s*+\w++)?\s*+,?"
)
_COMMAND = re.compile(r"\b(?:ASSERT|PROVIDE\w*+|ENTRY)\s*+\(.*|\bINCLUDE\s++\S++")
_HEADER = re.compile(rf"\s*+({_NAME})([^:]*+):")
_OVERLAID = re.compile(r"(?<![\w.$/-])([\w.$/-]++)\s*+\{")
_TYPE = re.compile(r"\(\s*+(?:NOLOAD|COPY|INFO|DSECT|OVERLAY|READONLY)?\s*+\)")
_ALIGNED = re.compile(r"\s*+(?:(?:ALIGN|BLOCK)\s*+\([^()]*+\)|\.)?\s*+")
_MAX_HEADER = 1000


def read_statements(text: str, constants: Container[str]) -> Iterator[Statement]:
    """`text` is what stands between the braces of SECTIONS, without comments."""
    position = 0
    for opened, closed in _bodies(text):
        before, body = text[position:opened], text[opened + 1 : closed]
        after = _AFTER.match(text, closed + 1)
        assert after  # every part of it is optional
        position = after.end()
        last = _COMMAND.sub("", before.rpartition(";")[2][-_MAX_HEADER:])
        header = _HEADER.match(last)
        if not header:
            continue
        moves = [value for _, value in MOVE.findall(before)]
        address = _TYPE.sub("", header[2])
        pinned: bool | None = not _ALIGNED.fullmatch(address)
        if not pinned and not all(map(_ALIGNED.fullmatch, moves)):
            pinned = None  # lld follows a move between sections, and GNU ld only without a region
        if pinned and re.search(r"SIZEOF|(?<![\w.$])\.(?![\w.$])", address):
            pinned = None  # it may follow another section
        region, load_region = after[1] or "", after[2] or ""
        if header[1] == "OVERLAY":
            for name in _OVERLAID.findall(body):
                yield Statement(name, region, load_region)
        else:
            sizing = sizing_of(body, constants)
            yield Statement(header[1].strip('"'), region, load_region, pinned, sizing)


def _bodies(text: str) -> Iterator[tuple[int, int]]:
    """Where each outermost pair of braces opens and closes."""
    depth = opened = 0
    for brace in _BRACE.finditer(text):
        if brace[0] == "{":
            opened = opened if depth else brace.start()
            depth += 1
        elif depth:
            depth -= 1
            if not depth:
                yield opened, brace.start()


# Follow INCLUDE through linker scripts, and collect their statements without evaluating any.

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
class LocatedName:
    """A name, and where a script has it."""

    name: str
    path: Path
    line: int

    @classmethod
    def of(cls, token: Token, path: Path) -> "LocatedName":
        return cls(token.strip('"'), path, token.line or 0)

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.line}"

    def error(self, problem: str, fix: str) -> SizerError:
        return SizerError(f"{self.place}: {problem}", fix)


@dataclass(frozen=True, eq=False)
class Formula:
    """The expression that gives a symbol, or a region's origin or length, its value."""

    target: LocatedName
    expression: Node | None  # None for an assignment that needs the addresses of sections
    position: int  # how many assignments the linker has made before it evaluates this one
    written: int  # how many stand before it in the scripts


@dataclass(frozen=True)
class Declaration:
    name: LocatedName
    attributes: str
    origin: Formula
    length: Formula


@dataclass
class Script:
    """All that the files say, in the order in which the linker reads it."""

    regions: dict[str, Declaration] = field(default_factory=dict)
    aliases: list[tuple[LocatedName, LocatedName]] = field(
        default_factory=list
    )  # the new name, the old
    assignments: list[Formula | None] = field(default_factory=list)  # None for a PROVIDE
    provided: dict[str, Formula] = field(default_factory=dict)
    placed_in: list[LocatedName] = field(default_factory=list)  # regions that SECTIONS uses
    missing: list[LocatedName] = field(default_factory=list)  # included files that were not found
    blocks: list[str] = field(default_factory=list)  # what SECTIONS holds, without comments
    used: set[str] = field(default_factory=set)  # the symbols that expressions take values from


# ld evaluates MEMORY after all assignments, wherever they stand.
_LAST = 1 << 62


def not_found(includes: list[LocatedName], consequence: str) -> SizerError:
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
                self._include(LocatedName.of(parts[0], path), in_memory)
            case "alias":
                self.script.aliases.append(
                    (LocatedName.of(parts[0], path), LocatedName.of(parts[1], path))
                )
            case "assignment" | "hidden" | "provide":
                expression = _spelled_out(*parts)
                self._assign(LocatedName.of(parts[0], path), expression, node.data == "provide")
            case "block":
                self._block(parts, path)

    def _region(self, parts: list[Any], path: Path) -> None:
        name = LocatedName.of(parts[0], path)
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

    def _assign(self, target: LocatedName, expression: Node | None, provide: bool) -> None:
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
                self.script.placed_in += [LocatedName(n, path, line) for n in placed.groups() if n]
            after_brace = piece.type == "CLOSING"
            depth += {"OPENING": 1, "CLOSING": -1}.get(piece.type, 0)
            for match in _SET_IN_BLOCK.finditer(piece) if piece.type == "IN_BRACES" else ():
                line += piece.count("\n", counted, match.start())
                counted = match.start()
                target = LocatedName(match[2], path, line)
                plain = None if depth else _NEEDS_NO_LINK.match(piece, match.start())
                expression = self._expression(plain[0], target) if plain else None
                self._assign(target, expression, provide=bool(match[1]))

    def _expression(self, assignment: str, target: LocatedName) -> Node | None:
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

    def _include(self, include: LocatedName, in_memory: bool) -> None:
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

    def _find(self, include: LocatedName) -> Path | None:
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
