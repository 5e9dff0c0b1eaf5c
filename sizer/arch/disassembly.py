"""Instructions as text. It is for people to read, and no verdict rests on it."""

import re
from collections.abc import Iterator
from importlib import import_module
from typing import NamedTuple

from sizer.arch.record import Architecture
from sizer.model.errors import SizerError

_COMMA = re.compile(r",\s*")


class Disassembled(NamedTuple):
    address: int
    size: int
    text: str


class Disassembler:
    def __init__(self, architecture: Architecture, bits: int) -> None:
        if not architecture.sleigh_language:
            raise SizerError(f"sizer cannot show {architecture.machine} instructions")
        try:
            self._pypcode = import_module("pypcode")
        except ImportError:
            raise SizerError(
                "showing instructions needs a disassembler, which is an optional part of sizer",
                "Install it with: pip install pypcode (with pipx: pipx inject sizer pypcode)",
            ) from None
        self._context = self._pypcode.Context(architecture.sleigh_language.format(bits=bits))

    def instructions(self, code: bytes, address: int) -> Iterator[Disassembled]:
        """What the disassembler does not know, such as a vendor's extension, is shown as bytes."""
        while code:
            try:
                found = self._context.disassemble(code, address, max_instructions=1).instructions
            except (self._pypcode.BadDataError, self._pypcode.UnimplError, IndexError):
                found = []
            if not found or found[0].length > len(code):
                yield Disassembled(address, len(code), f".byte {code.hex(' ')}")
                return
            size, text = found[0].length, f"{found[0].mnem} {_COMMA.sub(', ', found[0].body)}"
            yield Disassembled(address, size, " ".join(text.split()))
            code, address = code[size:], address + size
