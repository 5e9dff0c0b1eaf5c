"""A measured build.

Items tile the sections and come from the ELF file alone. Spans tile the items and say who owns
the bytes. A snapshot keeps one list of spans for each mix of optional evidence, so that any two
snapshots can be compared on equal terms.
"""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from sizer.model.calls import Calls
from sizer.model.clues import Clues
from sizer.model.columns import column
from sizer.model.elf import Section
from sizer.model.fields import Fields
from sizer.model.graph import Graph, Root, RootKind
from sizer.model.image import Image, Target
from sizer.model.ledger import Ledger
from sizer.model.loaded import Loaded
from sizer.model.memory import MemoryPlan, Region, Sizing, Statement
from sizer.model.settings import Settings
from sizer.model.source import NO_CALL, SourceMap

FORMAT = 3
MAX_ANCESTORS, ANCESTOR_LENGTH = 200, 10
OUTLINE_BITS = 32  # the low part of Item.shape, which is all that format 1 has

UNATTRIBUTED = "[unattributed]"
PADDING = "[padding]"
SHARED = "[shared]"
STACK_AND_HEAP = "[stack and heap]"
START_UP = "[start-up]"
PACKED_DATA = "[initial values]"
OUTLINED = "[outlined code]"
NO_OWNER = frozenset({UNATTRIBUTED, PADDING, SHARED})

Space = Literal["flash", "ram"]

# The optional evidence behind a list of spans.
Basis = Literal["plain", "dwarf", "archives", "dwarf+archives", "map", "dwarf+map"]


class Kind(StrEnum):
    """What an item, or a part of one, holds."""

    CODE = "code"
    STRING = "string"
    TABLE = "table"
    VARIABLE = "variable"
    BLOB = "blob"
    VTABLE = "vtable"
    JUMP_TABLE = "jump-table"
    LITERAL_POOL = "literal-pool"
    PANIC_LOCATION = "panic-location"
    UNWIND = "unwind"
    PADDING = "padding"


class Evidence(StrEnum):
    """What tells a span's owner."""

    SYMBOL = "symbol"
    DWARF = "dwarf"
    INLINE = "inline"
    MAP = "map"
    ARCHIVE = "archive"
    RELOCATION = "relocation"
    REFERENCE = "reference"
    PATH = "path"
    PADDING = "padding"
    NONE = "none"


class Detail(StrEnum):
    """What a snapshot of an earlier release may lack. Opening it marks that."""

    WHOLE_SHAPES = "whole shapes"  # more of each shape than its outline
    SPELLING = "spelling"  # C++ names as every host spells them
    PLACES = "places"  # armlink's load addresses, and the items of overlays
    SITES = "sites"  # the kind and the place of each reference
    NESTING = "nesting"  # which inlined call holds which
    LINES = "lines"
    FRAMES = "frames"


class Medium(StrEnum):
    """The kind of memory that a section runs in."""

    NONE = "none"  # a placeholder, which only moves the linker's location counter
    FLASH = "flash"
    RAM = "ram"
    OTHER = "other"  # EEPROM or fuses


class Placed(Struct, frozen=True):
    """An allocated section, and what it is charged to. A placeholder is charged to nothing."""

    header: Section
    flash: bool = False
    ram: bool = False
    reserve: bool = False  # a stack or heap that fills the rest of RAM
    digest: int = 0  # as Item.digest, of the whole section
    medium: Medium = Medium.NONE
    bare: bool = False  # it has neither contents nor variables
    sizing: Sizing = Sizing.UNKNOWN  # as far as symbols or another build tell
    fills: bool = False  # it takes whatever RAM or flash is left
    left_out: bool = False  # it belongs to another image of the same ELF file

    @property
    def holds_bytes(self) -> bool:
        """Whether its contents are loaded: into flash, or else into EEPROM or fuses."""
        return self.header.has_contents and self.medium is not Medium.NONE

    def counts_in(self, space: Space) -> bool:
        return self.flash if space == "flash" else self.ram


class Item(Struct, frozen=True, array_like=True, gc=False):
    """A function, a variable, a piece of anonymous data, or the padding between them."""

    section: int  # an index into Snapshot.sections
    address: int
    size: int
    name: str  # demangled and free of hashes; made up for anonymous data
    kind: Kind
    origin: Literal["rust", "symbol", "anonymous"]  # where the name comes from
    shape: int  # a hash of the bytes, with each address replaced by what it points at
    digest: int  # 64-bit hash of the exact bytes, stamps masked; 0 when not asked for
    aliases: tuple[str, ...] = ()
    holder: str = ""  # the symbol that anonymous data or a thunk is named after


class Span(Struct, frozen=True, array_like=True, gc=False):
    """The bytes of one item that one owner answers for."""

    item: int  # an index into Snapshot.items
    size: int
    kind: Kind  # the item's, but for tables and literal pools inside a function
    crate: str
    module: str
    file: str
    evidence: Evidence
    users: tuple[str, ...] = ()  # the crates that reach a [shared] span
    linked_as: str = ""  # the archive or CMake target that holds it, by which a budget may name it


class Commit(Struct, frozen=True):
    id: str
    time: int | None = None  # committer time, in seconds since 1970
    depth: int | None = None  # commits from the root to this one; None in a shallow clone
    subject: str = ""
    ancestry: str = ""  # the shortened hashes of its nearest ancestors, with spaces between

    def descends_from(self, other: "Commit") -> bool | None:
        """None if what was recorded does not tell."""
        if other.id[:ANCESTOR_LENGTH] in self.ancestry:
            return True
        if self.depth is None or other.depth is None:
            return None
        # Merges interleave older commits in the list, so only its nearer half is relied on.
        is_near = self.ancestry and self.depth - other.depth <= MAX_ANCESTORS // 2
        return False if self.depth <= other.depth or is_near else None


class FloatUse(Struct, frozen=True):
    """What the ELF header and build attributes claim."""

    abi: Literal["soft", "single", "double", "hard", "unknown"] = "unknown"
    fpu: Literal["none", "single", "double", "unknown"] = "unknown"
    claim: str = ""  # the words behind `fpu`, such as "rv32imafc"


class Withheld(Struct, frozen=True):
    """Marks a snapshot that was stored without its bytes, and so without shapes and digests."""

    digest: int = 0  # of the whole build. Only format 2 has it: a guess can be tested against it


class Snapshot(Struct, frozen=True, kw_only=True):
    """All that sizer knows about one build."""

    name: str  # the file's name, without folders
    sha256: str  # of the ELF file; "" when digests were not asked for, or are withheld
    target: Target
    image: Image
    entry: int
    toolchain: tuple[str, ...]
    floats: FloatUse
    sections: tuple[Placed, ...]
    items: list[Item]
    graph: Graph
    spans: dict[Basis, list[Span]]  # each in item order
    found_map: str = ""  # the name of the map, if it lay beside the file and was not asked for
    archives: tuple[str, ...] = ()  # the static libraries, found near the file, that own bytes
    source: SourceMap = field(default_factory=SourceMap)
    calls: Calls | None = None  # None if frames were not read, or cannot be
    fields: Fields | None = None  # None if types were not read
    clues: Clues = field(default_factory=Clues)
    settings: Settings = field(default_factory=Settings)
    format: int = FORMAT  # that of the release which measured it
    lacks: frozenset[Detail] = frozenset()  # follows from the format, and is never stored
    naming: int = 1  # rises when the rules that name libraries change
    locals_discarded: bool = False  # the symbol table lacks static functions and variables
    calls_nameless_code: bool = False  # it lacks those of some object
    stamps: tuple[str, ...] = ()  # what Item.digest leaves out, such as "build ID"
    loaded: Loaded | None = None  # for comparing code; kept whenever digests are
    withheld: Withheld | None = None
    regions: tuple[Region, ...] = ()  # from a linker script or a GNU map
    statements: tuple[Statement, ...] = ()  # from the same
    ledger: Ledger = field(default_factory=Ledger)  # follows from the rest, and is never stored
    commit: Commit | None = None
    edited: bool = False  # it was built from a working tree that differed from `commit`
    features: tuple[str, ...] | None = None
    capacity: int | None = None  # recorded by `check`, for `trend`
    image_name: str | None = None  # the budget's name for it, recorded by `check`
    # The budget's accepted growth (space, reason, bytes), recorded by `check`; None if unknown.
    accepted: tuple[tuple[Space, str, int], ...] | None = None
    # What its own budget gave it and asked of it, for telling when a change moves a limit.
    capacities: dict[str, int] = {}
    rules: dict[str, int | str] | None = None  # None if unknown
    overruns: dict[str, int] = {}  # if it does not link: the bytes that each region lacks
    notes: tuple[str, ...] = ()

    def total(self, space: Space) -> int:
        return sum(placed.header.size for placed in self.sections if placed.counts_in(space))

    @property
    def flash(self) -> int:
        return self.total("flash")

    @property
    def ram(self) -> int:
        return self.total("ram")

    @property
    def reserves(self) -> dict[str, int]:
        return {p.header.name: p.header.size for p in self.sections if p.reserve}

    @property
    def plan(self) -> MemoryPlan:
        return MemoryPlan(self.regions, self.statements)

    def why_kept(self, root: Root) -> str:
        """Such as "entry point" or "kept section .init_array"."""
        section = self.sections[self.items[root.item].section].header.name
        return f"{root.kind} {section}" if root.kind is RootKind.KEPT_SECTION else root.kind.value

    def without_dwarf(self) -> "Snapshot":
        return replace(
            self,
            spans={basis: spans for basis, spans in self.spans.items() if "dwarf" not in basis},
            graph=replace(self.graph, inlined=column([NO_CALL]) * len(self.graph.inlined)),
            source=SourceMap(),
            fields=None,
            clues=replace(self.clues, compiled=[], collected=False),
        )

    def respelled(self, symbols: Mapping[str, str], inlined: Mapping[str, str]) -> "Snapshot":
        """With other names for these symbols and these inlined functions."""

        def respelled(item: Item) -> Item:
            holder = symbols.get(item.holder, item.holder)
            name = item.name.removesuffix(item.holder) + holder
            aliases = tuple(symbols.get(alias, alias) for alias in item.aliases)
            return replace(item, name=symbols.get(name, name), aliases=aliases, holder=holder)

        if not (symbols or inlined):
            return self
        functions = [replace(f, name=inlined.get(f.name, f.name)) for f in self.source.functions]
        source = replace(self.source, functions=functions)
        return replace(self, items=list(map(respelled, self.items)), source=source)

    def labelled(self, commit: Commit | None, features: Sequence[str] | None) -> "Snapshot":
        """With what the user says was built. Features may be lists, as Cargo takes them."""
        listed = [features] if isinstance(features, str) else features
        names = self.features
        if listed is not None:
            names = tuple(sorted(set(" ".join(listed).replace(",", " ").split())))
        return replace(self, commit=commit or self.commit, features=names)

    @property
    def is_stripped(self) -> bool:
        return all(item.origin == "anonymous" for item in self.items)

    @property
    def has_rust(self) -> bool:
        return any(item.origin == "rust" for item in self.items)

    @property
    def basis(self) -> Basis:
        """The most evidence that this snapshot has."""
        return shared_basis(self)


def shared_basis(*snapshots: Snapshot) -> Basis:
    """The most evidence that all of these snapshots have."""
    richest_first: tuple[Basis, ...] = ("dwarf+map", "map", "dwarf+archives", "dwarf", "archives")
    return next((b for b in richest_first if all(b in s.spans for s in snapshots)), "plain")
