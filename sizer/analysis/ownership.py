"""Which code is the user's to edit, which is a library, and which is the language's runtime."""

import posixpath
import re
from collections import Counter, defaultdict
from functools import cached_property

from sizer.model.groups import is_compiler_runtime
from sizer.model.names import STANDARD_CRATES, crate_spelling
from sizer.model.origin import is_users
from sizer.model.snapshot import NO_OWNER, Evidence, Kind, Snapshot, Span
from sizer.model.source import NO_CALL, SourceFile

RUNTIME = STANDARD_CRATES | {
    "compiler_builtins", "libc", "libm", "libgcc", "libstdc++", "libnosys", "newlib", "picolibc",
    "libc++", "fplib", "iar_runtime",
}  # fmt: skip

_TOOLCHAIN = re.compile(r"(?:^|/)(?:libgcc|newlib|picolibc|libstdc\+\+-v3)/")
_CPP_RUNTIME = re.compile(r"(?:[a-z ]+ for )?(?:std|__cxxabiv1|__gnu_cxx)::[^<]*$|__cxa_|_Unwind_")
_RUST_MAIN = re.compile(r"(\w+)::(?:\w*_)?main(?:_task)?\b")
_MAINS = ("app_main", "setup()", "main")


class Ownership:
    """For each item its crate, and whether the user wrote it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        by_size = sorted(snapshot.spans[snapshot.basis], key=lambda span: span.size)
        uninlined = (span for span in by_size if span.evidence is not Evidence.INLINE)
        owners = _last_of_each(snapshot, [*by_size, *uninlined])
        by_name = snapshot.spans["map" if "map" in snapshot.spans else "plain"]
        hosts = _last_of_each(snapshot, sorted(by_name, key=lambda span: span.size))
        # A Rust function's crate is in its name, whatever was inlined into it.
        self.crates = [
            host.crate if item.origin == "rust" else owner.crate
            for item, host, owner in zip(snapshot.items, hosts, owners, strict=True)
        ]
        self._writers = [span.crate for span in _last_of_each(snapshot, by_size)]  # of most bytes
        self.files = [span.file for span in owners]

    @cached_property
    def bytes_by_crate(self) -> dict[str, Counter[int]]:
        """For each crate, the bytes that it owns of each item."""
        found: dict[str, Counter[int]] = defaultdict(Counter)
        for span in self._snapshot.spans[self._snapshot.basis]:
            if span.kind is not Kind.PADDING:
                found[span.crate][span.item] += span.size
        return found

    def is_runtime(self, item: int) -> bool:
        """Whether it came with the compiler."""
        if self.crates[item] in RUNTIME or self._toolchain_files[self.first_files[item]]:
            return True
        name = self._snapshot.items[item].name
        return is_compiler_runtime(name) or _CPP_RUNTIME.match(name) is not None

    def is_own(self, item: int) -> bool:
        """Whether the user wrote this function or variable."""
        return self._own_items[item]

    def is_own_call(self, call: int) -> bool:
        """Whether the user wrote this call, which was then inlined."""
        return self.own_files[self._snapshot.source.calls.file[call]]

    def is_own_row(self, row: int) -> bool:
        """Whether the user wrote the code or data that makes this reference."""
        graph, source = self._snapshot.graph, self._snapshot.source
        if line := source.line_at(graph.sources[row], graph.sites[row]):
            return self.is_own_file(line.file)
        if graph.inlined[row] != NO_CALL:
            return source.function_of(graph.inlined[row]).crate in self.own_crates
        return self.is_own(graph.sources[row])

    def is_own_file(self, file: SourceFile) -> bool:
        return self._own_by_file[file]

    @cached_property
    def _toolchain_files(self) -> list[bool]:
        files = self._snapshot.source.files
        return [_TOOLCHAIN.search(file.whole) is not None for file in files] or [False]

    @cached_property
    def _own_by_file(self) -> dict[SourceFile, bool]:
        return dict(zip(self._snapshot.source.files, self.own_files, strict=True))

    @cached_property
    def own_files(self) -> list[bool]:
        """For each of SourceMap.files, whether it is the user's and this build compiled it.

        C that was compiled somewhere else than `main` is prebuilt, so no edit or flag changes it.
        """
        source = self._snapshot.source
        file_of_main = 0 if self.main is None else self.first_files[self.main]
        project = _project_of(source.files[file_of_main]) if file_of_main else None

        def is_own(file: SourceFile) -> bool:
            is_built_here = project is not None and f"{file.folder}/".startswith(project)
            return is_users(file) and (is_built_here or file.path.endswith(".rs"))

        return [is_own(file) for file in source.files] or [False]

    @cached_property
    def main(self) -> int | None:
        """The user's first function."""
        items = self._snapshot.items
        named = {item.name: n for n, item in enumerate(items) if item.name in _MAINS}
        in_rust = (
            index
            for index, item in enumerate(items)
            if "main" in item.name and item.kind is Kind.CODE and _RUST_MAIN.match(item.name)
            if self.crates[index] not in RUNTIME
        )
        in_c = next((named[name] for name in _MAINS if name in named), None)
        if (found := max(in_rust, key=lambda index: items[index].size, default=in_c)) is not None:
            return found
        return self._snapshot.graph.roots[0].item if self._snapshot.graph.roots else None

    @cached_property
    def application(self) -> str:
        """The crate of `main`."""
        return "" if self.main is None else self.crates[self.main]

    @cached_property
    def own_crates(self) -> set[str]:
        """Those whose code is mostly in the user's files."""
        source, own = self._snapshot.source, self.own_files
        seen = Counter(zip(self.crates, self.first_files, strict=True))
        crate_of_call = [source.functions[function].crate for function in source.calls.function]
        seen.update(
            (crate_of_call[parent], file)
            for parent, file in zip(source.calls.parent, source.calls.file, strict=True)
            if parent != NO_CALL
        )
        votes: Counter[str] = Counter()
        for (crate, file), count in seen.items():
            if file:
                votes[crate] += count if own[file] else -count
        voted = {crate for crate, balance in votes.items() if balance > 0}
        # A crate whose every function is short and inlined shows only in the folder of its files.
        folders = {
            crate_spelling(file.whole.rpartition("/src/")[0].rpartition("/")[2])
            for file, is_own in zip(source.files, own, strict=False)
            if is_own
        }
        voted |= folders.intersection(crate_of_call) - votes.keys()
        return (voted | {self.application}) - RUNTIME - NO_OWNER

    @cached_property
    def first_files(self) -> list[int]:
        """For each item the file of its first line, or 0."""
        lines = self._snapshot.source.lines
        if not lines.first:
            return [0] * len(self._snapshot.items)
        bounds = zip(lines.first, lines.first[1:], strict=False)
        return [lines.file[first] if first < end else 0 for first, end in bounds]

    @cached_property
    def _own_items(self) -> list[bool]:
        own_files, own_crates = self.own_files, self.own_crates
        # Without debug information for the user's C, all that is not plainly runtime may be it.
        blind = not any(own_files) and not self._snapshot.has_rust
        own = []
        for index, (item, file) in enumerate(
            zip(self._snapshot.items, self.first_files, strict=True)
        ):
            if item.origin == "symbol" and file:
                own.append(own_files[file])
            elif item.origin == "symbol" and blind:
                is_reserved = item.name.startswith(("_", "std::"))
                own.append(not (is_reserved or self.is_runtime(index)))
            else:
                own.append(self.crates[index] in own_crates or self._writers[index] in own_crates)
        return own


def _last_of_each(snapshot: Snapshot, spans: list[Span]) -> list[Span]:
    """For each item, the last of its spans in this list."""
    last = {span.item: span for span in spans}
    return [last[index] for index in range(len(snapshot.items))]


def _project_of(main: SourceFile) -> str:
    """The folder that holds both `main` and the place where it was compiled, with a last slash."""
    shared = posixpath.commonprefix([f"{main.folder}/", main.whole]).rpartition("/")[0]
    return f"{shared if shared.count('/') > 1 else main.folder}/"
