"""The owners that names tell: those of symbols, of object files, and in panic locations."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from sizer.measure.layout.extents import Extent
from sizer.measure.layout.items import ItemTable
from sizer.measure.owners.claims import FILL, NOBODY, Owner, Owners
from sizer.measure.owners.libraries import crate_of_path
from sizer.measure.references.graph import References
from sizer.model.arrays import Flags, Ints, ints
from sizer.model.contents import Contents
from sizer.model.graph import Root, RootKind
from sizer.model.groups import is_compiler_runtime
from sizer.model.snapshot import SHARED, START_UP, UNATTRIBUTED, Evidence, Kind

_BUILTINS = "compiler_builtins"
_MEMORY_FUNCTIONS = frozenset({"memcpy", "memmove", "memset", "memcmp", "bcmp", "strlen"})
_ALLOCATION_HOOK = re.compile(
    r"(?:__rustc::)?__(?:rdl_|rust_(?:alloc_error_handler|no_alloc_shim))"
)
_INSIDE_FUNCTION = re.compile(
    r"(?P<module>\w+(?:::\w+)*?)::(?P<prefix>__cortex_m_rt_)?(?P<host>\w+)"
    r"(?:(?P<closure>::\{+closure\}+)|::[A-Z][A-Z_\d]*|(?(prefix)|(?!)))"
)
_CODEGEN_UNIT = re.compile(r"(\w+)\.[0-9a-f]+-cgu\.\d+")


def owners_by_name(
    contents: Contents,
    items: ItemTable,
    references: References,
    roots: Sequence[Root],
    owners: Owners,
    is_rust: bool,
    toolchain: Sequence[str],
) -> Ints:
    """The owner of each item, by number."""
    only_rust = is_rust and not any(tool.startswith("GCC") for tool in toolchain)
    by_module: dict[str, int] = {}
    fill = owners.number(FILL)

    def number(extent: Extent) -> int:
        module = extent.name.module
        if extent.others or not module:
            return owners.number(_symbol_owner(extent, only_rust))
        if module not in by_module:
            by_module[module] = owners.number(_symbol_owner(extent, only_rust))
        return by_module[module]

    owner = ints(
        [
            fill if kind == Kind.PADDING else number(extent) if extent and extent.name.text else 0
            for extent, kind in zip(items.extent, items.kind, strict=True)
        ]
    )
    _add_object_files(
        contents, items, references, owners, owner, is_rust and _hides_objects(toolchain)
    )
    _add_unmangled_hosts(items, owners, owner)
    start_up = start_up_items(contents, items, references, roots)
    owner[start_up & owners.are(UNATTRIBUTED)[owner]] = owners.number(_crate(START_UP))
    _add_source_paths(contents, items, references, owners, owner)
    return owner


def _crate(name: str, evidence: Evidence = Evidence.SYMBOL) -> Owner:
    return Owner(name, name, "", evidence)


def _symbol_owner(extent: Extent, only_rust: bool) -> Owner:
    name = extent.name
    crates = {other.module.partition("::")[0] for other in (name, *extent.others)} - {""}
    if len(crates) > 1:  # identical functions that the compiler or linker merged
        return Owner(SHARED, SHARED, "", Evidence.SYMBOL, tuple(sorted(crates)))
    if name.module:
        return Owner(name.module.partition("::")[0], name.module, "", Evidence.SYMBOL)
    if _ALLOCATION_HOOK.match(name.text):
        return _crate("alloc")
    if only_rust and _is_builtin(name.text):
        return _crate(_BUILTINS)
    is_libc = name.text.startswith("__aeabi_mem")
    return _crate("libgcc") if is_compiler_runtime(name.text) and not is_libc else NOBODY


def _is_builtin(name: str) -> bool:
    return is_compiler_runtime(name) or name in _MEMORY_FUNCTIONS


def _hides_objects(toolchain: Sequence[str]) -> bool:
    """Whether some objects may pass for part of the one linked before them.

    Vendors strip the STT_FILE symbols from their libraries. GNU ld puts them back; lld does not.
    """
    by_lld = any(tool.startswith("Linker: LLD") for tool in toolchain)
    return by_lld and not all(tool.startswith(("Linker: ", "rustc ")) for tool in toolchain)


def _add_object_files(
    contents: Contents,
    items: ItemTable,
    references: References,
    owners: Owners,
    owner: Ints,
    doubtful: bool,
) -> None:
    """For symbols that are not mangled. rustc names each object after its crate."""
    units = {name: _CODEGEN_UNIT.match(name) for name in contents.elf.local.names}
    crates = {name: unit[1] for name, unit in units.items() if unit}
    # Fat LTO puts every crate but compiler_builtins into the program's own object.
    is_merged = len(set(crates.values()) - {_BUILTINS}) < 2
    unsure = owners.are(UNATTRIBUTED, "libgcc")[owner]
    for item, file in object_files(
        contents, items, references, unsure & ~references.dependent
    ).items():
        extent, crate = items.extent[item], crates.get(file)
        name = extent.name.text if extent else ""
        if doubtful and not (name == "main" or (crate == _BUILTINS and _is_builtin(name))):
            continue
        if crate and (not is_merged or crate == _BUILTINS or name == "main"):
            owner[item] = owners.number(_crate(crate))
        elif "." in file and not crate and not owner[item]:
            owner[item] = owners.number(NOBODY._replace(file=file))


def _add_unmangled_hosts(items: ItemTable, owners: Owners, owner: Ints) -> None:
    """The closures and statics of a #[no_mangle] function still have its whole path."""
    is_open = owners.are(UNATTRIBUTED)[owner] & items.of_kind(Kind.CODE)
    extents = ((item, items.extent[item]) for item in np.flatnonzero(is_open).tolist())
    wanted = {extent.name.text: item for item, extent in extents if extent and extent.name.text}
    modules: dict[int, set[str]] = defaultdict(set)
    for extent in filter(None, items.extent) if wanted else ():
        if inner := _INSIDE_FUNCTION.fullmatch(extent.name.text):
            # A lower-case name before a static is as likely to be a module.
            is_function = inner["closure"] or inner["prefix"] or not inner["host"].islower()
            if is_function and inner["host"] in wanted:
                modules[wanted[inner["host"]]].add(inner["module"])
    for item, (module, *others) in modules.items():
        if not others:
            owner[item] = owners.number(
                Owner(module.partition("::")[0], module, "", Evidence.SYMBOL)
            )


def _add_source_paths(
    contents: Contents, items: ItemTable, references: References, owners: Owners, owner: Ints
) -> None:
    """A panic location names the file, and so the crate, of code that may have no other name."""
    known = {row.crate for row in owners.rows}
    is_location = np.zeros(len(owner), bool)
    is_location[items.ranges.find(items.panic_locations)] = True
    rows = np.flatnonzero(
        (is_location & references.dependent)[references.source]
        & references.dependent[references.target]
    )
    location, path = references.source[rows], references.target[rows]
    by_path = np.zeros(len(owner), np.int64)
    for item in set(path.tolist()):
        start, end = items.ranges.start[item], items.ranges.end[item]
        if crate := crate_of_path(
            contents.data[start : min(end, start + 1024)].decode("latin-1"), known
        ):
            by_path[item] = owners.number(_crate(crate, Evidence.PATH))
    owner[location] = owner[path] = by_path[path]


# Which object file a symbol came from, as far as the symbol table tells.
#
# Local symbols follow the STT_FILE symbol of their object. A global one belongs to the same object
# as the labels inside it, or as the local symbols that it refers to: no other object could.


def object_files(
    contents: Contents, items: ItemTable, references: References, wanted: Flags
) -> dict[int, str]:
    """Map the wanted items to the names of their files, where known."""
    local = contents.elf.local
    file = np.full(len(wanted), -1)
    position = contents.position_in(local.section, local.address)
    item = items.ranges.find(position)
    # A label at a function's end has the next one's address, so those inside come first.
    inside: Ints = np.flatnonzero((item >= 0) & (position > items.ranges.start[item]))
    at_start = np.flatnonzero((item >= 0) & (position == items.ranges.start[item]) & local.starts)
    for rows in (inside, at_start):
        file[item[rows]] = local.file[rows]

    is_local = np.zeros(len(wanted), bool)
    # Merged constants and symbols made local by the linker are reached from other objects too.
    is_local[item[at_start[local.private[at_start]]]] = True
    rows = np.flatnonzero((wanted & (file < 0))[references.source] & is_local[references.target])
    lowest, highest = np.full(len(wanted), len(local.names)), np.full(len(wanted), -1)
    np.minimum.at(lowest, references.source[rows], file[references.target[rows]])
    np.maximum.at(highest, references.source[rows], file[references.target[rows]])
    file = np.where(lowest == highest, highest, file)
    return {n: local.names[file[n]] for n in np.flatnonzero(wanted & (file >= 0)).tolist()}


# Find what plainly starts the program or takes its interrupts, whichever crate it came from.

_SECTIONS = re.compile(
    r"vector|^\.?(?:trap|boot2|header|rom_start|start_block|end_block|init|fini)$|app_?desc|data_desc"
)
# What cortex-m-rt, riscv-rt, xtensa-lx-rt, esp-hal and CMSIS call the parts of their runtimes.
_NAMES = re.compile(
    r"(?:ESP32)?Reset(?:_Handler|Trampoline)?|Default_?(?:Exception|Interrupt)?Handler_?|EspDefaultHandler"
    r"|DefaultPreInit|HardFault(?:_|Trampoline)|ExceptionHandler|handle_interrupts|hal_main"
    r"|_(?:abs_)?start(?:_(?:rust|trap|Trap)\w*)?|(?:_+|default_)(?:pre|post)_init\w*"
    r"|_?(?:default_)?(?:mp_hook|mem_hook|setup_interrupts|abort_hal|start_trap)|_default_abort"
    r"|_dispatch_(?:core_interrupt|exception)|_vector_table\w*|_(?:handle|restore)_priority"
    r"|__(?:RESET_VECTOR|EXCEPTIONS|(?:CORE_|EXTERNAL_)?INTERRUPTS)|(?:save|restore)_context"
    r"|__(?:default_)?(?:naked_)?(?:level_\d_)?(?:interrupt|(?:user_|double_|kernel_)?exception)"
    r"|__(?:zero_bss|init_data)|esp_app_desc"
)


def start_up_items(
    contents: Contents, items: ItemTable, references: References, roots: Sequence[Root]
) -> Flags:
    """The entry point, vector tables, the runtimes' own functions, and the assembly behind them."""
    by_section = np.array([bool(_SECTIONS.search(s.name)) for s in contents.sections], bool)
    found: Flags = by_section[contents.section_at(items.ranges.start)]
    is_assembly = np.zeros(len(found), bool)
    for item, extent in enumerate(items.extent):
        if extent and extent.name.role == "symbol":
            found[item] |= _NAMES.fullmatch(extent.name.text) is not None
            is_assembly[item] = not extent.sized
    for root in roots:
        extent = items.extent[root.item]
        # A script with no ENTRY, or with ENTRY(main), makes any function the entry point.
        is_entry = root.kind is RootKind.ENTRY_POINT and is_assembly[root.item]
        is_reset = root.kind is RootKind.ENTRY_POINT and extent and "reset" in extent.name.text
        found[root.item] |= bool(is_entry or is_reset or root.kind is RootKind.VECTOR_TABLE)

    runs_on = np.flatnonzero([bool(extent and extent.runs_on) for extent in items.extent[:-1]])
    source = np.append(references.source, runs_on)
    target = np.append(references.target, runs_on + 1)
    source, target = source[is_assembly[target]], target[is_assembly[target]]
    while len(reached := target[found[source] & ~found[target]]):
        found[reached] = True
    return found & ~items.of_kind(Kind.PADDING)
