"""Keep a build in a twin folder from reading or writing the user's own, or refuse to build.

Builds put their paths into firmware. So a twin's path is as long as its original's, and is changed
back in what the build makes. No compiler flag is added, and the user's own flags hold.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from sizer.files import MAX_TEXT
from sizer.model.errors import SizerError
from sizer.projects.cargo.config import config_files, read_config
from sizer.projects.clues import text_of
from sizer.vcs.git import ask

# A path that does not spell the checkout out: through a link, `..`, `~` or a variable.
_INDIRECT = re.compile(
    r"""(?:(?<![\w.~/-])|(?<=-[A-Z]))(?P<start>~|\$[({]?(?P<variable>\w+)[)}]?|\.\.|)"""
    r"""(?P<rest>(?:/[^/\s"':;,=()<>$|&]+)+)"""
)
_REST = r"""(?P<rest>[^\s"':;,()<>|&\0]*)"""

# CI jobs install tools inside the checkout, since that is all that they can cache.
_TOOL_HOME = re.compile(
    r"(CARGO|RUSTUP|CONAN|XDG_\w+|ASDF_DATA|MISE_DATA)_(HOME|DIR)|S?CCACHE_DIR|\w+_CACHE_(DIR|PATH)"
    r"|VIRTUAL_ENV|CONDA_PREFIX|IDF_(\w+_)?PATH|PICO_\w+_PATH|ZEPHYR_(BASE|SDK_INSTALL_DIR)"
    r"|PLATFORMIO_(CORE|PACKAGES|PLATFORMS)_DIR|LIBCLANG_PATH|\w*TOOLCHAIN_(PATH|DIR|ROOT)"
)
_NEVER_MOVED = ("HOME", "TMPDIR", "TMP", "TEMP")
_SHELL_VARIABLES = ("PWD", "OLDPWD", "_")
_NOT_FOR_BUILDS = (".md", ".rst", ".html")
_SOURCES = (".c", ".h", ".cc", ".cpp", ".hpp", ".rs")
_RELATIVE_PATH_FIX = "Make that path relative to the checkout, or give --base DIR."

_OBJECTS = (".o", ".obj")
_FOR_OUTPUT = re.compile(r"(\w+_)?(K?BUILD|OBJ|OUT|OUTPUT)(_?(DIR|PATH|ROOT|OUTPUT))?|O")
_RECIPES = ("*akefile", "*.mk", "*.sh", "*.ninja", "*justfile")
_MAX_FOLDERS = 300  # under each place
# These mark a folder as another project's, or as one that keeps checkouts apart by itself.
_NOT_SHARED = {".git", "CACHEDIR.TAG"}


@dataclass
class Twins:
    root: Path  # the user's checkout
    folders: dict[Path, Path]  # each twin, by the folder that it stands for
    env: Mapping[str, str]  # the user's
    shared: set[Path] = field(default_factory=set)  # tools in the checkout, used where they are
    _respelled: dict[str, str] = field(default_factory=dict)  # the user's spelling, by the new

    def moved(self, path: Path) -> Path:
        own = next((own for own in self.folders if path.is_relative_to(own)), None)
        return self.folders[own] / path.relative_to(own) if own else path

    def holds(self, path: Path) -> bool:
        return any(path.resolve().is_relative_to(twin) for twin in self.folders.values())

    def is_own(self, path: Path) -> bool:
        """Whether the build must keep away from this absolute path."""
        inside = any(path.is_relative_to(own) for own in self.folders)
        return inside and not any(path.is_relative_to(tool) for tool in self.shared)

    def redirected(self, text: str, folder: Path, *, existing: bool = False) -> str:
        """`text`, with its paths into the user's folders pointed at their twins.

        A relative path starts in `folder`. With `existing`, only paths to things that are there
        count: in a container whose checkout is /app, "/app/status" may be a URL.
        """

        def spelled_out(found: re.Match[str]) -> str:
            path = _named(found)
            if not self.is_own(path) or (existing and not os.path.lexists(path)):
                return found[0]
            return f"{self.moved(Path(found['own']))}{found['rest']}"

        def indirect(found: re.Match[str]) -> str:
            path = self._leads_to(found, folder)
            if not (path and self.is_own(path)) or (existing and not os.path.lexists(path)):
                return found[0]
            return self._respell(found[0], path, folder)

        return _INDIRECT.sub(indirect, self._pattern().sub(spelled_out, text))

    def own_paths(self, text: str) -> Iterator[Path]:
        """The paths into the user's folders that `text` spells out."""
        return filter(self.is_own, map(_named, self._pattern().finditer(text)))

    def restored(self, data: bytes) -> bytes:
        """`data`, naming the user's folders in place of their twins."""
        for new, old in self._spellings():
            if _same_length(new, old):
                data = data.replace(os.fsencode(new), os.fsencode(old))
        return data

    def uneven(self, data: bytes) -> tuple[str, str] | None:
        """A twin's path in `data` that is not as long as the user's, with the user's."""
        found = (pair for pair in self._spellings() if os.fsencode(pair[0]) in data)
        return next((pair for pair in found if not _same_length(*pair)), None)

    def _spellings(self) -> Iterator[tuple[str, str]]:
        for own, twin in self.folders.items():
            yield from {(str(twin), str(own)), (twin.as_posix(), own.as_posix())}
        yield from self._respelled.items()

    def _pattern(self) -> re.Pattern[str]:
        names = {spelling for own in self.folders for spelling in (str(own), own.as_posix())}
        either = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        # A path starts a word, or follows an option such as -L or the scheme of a URL.
        start = r"(?:(?<![\w./-])|(?<=-[A-Za-z])|(?<=-isystem)|(?<=file://))"
        return re.compile(rf"{start}(?P<own>{either})(?![\w.-]){_REST}")

    def _leads_to(self, found: re.Match[str], folder: Path) -> Path | None:
        start, variable, rest = found["start"], found["variable"], found["rest"]
        if start == "~":
            start = self.env.get("HOME", "")
        elif variable and (variable == "PWD" or variable not in self.env):
            # Before "/..", an unknown name such as CURDIR most likely stands for this folder.
            start = "." if rest.startswith("/..") else ""
        elif variable:
            start = self.env[variable]
            if self.is_own(Path(os.path.realpath(folder / start))):
                return None  # the variable itself is redirected
        if found["start"] and not start:
            return None
        return Path(os.path.realpath(folder / f"{start}{rest}"))

    def _respell(self, spelling: str, path: Path, folder: Path) -> str:
        """Where it can be done, only the checkout's name changes, which keeps the length."""
        twin, name = self.folders[self.root], f"/{self.root.name}"
        before, named, after = f"{spelling}/".rpartition(f"{name}/")
        renamed = f"{before}/{twin.name}/{after}".removesuffix("/")
        found = _INDIRECT.fullmatch(renamed)
        if named and found and self._leads_to(found, folder) == self.moved(path):
            self._respelled[f"{before}/{twin.name}"] = f"{before}{name}"
            return renamed
        self._respelled[str(self.moved(path))] = spelling
        return str(self.moved(path))


def _named(found: re.Match[str]) -> Path:
    return Path(os.path.normpath(found[0]))


def _same_length(one: str, other: str) -> bool:
    return len(os.fsencode(one)) == len(os.fsencode(other))


@dataclass
class TwinContents:
    """What `redirect_files` saw in a twin."""

    rewritten: list[Path] = field(default_factory=list)
    cargo_places: list[Path] = field(default_factory=list)  # folders where Cargo may be run
    prebuilt_here: bool = False  # a file that is not text names the checkout


def shared_tools(twins: Twins) -> set[Path]:
    """The tools and download caches in the checkout that are not part of its source."""
    tools = set()
    for name, value in twins.env.items():
        for entry in filter(os.path.isabs, value.split(os.pathsep)):
            path = Path(os.path.normpath(entry))
            is_program = os.path.isfile(path) and os.access(path, os.X_OK)  # noqa: PTH113
            folder = path.parent if is_program else path
            if folder.name == "bin" and folder.parent != twins.root:
                folder = folder.parent
            if name == "PATH" or is_program or _TOOL_HOME.fullmatch(name) or name in _NEVER_MOVED:
                tools.add(folder)
    inside = (tool for tool in tools if tool.is_relative_to(twins.root))
    return {
        tool
        for tool in inside
        if not os.path.lexists(twins.moved(tool))
        and not ask(twins.root, "ls-files", "--", str(tool))
    }


def redirected_variables(twins: Twins, folder: Path) -> dict[str, str]:
    """Those variables that lead into the user's folders, with values that lead into the twins."""
    movable = twins.env.keys() - {*_NEVER_MOVED, *_SHELL_VARIABLES}
    values = {name: twins.redirected(twins.env[name], folder) for name in sorted(movable)}
    return {name: value for name, value in values.items() if value != twins.env[name]}


def redirect_files(twins: Twins) -> TwinContents:
    """Point the twin's links, scripts and settings at itself where they name the checkout."""
    twin, contents = twins.folders[twins.root], TwinContents()
    for parent, folders, files in os.walk(twin):
        if ".cargo" in folders or "Cargo.lock" in files or (
            "Cargo.toml" in files and not contents.cargo_places
        ):  # fmt: skip
            contents.cargo_places.append(Path(parent))
        for link in filter(os.path.islink, (Path(parent, name) for name in (*folders, *files))):
            if twins.is_own(target := Path(os.path.realpath(link))):
                link.unlink()
                link.symlink_to(twins.moved(target))
                contents.rewritten.append(link)
    search = ("grep", "--no-index", "--no-full-name", "-l", "-z", "-F", "-e", f"/{twins.root.name}")
    for name in filter(None, (ask(twin, *search) or "").split("\0")):
        _redirect_file(twin / name, twins, contents)
    return contents


def _redirect_file(file: Path, twins: Twins, contents: TwinContents) -> None:
    if file.suffix in _NOT_FOR_BUILDS or file.name == ".git" or file.is_symlink():
        return
    data = file.read_bytes()
    if b"\0" in data or len(data) > MAX_TEXT:
        contents.prebuilt_here |= os.fsencode(twins.root) in data
        return
    lines = os.fsdecode(data).split("\n")
    # In a program's source, a path that is not included is a string for the device.
    redirected = [
        twins.redirected(line, _start_of_paths(file), existing=True)
        if twins.root.name in line and (file.suffix not in _SOURCES or _reads_a_file(file, line))
        else line
        for line in lines
    ]
    if redirected != lines:
        file.write_bytes(os.fsencode("\n".join(redirected)))
        contents.rewritten.append(file)


def _start_of_paths(file: Path) -> Path:
    return file.parent.parent if file.parent.name == ".cargo" else file.parent


def _reads_a_file(file: Path, line: str) -> bool:
    return file.name == "build.rs" or bool(re.search(r"include|incbin|embed|#\[path", line))


def require_no_outside_references(
    twins: Twins, command: str, folder: Path, cargo: Sequence[Path]
) -> None:
    """Files outside the repository cannot be redirected, so none may name the checkout.

    They are those that `command` names, and the configuration of Cargo in the folders `cargo`.
    """
    for file in filter(os.path.isfile, named_paths(command, folder, twins.env)):
        if not (twins.holds(file) or twins.is_own(file)):
            _refuse(file, next(twins.own_paths(text_of(file)), None))
    for file in (file for place in cargo for file in config_files(place)):
        for value in () if twins.holds(file) else _texts(read_config(file)):
            relative = Path(os.path.realpath(file.parent.parent / value))
            if "/" in value and twins.is_own(relative):
                _refuse(file, relative)
            _refuse(file, next(twins.own_paths(value), None))


def named_paths(command: str, folder: Path, env: Mapping[str, str]) -> Iterator[Path]:
    """The files and folders that exist, and that a word of `command` names."""
    expanded = re.sub(r"\$\{?(\w+)\}?", lambda found: env.get(found[1], ""), command)
    for word in re.findall(r"""[^\s"';&|()=<>]+""", expanded):
        if os.path.exists(path := folder / os.path.expanduser(word)):  # noqa: PTH110, PTH111
            yield path.resolve()


def _texts(value: object) -> Iterator[str]:
    """Every string in a configuration, but for those that a build is not made from."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each)
    elif isinstance(value, Mapping):
        for key, each in value.items():
            if key not in ("target-dir", "build-dir", "alias", "runner"):
                yield from _texts(each)


def _refuse(file: Path, path: Path | None) -> None:
    if path:
        raise SizerError(
            f"{file} names {path}, so a build of another commit would use the checkout's files",
            _RELATIVE_PATH_FIX,
        )


def require_own_sources(twins: Twins, data: bytes, harmless: Sequence[Path], what: str) -> None:
    """A program's debug information and panic messages name the sources that it was made from."""
    for found in re.finditer(re.escape(os.fsencode(twins.root)) + rb"/[^\0]{1,1024}", data):
        path = Path(os.path.normpath(os.fsdecode(found[0])))
        starts_string = data[found.start() - 1] == 0
        is_source = twins.is_own(path) and not any(map(path.is_relative_to, harmless))
        if starts_string and is_source and os.path.lexists(path):
            raise SizerError(
                f"building {what} used {path}, which is in your checkout", _RELATIVE_PATH_FIX
            )


def require_no_outside_objects(
    twins: Twins, command: str, folder: Path, env: Mapping[str, str], since: int, what: str
) -> None:
    """Raise if the build wrote object files where the checkout's build looks for its own.

    Whichever of the two came second would take the other's objects as up to date. `since` is the
    file system's time when the build began, in nanoseconds.
    """
    places = {*named_paths(command, folder, env), *_named_siblings(twins.folders[twins.root])}
    places |= {folder / value for name, value in env.items() if _FOR_OUTPUT.fullmatch(name)}
    outside = [place for place in map(_real, places) if _is_outside(place, twins)]
    strays = sorted({file for place in outside for file in _objects(place) if _time(file) >= since})
    for file in strays:
        with suppress(OSError):
            os.utime(file, (0, 0))  # so that the checkout's next build compiles it again
    if strays:
        raise SizerError(
            f"building {what} wrote {strays[0]}, outside the repository, where the checkout's "
            "build would find it",
            "Keep the build folder inside the repository, or give --base DIR.",
        )


def _named_siblings(twin: Path) -> Iterator[Path]:
    """The folders beside the checkout that its makefiles and scripts name, as in ../objects."""
    search = ("grep", "--no-index", "--no-line-number", "--no-column", "--color=never", "-hoIE")
    found = ask(twin, *search, r"\.\./[A-Za-z0-9_][A-Za-z0-9_.-]*", "--", *_RECIPES)
    return (twin / name for name in set((found or "").split()))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _is_outside(place: Path, twins: Twins) -> bool:
    known = (*twins.folders, *twins.folders.values())
    return not any(place.is_relative_to(each) or each.is_relative_to(place) for each in known)


def _objects(place: Path) -> Iterator[Path]:
    for parent, folders, files in islice(os.walk(place), _MAX_FOLDERS):
        if _NOT_SHARED.intersection((*folders, *files)):
            folders.clear()
        else:
            yield from (Path(parent, name) for name in files if name.endswith(_OBJECTS))


def _time(file: Path) -> int:
    try:
        return file.stat().st_mtime_ns
    except OSError:
        return 0
