"""Open a snapshot of format 2 as one of today's.

Its C++ names are spelled by the demangler of the host that measured them, and it lists the mangled
name of each. Without its code, it still has hashes of most items, which are of no use today.
"""

from collections import defaultdict

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from sizer.model.names import bare_name
from sizer.model.snapshot import Snapshot
from sizer.readers.elf.toolchain import tools_in
from sizer.readers.names import demangle_cxx, parse_name


class _InlinedNames(Struct):
    mangled: dict[str, str] = {}


class _SymbolNames(Struct):
    mangled: dict[str, str] = {}
    source: _InlinedNames = field(default_factory=_InlinedNames)


def migrate(snapshot: Snapshot, stored: bytes) -> Snapshot:
    """`stored` is the JSON that the snapshot was decoded from. Raises ValueError if damaged."""
    names = msgspec.json.decode(stored, type=_SymbolNames)
    snapshot = snapshot.respelled(
        {old: demangle_cxx(symbol) for symbol, old in names.mangled.items()},
        {old: bare_name(demangle_cxx(symbol)) for symbol, old in names.source.mangled.items()},
    )
    snapshot = replace(snapshot, toolchain=tools_in(snapshot.toolchain))  # 0.1 kept command lines
    return _with_rom_aliases(snapshot)


def _with_rom_aliases(snapshot: Snapshot) -> Snapshot:
    """sizer 0.1 kept the other names of a routine in ROM only among the linker's labels."""
    calls, loaded = snapshot.calls, snapshot.loaded
    if not (calls and loaded) or calls.escaped is not None:
        return snapshot
    names = defaultdict(list)
    for label in loaded.labels:
        names[label.address & ~1].append(parse_name(label.name).text)
    outside = [replace(each, aliases=tuple(names[each.address])) for each in calls.outside]
    return replace(snapshot, calls=replace(calls, outside=outside))
