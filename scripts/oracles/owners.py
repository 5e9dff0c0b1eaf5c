"""Who owns each byte of a Rust build, worked out the slow way.

Code belongs to the innermost frame outside the standard library, by llvm-symbolizer. The link
map cuts the rest into input sections; those with no name of their own belong to whoever the
relocations say refers to them.
"""

import lzma
import re
import subprocess
from bisect import bisect_right
from collections import defaultdict
from pathlib import Path

import pyderust

from scripts.oracles.relocations import Program

STANDARD = ("core", "alloc", "std")
SHARED = "[shared]"
_LLD_INPUT = re.compile(r"^ *([0-9a-f]+) +[0-9a-f]+ +([0-9a-f]+) +\d+ {9}\S.*:\((\S+)\)$", re.M)
_NAMELESS = re.compile(r"\.L|OUTLINED_FUNCTION_|anon\.")


def crate_of(symbol: str) -> str | None:
    """The first crate outside the standard library in an impl's header or drop glue's type."""
    try:
        text = pyderust.demangle(re.sub(r"(\.llvm)?\.\d+$", "", symbol))
    except ValueError:
        return None
    crates = re.findall(r"(?<![\w:])(\w+)::", text)
    if text.startswith("<"):
        crates = re.findall(r"(?:^<[&\[( *]*(?:mut |dyn )?| as )(\w+)::", text) or crates
    elif not text.startswith("core::ptr::drop_in_place"):
        crates = crates[:1]
    return next((crate for crate in crates if crate not in STANDARD), crates[0] if crates else None)


def owners_by_address(elf: Path, twin: Program, link_map: Path, symbolizer: str) -> dict[int, str]:
    text = lzma.decompress(link_map.read_bytes()).decode()
    stored = [range(start, start + len(data)) for start, data in twin.stored]
    inputs = [
        (int(address, 16), int(size, 16), name)
        for address, size, name in _LLD_INPUT.findall(text)
        if any(int(address, 16) in section for section in stored) and not name.startswith(".debug")
    ]
    references = twin.references()
    owner: dict[int, str] = {}
    code, nameless = [], []
    for start, size, name in inputs:
        symbol = twin.symbol_at(start)
        if symbol and symbol[0] == start and not _NAMELESS.match(symbol[2]):
            if name.startswith((".text", ".rwtext")):
                code += range(start, start + symbol[1])
            if crate := crate_of(symbol[2]):
                owner.update(dict.fromkeys(range(start, start + symbol[1]), crate))
        elif name.startswith((".rodata", ".data", ".sdata", ".srodata")) or symbol:
            merged = re.search(r"\.(?:cst|str)\d", name)
            cuts = {r.target for r in references if merged and start < r.target < start + size}
            edges = sorted({start, start + size, *cuts})
            nameless += map(range, edges, edges[1:])
    owner.update(_inline_owners(elf, code, symbolizer))
    owner.update(_inherited(sorted(nameless, key=lambda r: r.start), twin, owner))
    return owner


def frames_at(elf: Path, addresses: list[int], symbolizer: str) -> dict[int, list[str]]:
    """The symbols of the functions at each address, innermost first."""
    answers = subprocess.run(
        [symbolizer, f"--obj={elf}", "--inlines", "--no-demangle"],
        input="".join(f"{address:#x}\n" for address in addresses),
        capture_output=True,
        text=True,
        check=True,
    ).stdout.split("\n\n")
    return {a: answer.split("\n")[::2] for a, answer in zip(addresses, answers, strict=False)}


def _inline_owners(elf: Path, addresses: list[int], symbolizer: str) -> dict[int, str]:
    owners = {}
    for address, stack in frames_at(elf, addresses, symbolizer).items():
        frames = [name for name in stack if "drop_in_place" not in name]
        crates = (crate for crate in map(crate_of, frames) if crate and crate not in STANDARD)
        if crate := next(crates, None):
            owners[address] = crate
    return owners


def _inherited(pieces: list[range], twin: Program, owner: dict[int, str]) -> dict[int, str]:
    starts = [piece.start for piece in pieces]

    def piece_at(address: int) -> range | None:
        piece = pieces[bisect_right(starts, address) - 1]
        return piece if address in piece else None

    users: dict[range, set[str | None]] = defaultdict(set)
    onward = []
    for site, target, symbol in twin.references():
        # A relocation's symbol is right even where its addend leads out of the object.
        if (piece := piece_at(symbol or target)) is None:
            continue
        if source := piece_at(site):
            onward.append((source, piece))
        else:
            users[piece].add(owner.get(site))
    while grown := [(a, b) for a, b in onward if not users[a] <= users[b]]:
        for source, piece in grown:
            users[piece] |= users[source]
    return {
        address: SHARED if len(crates) > 1 else str(*crates)
        for piece, crates in users.items()
        if crates and None not in crates
        for address in piece
    }
