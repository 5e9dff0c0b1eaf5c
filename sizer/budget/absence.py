"""Find what a budget's name stands for, and tell what is absent from what could not be seen."""

import os
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from pathlib import Path, PurePath

from sizer.analysis.selection import Names, Subject, group_named, spellings_of
from sizer.budget.case import Case
from sizer.measure.layout.text import format_template
from sizer.model.errors import SizerError
from sizer.model.groups import group_of_name
from sizer.model.loaded import Loaded
from sizer.model.names import STANDARD_CRATES, crate_spelling, name_pattern, without_return_type
from sizer.model.sizes import exact
from sizer.model.snapshot import START_UP, UNATTRIBUTED, Evidence, Item, Kind, Snapshot, Span
from sizer.model.text import one_typo_from
from sizer.readers.archives.search import find_archives
from sizer.readers.names import parse_name

_TOOLCHAIN = STANDARD_CRATES | {
    "compiler_builtins",
    "libc",
    "libm",
    "libgcc",
    "libstdc++",
    "libnosys",
}
# How C libraries and linkers decorate a function's name: malloc becomes _malloc_r or __wrap_malloc.
_DECORATION = re.compile(r"^(?:__wrap_|__real_|_+)|_r$")

_TEXT = re.compile(rb"[\t\n\r\x1b\x20-\x7e\x80-\xf4]+")
_ESCAPES = {ord("\n"): r"\n", ord("\r"): r"\r", ord("\t"): r"\t", 0x1B: r"\e"}


def members_of(case: Case, subject: Subject, pattern: str) -> tuple[str, ...]:
    """The entries of the budget's own group of that name, or else the pattern itself."""
    groups = case.budget.groups
    group = group_named(pattern, groups) if subject in (Subject.ANY, Subject.GROUP) else None
    return groups.get(group or "", (pattern,))


def select(
    case: Case, names: Names, subject: Subject, pattern: str, any_case: bool = False
) -> list[Span]:
    """The spans that a pattern names. Strings are matched by their whole text."""
    texts = [each for each in members_of(case, subject, pattern) if each.startswith('"')]
    items = {item for text in texts for item in _items_with_text(names.snapshot, text, any_case)}
    named = names.select(subject, pattern, any_case)
    # A symbol may be given as the linker spells it, or with its return type.
    if not named and (other := without_return_type(parse_name(pattern).text or pattern)) != pattern:
        named = names.select(subject, other, any_case)
    if not named and subject is not Subject.SYMBOL and (stem := _archive_stem(pattern)) != pattern:
        named = names.select(Subject.CRATE, stem, any_case)
    by_text = [span for span in names.spans if span.item in items]
    return [span for span in named if span.item not in items] + by_text


def require_seen(case: Case, names: Names, subject: Subject, pattern: str) -> None:
    """Raise if what matches nothing could still be linked."""
    head = names.snapshot
    for member in members_of(case, subject, pattern):
        if member.startswith('"'):
            continue
        if subject is not Subject.CRATE:
            require_symbols_seen(head, member)
            _require_scope_seen(head, member)
        group = group_named(member, ()) or group_of_name(member)
        # The compiler adds its calls of soft-float routines after all inlining.
        if group != "soft-float":
            require_inlining_seen(head, member)
        # A well-known routine, such as printf, is no library's name.
        is_library = subject is not Subject.SYMBOL and not group and may_be_library(member)
        if is_library and (size := sum(span.size for span in unowned(names))):
            raise unowned_error(case, head, size, f"whether a library {member} is linked")
        if is_library:
            _require_archive_seen(case, head, member)


def _require_archive_seen(case: Case, head: Snapshot, pattern: str) -> None:
    """Raise if the name is an archive's, and nothing shows which code came from that archive.

    DWARF names a library by its source folder, which need not be the name of its archive.
    """
    matches = name_pattern(crate_spelling(_archive_stem(pattern))).match
    if has_c_lto(head):
        # The archive may be gone, and a library is often named after one of its sources.
        files: list[PurePath] = [
            *(PurePath(file.path) for file in head.source.files),
            *_archives(case),
        ]
        cause = "is linked with LTO, which hides the names of archives"
        fix = "Name the library by its folder, as `sizer report` does, or name its functions."
    elif "map" in head.basis:
        return
    else:
        elf = case.budget.outputs.get("elf")
        read = find_archives(elf) if elf and "archives" in head.basis else None
        files = sorted(set(_archives(case)) - {found.path for found in read or ()})
        cause = "has no link map to tell which archives it uses"
        fix = f"Link with -Wl,-Map=FILE, and set map {case.budget.where}."
        if pattern.endswith(".a") and not any(
            matches(_archive_stem(f.path.name)) for f in read or ()
        ):
            files.append(PurePath(pattern))
    for file in files:
        if matches(crate_spelling(_archive_stem(file.name) if file.suffix == ".a" else file.stem)):
            raise SizerError(
                f"{head.name} {cause}, so sizer cannot tell whether {pattern} is linked as "
                f"{file.name}",
                fix,
            )


def _archives(case: Case) -> list[Path]:
    """Those anywhere in the project, and those that its build command names with -l or a path."""
    command = case.budget.build or ""
    named = [f"lib{name}.a" for name in re.findall(r"(?<!\S)-l([\w+-]+)", command)]
    named += re.findall(r"[\w./+-]+\.a(?!\S)", command)
    folder = case.budget.folder
    return [*folder.rglob("*.a"), *(Path(os.path.normpath(folder / name)) for name in named)]


def _archive_stem(name: str) -> str:
    """The library's name for that of its archive: bsp for libbsp.a. Any other name stays."""
    return name.removeprefix("lib").removesuffix(".a") if name.endswith(".a") else name


def require_inlining_seen(head: Snapshot, pattern: str) -> None:
    """Raise if code may be inlined across files, and no DWARF shows where."""
    if sees_inlined(head) or not (head.has_rust or has_c_lto(head)):
        return
    fix = "Set debug = 1 in the Cargo profile." if head.has_rust else "With LTO, build with -g."
    raise SizerError(
        f"{head.name} has no DWARF to show whether {pattern} is inlined into other code",
        f"{fix} It adds nothing to the image.",
    )


def has_c_lto(snapshot: Snapshot) -> bool:
    """By gcc's recorded options, or by code for which the map names no object file."""
    options = (option for each in snapshot.clues.compiled for option in each.options)
    if any(option.startswith("-flto") for option in options):
        return True
    items, by_map = snapshot.items, () if snapshot.has_rust else snapshot.spans.get("map", ())
    return any(
        span.kind is Kind.CODE
        and span.crate in (UNATTRIBUTED, START_UP)
        and not items[span.item].holder
        for span in by_map
    )


def _require_scope_seen(head: Snapshot, pattern: str) -> None:
    """DWARF gives no mangled name, and so no namespace, for a C++ function that is static."""
    scope, _, name = pattern.rpartition("::")
    if scope and any(function.name == name for function in head.source.functions):
        raise SizerError(
            f"{head.name} has an inlined function {name} whose namespace is not known, so sizer "
            f"cannot tell whether {pattern} is linked",
            f'If that is the one, write "symbol:{name}". If not, rename it.',
        )


def may_be_library(pattern: str) -> bool:
    return not re.search(r'::|[("<]', pattern)


def sees_inlined(snapshot: Snapshot) -> bool:
    """Whether the program itself has DWARF. A toolchain's libraries may bring their own."""
    return snapshot.source.whole and any(
        span.evidence in (Evidence.DWARF, Evidence.INLINE) and span.crate not in _TOOLCHAIN
        for span in snapshot.spans.get("dwarf", ())
    )


def unowned(names: Names) -> list[Span]:
    """The spans that may be any C library's."""
    snapshot = names.snapshot
    if "map" in snapshot.basis and not has_c_lto(snapshot):
        return []  # it names every C object, so the rest is Rust's or the linker's own

    def counts(span: Span) -> bool:
        item = snapshot.items[span.item]
        if span.crate == START_UP:  # in Rust, that is the runtime's assembly
            return span.kind is Kind.CODE and not snapshot.has_rust
        if span.crate != UNATTRIBUTED or item.holder:
            return False
        if item.kind is Kind.CODE:
            return True
        # rustc leaves some #[no_mangle] variables out of DWARF.
        is_rusts = snapshot.has_rust and item.kind is Kind.VARIABLE
        return item.origin != "anonymous" and not is_rusts

    return list(filter(counts, names.spans))


def unowned_error(case: Case, snapshot: Snapshot, size: int, question: str) -> SizerError:
    fix = "Build with -g: after link-time optimisation, a map names no libraries."
    if "map" not in snapshot.basis:
        fix = f"Set map {case.budget.where}, or build all of it with -g."
    return SizerError(
        f"the library of {exact(size)} of {snapshot.name} is not known, so sizer cannot tell "
        f"{question}",
        f'{fix} In forbid, "symbol:NAME" names only a function, and "NAME::*" only a Rust crate.',
    )


def require_symbols_seen(head: Snapshot, pattern: str) -> None:
    """Raise if a function or variable of that name could be linked without its symbol."""
    hiding = (Kind.CODE, Kind.TABLE, Kind.VARIABLE)
    if head.locals_discarded and any(
        i.origin == "anonymous" and i.kind in hiding for i in head.items
    ):
        raise SizerError(
            f"{head.name} has no local symbols, so sizer cannot tell whether {pattern} is linked",
            "Link without -x (--discard-all), and check the file before it is stripped.",
        )
    # Only discarding all local symbols takes a Rust function's away.
    if head.calls_nameless_code and not (head.has_rust and "::" in pattern):
        raise SizerError(
            f"{head.name} calls code that has no symbol, so sizer cannot tell "
            f"whether {pattern} is linked",
            "Do not strip objects or libraries with -x. "
            f'If it names a Rust crate, write "{pattern}::*".',
        )


def near_miss(names: Names, pattern: str) -> str | None:
    """A group or a linked name that the pattern was probably meant to match."""
    stem = pattern.rstrip("*").removesuffix("::")
    if re.search(r'[*?"]', stem):
        return None
    inlined = (function.name for function in names.snapshot.source.functions)
    symbols = {s for name in (*names.known(Subject.SYMBOL), *inlined) for s in spellings_of(name)}
    if "::" in pattern and pattern.endswith("*"):
        linked = {name[: len(stem) + extra] for name in symbols for extra in (-1, 0, 1)}
        linked = {start for start in linked if not stem.startswith(start) and stem not in start}
    else:
        linked = symbols | names.known(Subject.CRATE)
    decorated = (
        name for name in sorted(linked) if _DECORATION.sub("", name) == _DECORATION.sub("", stem)
    )
    unqualified = (name for name in sorted(linked) if name.endswith(f"::{stem}"))
    # uart1 is no misspelling of uart2.
    others = {name for name in linked if re.sub(r"\d", "", name) != re.sub(r"\d", "", stem)}
    return (
        one_typo_from(stem, names.known(Subject.GROUP))
        or next(decorated, None)
        or next(unqualified, None)
        or one_typo_from(stem, others)
    )


def _items_with_text(snapshot: Snapshot, pattern: str, any_case: bool = False) -> set[int]:
    """The indexes of the items that hold a string which the quoted pattern matches.

    A name shows only the start of a string, and an array that has a symbol shows none of it, so
    this reads the loaded bytes.
    """
    if snapshot.loaded is None:
        raise SizerError(
            f"{snapshot.name} holds no text of strings, so {pattern} cannot be looked for",
            "Check the ELF file, or save the snapshot with --code.",
        )
    search = _TextSearch(snapshot.items, pattern, any_case)
    for section, members in groupby(enumerate(snapshot.items), lambda entry: entry[1].section):
        placed = snapshot.sections[section]
        if (data := snapshot.loaded.sections[section]) and not placed.left_out:
            indexes = [index for index, _ in members]
            data = _without_code(data, placed.header.address, snapshot.loaded, snapshot, indexes)
            search.scan(data, placed.header.address, indexes)
    return search.found


def _without_code(
    data: bytes, address: int, loaded: Loaded, snapshot: Snapshot, indexes: Sequence[int]
) -> bytes:
    """Zeros in place of instructions, some of which would spell a short word by chance."""
    kept = bytearray(data)
    for item in map(snapshot.items.__getitem__, indexes):
        if item.kind is Kind.CODE:
            kept[item.address - address : item.address - address + item.size] = bytes(item.size)
    for start, end in loaded.data_in_code:
        if address <= start < address + len(data):
            kept[start - address : end - address] = data[start - address : end - address]
    return bytes(kept)


class _TextSearch:
    def __init__(self, items: Sequence[Item], pattern: str, any_case: bool) -> None:
        self.found: set[int] = set()
        self._items, self._is_anchored = items, not pattern.startswith('"*')
        flags = re.IGNORECASE if any_case else 0
        self._matches = re.compile(name_pattern(pattern[1:]).pattern, flags).match

    def scan(self, data: bytes, address: int, indexes: Sequence[int]) -> None:
        """`indexes` are the items of the section that holds `data` at `address`."""
        starts = [self._items[index].address - address for index in indexes]
        for run in _TEXT.finditer(data):
            first, last = bisect_right(starts, run.start()) - 1, bisect_left(starts, run.end())
            cuts = [run.start(), *starts[first + 1 : last], run.end()]
            pieces = [_shown(data[start:end]) for start, end in pairwise(cuts)]
            self.found.update(indexes[first + piece] for piece in self._matching(pieces))
        for index, start in zip(indexes, starts, strict=True):
            item = self._items[index]
            template = item.kind is Kind.STRING and format_template(data, start, start + item.size)
            if template and self._matches(f'{_shown(template[0])}"'):
                self.found.add(index)

    def _matching(self, pieces: Sequence[str]) -> Iterator[int]:
        """The pieces of one run of text at which a matching string starts.

        Rust's strings have no terminator, so each piece may be one. A linker merges a C string
        into the end of a longer one, so the rest of the run may be one too.
        """
        alone = [n for n, piece in enumerate(pieces) if self._matches(f'{piece}"')]
        yield from alone
        if not alone and len(pieces) > 1:
            text = "".join(pieces) + '"'
            offsets = accumulate(map(len, pieces[:-1]), initial=0) if self._is_anchored else [0]
            yield from (n for n, offset in enumerate(offsets) if self._matches(text, offset))


def _shown(text: bytes) -> str:
    return text.decode(errors="replace").translate(_ESCAPES)
