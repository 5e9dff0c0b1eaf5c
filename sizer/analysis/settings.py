"""What differs in how two builds were made, and which rows of the account that explains."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from posixpath import basename

from msgspec.structs import replace

from sizer.model.account import AccountRow, Reason, Share
from sizer.model.arrays import summed
from sizer.model.clues import Compiled
from sizer.model.names import crate_spelling
from sizer.model.origin import is_users
from sizer.model.settings import (
    OFF,
    ON,
    WITHHELD,
    CrateStep,
    Request,
    Setting,
    SettingChange,
    SettingGroup,
    SettingKind,
    split_option,
    withheld,
)
from sizer.model.snapshot import NO_OWNER, Evidence, Kind, Snapshot
from sizer.model.source import SourceFile
from sizer.model.text import listed

# These change only the compiler's messages, its side files or the paths that it records.
BOOKKEEPING_OPTION = re.compile(
    r"-f(?:no-)?(?:\w+-prefix-map|diagnostics|message-length|random-seed|stack-usage|callgraph"
    r"|dump-|max-errors|ltrans|resolution)"
)
_TOOLS = {
    "rustc": re.compile(r"^rustc version (\S+-nightly \(.*?\)|\S+)"),
    "gcc": re.compile(r"^GCC: \(.*\) (\d\S*)"),
    "clang": re.compile(r"clang version (\d\S*)"),
}
_REGISTRY_CRATE = re.compile(r"(?:/registry/src/[^/]+/|^/*)([\w-]+?)-(\d+\.\d+\.\d+[^/]*)/.*\.rs$")
_KCONFIG_GROUPS = (SettingGroup.KCONFIG_FILE, SettingGroup.KCONFIG_SYMBOLS)
_GROUP_WORDS = {
    SettingGroup.CRATES: "Cargo's features",
    SettingGroup.PROFILE: "Cargo's profile",
    SettingGroup.RUSTFLAGS: "rustflags",
    SettingGroup.VARIABLES: "Cargo's variables",
    SettingGroup.KCONFIG_FILE: "Kconfig",
    SettingGroup.KCONFIG_SYMBOLS: "Kconfig",
    SettingGroup.COMPONENTS: "submodules and components",
}
_KIND_ORDER: tuple[SettingKind, ...] = ("feature", "kconfig", "option", "toolchain", "dependency")
_MIN_ROWS_TO_MERGE = 4

Group = Mapping[str, Setting]


class SettingsDiff:
    """The settings of one pair of builds."""

    def __init__(self, base: Snapshot, head: Snapshot) -> None:
        self._base, self._head = base, head
        old, new = base.settings.groups, head.settings.groups
        self._shared = [group for group in SettingGroup if group in old and group in new]
        if all(group in self._shared for group in _KCONFIG_GROUPS):
            self._shared.remove(SettingGroup.KCONFIG_SYMBOLS)  # the file has the same, with types
        self._files_of_option: dict[str, set[str]] = defaultdict(set)
        self.changes = _switched_first(self._all_changes())

    @property
    def notes(self) -> tuple[str, ...]:
        notes = []
        compares_kconfig = any(group in self._shared for group in _KCONFIG_GROUPS)
        for side, one, other in ("base", self._base, self._head), ("head", self._head, self._base):
            alone = [
                _GROUP_WORDS[group]
                for group, settings in one.settings.groups.items()
                if settings and group not in other.settings.groups
                if not (compares_kconfig and group in _KCONFIG_GROUPS)
            ]
            if one.settings.commands and other.settings.commands is None:
                alone.append("compile commands")
            if alone:
                what = listed(alone, None)
                notes.append(f"Only {side} tells these settings, so they are not compared: {what}.")
        return tuple(notes)

    def _all_changes(self) -> list[SettingChange]:
        base, head, found = self._base, self._head, []
        for group in self._shared:
            old, new = base.settings.groups[group], head.settings.groups[group]
            if group is SettingGroup.CRATES:
                found += _crate_changes(old, new)
            elif group is SettingGroup.PROFILE:
                found += _profile_changes(old, new)
            elif group in _KCONFIG_GROUPS:
                found += _kconfig_changes(old, new)
            else:
                found += _changes(old, new)
        if SettingGroup.CRATES not in self._shared:
            found += _version_changes("dependency", _crates_in_paths(base), _crates_in_paths(head))
        for change in _version_changes("toolchain", _tools(base), _tools(head)):
            found.append(replace(change, at=head.settings.lines.get(change.name)))
        return [*found, *self._option_changes()]

    def _option_changes(self) -> Iterator[SettingChange]:
        """Of the C and C++ files that both builds have. Each gives what most of its files did."""
        base, head = self._base, self._head
        before, after = base.clues.compiled, head.clues.compiled
        if base.settings.commands is not None and head.settings.commands is not None:
            before, after = base.settings.commands, head.settings.commands
        old, new = _options_by_file(before), _options_by_file(after)
        # A snapshot from sizer 0.1 lacks the machine's options.
        has_machine = all(
            any(o[1] == "m" for c in side for o in c.options) for side in (before, after)
        )
        values: dict[str, Counter[tuple[str | None, str | None]]] = defaultdict(Counter)
        for file in sorted(old.keys() & new.keys()):
            # Files of one name may come and go, so one that is compiled alike is enough.
            if any(options in new[file] for options in old[file]):
                continue
            was, now = old[file][0], new[file][0]
            for name in was.keys() | now.keys():
                if _differ(was.get(name), now.get(name)) and (has_machine or name[1] != "m"):
                    values[name][was.get(name), now.get(name)] += 1
                    self._files_of_option[name].add(file)
        for name, counts in values.items():
            (was_value, value), _ = counts.most_common(1)[0]
            at = _line_of_option(head, name, value) or _line_of_option(base, name, was_value)
            yield SettingChange("option", name, _shown(was_value), _shown(value), at=at)

    def tied(self, rows: Iterable[AccountRow]) -> list[AccountRow]:
        """The rows with their `settings`. Many that only the same settings explain become one."""
        if not self.changes:
            return list(rows)
        found: list[AccountRow] = []
        alike: dict[object, list[AccountRow]] = defaultdict(list)
        for row in rows:
            if row.reason is Reason.PADDING:
                found.append(row)
                continue
            row = replace(row, settings=self._bearing_on(row))
            if row.settings and not self._may_be_edited(row):
                alike[row.reason, row.kept_by is None, self._switched(row.settings)].append(row)
            else:
                found.append(row)
        for same in alike.values():
            found += (
                [self._merged(same)]
                if len(same) >= _MIN_ROWS_TO_MERGE
                else map(self._at_its_setting, same)
            )
        return found

    def _bearing_on(self, row: AccountRow) -> tuple[str, ...]:
        """Settings of the crates that own most of the row, or else those that reach any code."""
        affected = [share for share in _owners(row) if share.name in self._by_crate]
        if 2 * sum(abs(share.bytes) for share in affected) > abs(row.bytes):
            found = [each for share in affected for each in self._by_crate[share.name]]
        else:
            found = [each for each in self._switches if self._bears_widely(each, row)]
        switched = (name for each in found for name in each.follows or (each.name,))
        return tuple(dict.fromkeys((*sorted(switched), *(each.name for each in found))))

    def _bears_widely(self, change: SettingChange, row: AccountRow) -> bool:
        if self._has_same_sources:
            return True
        if change.kind == "kconfig" and _has_words(row.name, change.name):
            return True
        if change.kind == "kconfig" and self._starts_in_a_library(row):
            return True
        if change.kind in ("feature", "dependency") or self._is_edited(row):
            return False
        if row.reason is not Reason.CHANGED:
            return False
        file = _file_of(row.at)
        if change.kind == "kconfig":
            # The user's own function may have changed for an edit in it, or in a header.
            return bool(self._head.source.files) and not is_users(SourceFile(file, ""))
        files = self._files_of_option.get(change.name)
        return not files or basename(file) in files or basename(file) not in self._compiled_names

    def _may_be_edited(self, row: AccountRow) -> bool:
        """Whether a line of the row may be the user's own doing, which must stay in sight."""
        if self._has_same_sources or self._starts_in_a_library(row):
            return False
        if self._base.settings.sources and self._head.settings.sources:
            return self._is_edited(row)
        return row.reason is not Reason.CHANGED and any(
            is_users(SourceFile(file, "")) for file in _files_of(row)
        )

    def _starts_in_a_library(self, row: AccountRow) -> bool:
        """Whether a library's function changed or made the main reference.

        The row's line then merely leads there.
        """
        if row.reason is Reason.CHANGED:
            return row.name in self._library_code
        return bool(row.through) and row.through[0].source in self._library_code

    @cached_property
    def _library_code(self) -> set[str]:
        """The functions of the libraries in which no function is the user's own."""
        names: dict[str, set[str]] = defaultdict(set)
        own = set(NO_OWNER)
        for side in (self._base, self._head):
            for span in side.spans[side.basis]:
                if span.kind is Kind.CODE and span.evidence is not Evidence.INLINE:
                    names[span.crate].add(side.items[span.item].name)
                    line = side.source.line_at(span.item, 0)
                    if not side.source.files or (line and is_users(line.file)):
                        own.add(span.crate)
            for function in side.source.functions:
                names[function.crate].add(function.name)
        mine = {name for crate in own for name in names[crate]}
        return {name for each in names.values() for name in each} - mine

    def _is_edited(self, row: AccountRow) -> bool:
        """DWARF's paths and git's may start in different folders."""
        files = [f"/{file}" for file in _files_of(row)]
        return any(
            file.endswith(edited) or edited.endswith(file)
            for file in files
            for edited in self._edited_files
        )

    @cached_property
    def _has_same_sources(self) -> bool:
        old, new = self._base.settings.sources, self._head.settings.sources
        return bool(old and new and old.digest and old.digest == new.digest)

    @cached_property
    def _edited_files(self) -> set[str]:
        """A file that only one build has code from counts too."""
        old, new = self._base.settings.sources, self._head.settings.sources
        if not (old and new):
            return set()
        same = {path for path, blob in old.files.items() if blob and new.files.get(path) == blob}
        return {f"/{path}" for path in (old.files.keys() | new.files.keys()) - same}

    @cached_property
    def _compiled_names(self) -> set[str]:
        compiled = (*self._head.clues.compiled, *(self._head.settings.commands or ()))
        return {basename(path) for each in compiled for path in each.files}

    @cached_property
    def _switches(self) -> list[SettingChange]:
        return [change for change in self.changes if not change.follows]

    @cached_property
    def _by_crate(self) -> dict[str, list[SettingChange]]:
        found = defaultdict(list)
        for change in self.changes:
            if change.kind == "feature":
                found[crate_spelling(change.name.partition("/")[0])].append(change)
            elif change.kind == "dependency":
                for name in {basename(change.name), crate_spelling(basename(change.name))}:
                    found[name].append(change)
        return found

    def _switched(self, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(sorted(each.name for each in self._switches if each.name in names))

    def _line_of(self, names: Sequence[str]) -> str | None:
        lines = {each.at for each in self._switches if each.name in names}
        return lines.pop() if len(lines) == 1 else None

    def _at_its_setting(self, row: AccountRow) -> AccountRow:
        """With the line that changed in place of its own, unless that is what a feature gates."""
        is_known = self._base.settings.sources and self._head.settings.sources
        if not is_known or any(self._kinds[name] == "feature" for name in row.settings):
            return row
        return replace(row, at=self._line_of(row.settings) or row.at)

    @cached_property
    def _kinds(self) -> dict[str, SettingKind]:
        return {change.name: change.kind for change in self.changes}

    def _merged(self, rows: list[AccountRow]) -> AccountRow:
        rows = sorted(rows, key=lambda row: (-abs(row.bytes), row.name))
        # An option adds references everywhere, and none of them is the one to cut.
        has_references = self._kinds[rows[0].settings[0]] in ("feature", "dependency")
        crates = summed((share.name, share.bytes) for row in rows for share in _owners(row))
        return replace(
            rows[0],
            bytes=sum(row.bytes for row in rows),
            through=tuple(through for row in rows if has_references for through in row.through[:1]),
            at=self._line_of(rows[0].settings),
            count=sum(row.count or 1 for row in rows),
            parts=_largest_first(part for row in rows for part in row.parts),
            crates=_largest_first(Share(name, size) for name, size in crates.items()),
            settings=tuple(dict.fromkeys(name for row in rows for name in row.settings)),
        )


def _owners(row: AccountRow) -> Sequence[Share]:
    return row.crates or [Share(part.crate, part.bytes) for part in row.parts if part.crate]


def _largest_first(shares: Iterable[Share]) -> tuple[Share, ...]:
    return tuple(sorted(shares, key=lambda share: (-abs(share.bytes), share.name)))


def _file_of(at: str | None) -> str:
    return (at or "").rpartition(":")[0]


def _files_of(row: AccountRow) -> list[str]:
    return [_file_of(at) for at in (row.at, *(each.at for each in row.through)) if at]


# Compare settings by name.


def _differ(old: str | None, new: str | None) -> bool:
    if old and new and (old.startswith(WITHHELD) or new.startswith(WITHHELD)):
        return withheld(old) != withheld(new)
    return old != new


def _shown(value: str | None) -> str | None:
    return WITHHELD if value and value.startswith(WITHHELD) else value


def _changes(old: Group, new: Group) -> list[SettingChange]:
    found = []
    for name in sorted(old.keys() | new.keys()):
        kind = (old.get(name) or new[name]).kind
        absent = Setting(kind, OFF if kind == "feature" else None)
        was, now = old.get(name, absent), new.get(name, absent)
        if _differ(was.value, now.value):
            requests = _changed_requests(was, now) or now.requests or was.requests
            by = tuple(dict.fromkeys(request.by for request in requests if request.by))
            at = next((request.at for request in requests if request.at), None)
            found.append(SettingChange(kind, name, _shown(was.value), _shown(now.value), by, at))
    return found


def _changed_requests(was: Setting, now: Setting) -> list[Request]:
    """Those that only one side has, head's first. Lines move, so they do not count."""
    old, new = ({(each.by, each.wanted) for each in side.requests} for side in (was, now))
    return [each for each in (*now.requests, *was.requests) if (each.by, each.wanted) in old ^ new]


def _crate_changes(old: Group, new: Group) -> list[SettingChange]:
    """A crate that comes or goes stands for its features."""
    whole = _changes(old, new)
    names = {change.name for change in whole}

    def is_listed(name: str) -> bool:
        crate, is_feature, _ = name.partition("/")
        return not is_feature or (crate in old and crate in new)

    def cause_of(request: Request) -> str | None:
        """A line of the project is somebody's doing, unless it is in a feature that changed."""
        crate, is_feature, _ = request.by.partition("/")
        if is_feature and request.by in names:
            return request.by
        return crate if crate in names and not request.at else None

    causes = {}
    for change in whole:
        was, now = (side.get(change.name, Setting(change.kind, None)) for side in (old, new))
        found = [cause_of(each) for each in _changed_requests(was, now) if each.by]
        if not is_listed(change.name):
            causes[change.name] = [change.name.partition("/")[0]]
        elif all(found):
            causes[change.name] = list(filter(None, found))
    return [
        replace(change, follows=tuple(_first_causes(change.name, causes)))
        for change in whole
        if is_listed(change.name)
    ]


def _first_causes(name: str, causes: Mapping[str, Sequence[str]]) -> list[str]:
    reached = [name]
    for each in reached:
        reached += (cause for cause in causes.get(each, ()) if cause not in reached)
    return sorted(each for each in reached[1:] if not causes.get(each))


def _kconfig_changes(old: Group, new: Group) -> list[SettingChange]:
    """An option was switched if its line in the project's files changed, and the rest followed.

    Without such lines, only the names tell: CONFIG_LOG_BUFFER_SIZE comes with CONFIG_LOG.
    """
    changes, unset = _changes(old, new), Setting("kconfig", None)
    switched = [
        change.name
        for change in changes
        if _changed_requests(old.get(change.name, unset), new.get(change.name, unset))
    ]
    toggled = [change.name for change in changes if None in (change.base, change.head)]
    causes = {}
    for name in (change.name for change in changes if change.name not in switched):
        parents = [each for each in switched or toggled if each != name and _has_words(name, each)]
        causes[name] = parents or switched
    return [replace(each, follows=tuple(_first_causes(each.name, causes))) for each in changes]


def _has_words(name: str, option: str) -> bool:
    """Whether the name has the words of a Kconfig option, as z_log_init has those of CONFIG_LOG."""
    return option.removeprefix("CONFIG").lower() + "_" in f"_{name.lower()}_"


def _profile_changes(old: Group, new: Group) -> list[SettingChange]:
    """Another profile brings its own keys, and overflow checks go with assertions unless set."""
    changes = _changes(old, new)
    names = {change.name for change in changes}

    def causes(change: SettingChange) -> tuple[str, ...]:
        if "profile" in names and change.name not in ("profile", "target"):
            return ("profile",)
        is_implied = change.name == "overflow-checks" and not change.at
        return ("debug-assertions",) if is_implied and "debug-assertions" in names else ()

    return [replace(change, follows=causes(change)) for change in changes]


def _switched_first(changes: Sequence[SettingChange]) -> tuple[SettingChange, ...]:
    followers = Counter(name for change in changes for name in change.follows)
    return tuple(
        sorted(
            changes,
            key=lambda each: (
                bool(each.follows),
                _KIND_ORDER.index(each.kind),
                -followers[each.name],
                each.name,
            ),
        )
    )


# What an ELF file tells by itself.


def _version_changes(
    kind: SettingKind, old: Mapping[str, set[str]], new: Mapping[str, set[str]]
) -> Iterator[SettingChange]:
    """A version that left no trace may still be there, so only one that is replaced counts."""
    for name in old.keys() & new.keys():
        gone, come = old[name] - new[name], new[name] - old[name]
        if gone and come:
            yield SettingChange(kind, name, ", ".join(sorted(gone)), ", ".join(sorted(come)))


def _tools(snapshot: Snapshot) -> dict[str, set[str]]:
    return {
        tool: {version for line in snapshot.toolchain for version in pattern.findall(line)}
        for tool, pattern in _TOOLS.items()
    }


def _crates_in_paths(snapshot: Snapshot) -> dict[str, set[str]]:
    if not snapshot.has_rust:
        return {}
    paths = [file.whole for file in snapshot.source.files]
    paths += (path.replace("\\", "/") for _, path in snapshot.clues.paths)
    versions = defaultdict(set)
    for found in filter(None, map(_REGISTRY_CRATE.search, paths)):
        versions[found[1]].add(found[2])
    return versions


def _options_by_file(compiled: Sequence[Compiled]) -> dict[str, list[dict[str, str]]]:
    """By each source's name alone, since the two builds may come from different folders."""
    found = defaultdict(list)
    for each in compiled:
        options = (option for option in each.options if not BOOKKEEPING_OPTION.match(option))
        values = {"-O": "0"} | dict(map(split_option, options))  # the last of a name holds
        for path in each.files:
            found[basename(path)].append(values)
    return found


def _line_of_option(snapshot: Snapshot, name: str, value: str | None) -> str | None:
    lines = snapshot.settings.lines
    spelled = (o for o in lines if split_option(o) == (name, value) or (o == name and o[1] == "D"))
    return next((lines[option] for option in spelled), None) if value is not None else None


# Questions about one build's crates.


def dependency_path(snapshot: Snapshot, crate: str) -> tuple[CrateStep, ...]:
    """The shortest way from the program to a crate. Empty if that is not known."""
    settings = snapshot.settings.groups.get(SettingGroup.CRATES, {})
    packages = {name: each for name, each in settings.items() if each.kind == "dependency"}

    def step(name: str, request: Request | None) -> CrateStep:
        features = (key for key, each in settings.items() if each.value == ON)
        own = tuple(key.partition("/")[2] for key in features if key.startswith(f"{name}/"))
        by, at = (request.by, request.at) if request else (None, None)
        return CrateStep(name, packages[name].value, own, by, at)

    paths: dict[str, list[tuple[str, Request | None]]] = {
        name: [(name, None)] for name, package in packages.items() if package.value is None
    }
    waiting = list(paths)
    for parent in waiting:
        if crate_spelling(parent) == crate_spelling(crate):
            return tuple(step(*each) for each in paths[parent]) if paths[parent][1:] else ()
        for name, package in packages.items():
            for request in package.requests:
                if name not in paths and request.by.partition("/")[0] == parent:
                    paths[name] = [*paths[parent], (name, request)]
                    waiting.append(name)
    return ()


def who_asks(settings: Group, feature: str) -> str:
    """Such as "calib (calib/Cargo.toml:6)". It goes up to the nearest line of the project."""
    seen = [feature]
    for name in seen:
        requests = settings[name].requests
        if own := [each for each in requests if each.at and "/" not in each.by]:
            through = f", through {name}," if name != feature else ""
            return listed(f"{each.by} ({each.at})" for each in own) + through
        seen += (each.by for each in requests if each.by in settings and each.by not in seen)
    return listed(each.by for each in settings[feature].requests)
