"""Read what a SECTIONS block says about each output section, without evaluating it."""

import re
from collections.abc import Container, Iterator

from sizer.model.memory import Statement
from sizer.readers.linkmap.sizing import MOVE, sizing_of

_BRACE = re.compile(r"[{}]")
_NAME = r'[\w.$/-]++|"[^"]*+"'
REGION_NAME = r"[\w.$]++(?:[-/][\w.$]++)*+"
_AFTER = re.compile(
    rf"\s*+(?:>\s*+({REGION_NAME}))?\s*+(?:AT\s*+>\s*+({REGION_NAME}))?"
    r"(?>\s*+:\s*+\w++)*+\s*+(?:=\s*+\w++)?\s*+,?"
)
_COMMAND = re.compile(r"\b(?:ASSERT|PROVIDE\w*+|ENTRY)\s*+\(.*|\bINCLUDE\s++\S++")
_HEADER = re.compile(rf"\s*+({_NAME})([^:]*+):")
_OVERLAID = re.compile(r"(?<![\w.$/-])([\w.$/-]++)\s*+\{")
_TYPE = re.compile(r"\(\s*+(?:NOLOAD|COPY|INFO|DSECT|OVERLAY|READONLY)?\s*+\)")
_ALIGNED = re.compile(r"\s*+(?:(?:ALIGN|BLOCK)\s*+\([^()]*+\)|\.)?\s*+")
_LONGEST_HEADER = 1000


def read_statements(text: str, constants: Container[str]) -> Iterator[Statement]:
    """`text` is what stands between the braces of SECTIONS, without comments."""
    position = 0
    for opened, closed in _bodies(text):
        before, body = text[position:opened], text[opened + 1 : closed]
        after = _AFTER.match(text, closed + 1)
        assert after  # every part of it is optional
        position = after.end()
        last = _COMMAND.sub("", before.rpartition(";")[2][-_LONGEST_HEADER:])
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
