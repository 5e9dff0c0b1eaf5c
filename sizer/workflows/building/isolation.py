"""Keep a build in a twin folder from reading or writing the user's own, or refuse to build.

The command, the variables and the twin's files are pointed at the twin. On Windows no file is
rewritten, since a path there has too many spellings and encodings: such a build is refused.

Builds put their paths into firmware. So a twin's path is as long as its original's, and is changed
back in what the build makes. No compiler flag is added, and the user's own flags hold.
"""

import codecs
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path

from sizer.files import MAX_TEXT, is_same_file, real_path
from sizer.model.errors import SizerError
from sizer.projects.cargo.config import config_files, read_config
from sizer.vcs.git import ask

if sys.platform == "win32":
    _SEPARATOR, _DRIVE = r"[/\\]", "[A-Za-z]:|"
    _ENCODINGS = ("utf-8", "mbcs", "oem")  # gcc writes paths in the second, cmd.exe the third
    # Any path with a drive may lead into the checkout: by `subst`, a junction or a short name.
    _ALIASES = [rb":/(?<!http:/)(?<!https:/)"]
else:
    _SEPARATOR, _DRIVE = "/", ""
    _ENCODINGS = ("utf-8",)
    _ALIASES: list[bytes] = []

# As sh, make, CMake, PowerShell, IAR and cmd.exe write one. %~dp0 is a batch file's own folder.
_VARIABLE = re.compile(
    r"\$(?:ENV\{|\{?env:|[({])?(\w+)[)}$]?|%(\w+)%|(%~dp0)|^(~)(?![^/\\])", re.IGNORECASE
)
# A path starts a word, or follows an option such as -L. A URL is none, unless it names a file.
_PATH_START = r"(?:(?<![\w.~/\\-])|(?<=-[a-z])|(?<=-isystem))(?!-|(?<=:)(?<!file:)//)"
_IN_NAME = r"""[^/\\\s"'`:;,=()<>|&\]}\0]"""
_POSIX_DRIVE = re.compile(r"^/(?:cygdrive/|mnt/)?([A-Za-z])(?=/)")  # MSYS2, Cygwin and WSL
_FOLDED = bytes(range(256)).lower().replace(b"\\", b"/")

# CI jobs install tools inside the checkout, since that is all that they can cache.
_TOOL_HOME = re.compile(
    r"(CARGO|RUSTUP|CONAN|XDG_\w+|ASDF_DATA|MISE_DATA)_(HOME|DIR)|S?CCACHE_DIR|\w+_CACHE_(DIR|PATH)"
    r"|VIRTUAL_ENV|CONDA_PREFIX|IDF_(\w+_)?PATH|PICO_\w+_PATH|ZEPHYR_(BASE|SDK_INSTALL_DIR)"
    r"|PLATFORMIO_(CORE|PACKAGES|PLATFORMS)_DIR|LIBCLANG_PATH|\w*TOOLCHAIN_(PATH|DIR|ROOT)"
)
_NEVER_MOVED = ("HOME", "USERPROFILE", "TMPDIR", "TMP", "TEMP")
_SHELL_VARIABLES = ("PWD", "OLDPWD", "_")
_WINDOWS_PROGRAMS = (".exe", ".bat", ".cmd")

_DOCUMENTS = ("*.md", "*.rst", "*.htm", "*.html")
# These often name the checkout, and no build is made from them. So they are no reason to refuse.
_NOT_FOR_BUILDS = (
    "readme*", "doxyfile", ".clangd", "compile_commands.json",
    "launch.json", "tasks.json", "c_cpp_properties.json", "*.code-workspace",  # editors
    ".gdbinit", "*.gdb", "*.launch", "*.jdebug*", "*.uvopt*", "*.uvgui*",  # debuggers
    "*.log", "*.map", "*.lst", "*.su", "*.d", "*.dep", "*.lnp",  # what builds write
)  # fmt: skip
_SOURCES = (".c", ".h", ".cc", ".cpp", ".hpp", ".rs")
_READS_A_FILE = re.compile(r"include|incbin|embed|#\[path")
_COMMENT = re.compile(r"\s*(#+\s(?!\s*include)|//\s|rem\s|::)", re.IGNORECASE)
_RELATIVE_PATH_FIX = "Make that path relative to the checkout, or give --base DIR."

_OBJECTS = (".o", ".obj")
_FOR_OUTPUT = re.compile(r"(\w+_)?(K?BUILD|OBJ|OUT|OUTPUT)(_?(DIR|PATH|ROOT|OUTPUT))?|O")
_RECIPES = ("*makefile", "*.mk", "*.sh", "*.bat", "*.cmd", "*.ps1", "*.ninja", "*justfile")
_SIBLING = re.compile(rb"\.\.[/\\](\w[\w.-]*)")
_MAX_FOLDERS = 300  # under each place
# These mark a folder as another project's, or as one that keeps checkouts apart by itself.
_NOT_SHARED = {".git", "CACHEDIR.TAG"}


class NotIsolated(SizerError):
    """The build would use the checkout's files, so nothing is known about what it makes."""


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

    def shown(self, path: Path) -> str:
        """A twin's file as the repository names it, and any other in full."""
        twin = self.folders[self.root]
        return path.relative_to(twin).as_posix() if path.is_relative_to(twin) else str(path)

    def holds(self, path: Path) -> bool:
        return any(path.resolve().is_relative_to(twin) for twin in self.folders.values())

    def is_own(self, path: Path) -> bool:
        """Whether the build must keep away from this absolute path."""
        inside = any(path.is_relative_to(own) for own in self.folders)
        return inside and not any(path.is_relative_to(tool) for tool in self.shared)

    def located(self, path: Path) -> Path:
        """The path as `folders` spells it, whatever its links, letter case or short names."""
        plain = Path(os.path.normpath(path))
        # Windows would ask the network about any text that starts with two slashes.
        if self.is_own(plain) or (plain.drive.startswith("\\") and plain.drive != self.root.drive):
            return plain
        parts = real_path(path).parts
        for own in self.folders:
            if is_same_file(Path(*parts[: len(own.parts)]), own):
                return own.joinpath(*parts[len(own.parts) :])
        return Path(*parts)

    def own_paths(self, text: str, folder: Path) -> Iterator[Path]:
        """The paths in `text` that lead into the user's folders. A relative one is in `folder`."""
        paths = (self._leads_to(found[0], folder) for found in self._pattern().finditer(text))
        return filter(self.is_own, paths)

    def redirected(self, text: str, folder: Path, *, existing: bool = False) -> str:
        """`text`, with its paths into the user's folders pointed at their twins.

        With `existing`, only paths to things that are there count.
        """

        def redirect(found: re.Match[str]) -> str:
            spelling = found[0]
            path = self._leads_to(spelling, folder)
            if not self.is_own(path) or (existing and not os.path.lexists(path)):
                return spelling
            # It may enter more than once, as in app/../link/src. The last time counts.
            ends = [each.start() for each in re.finditer(f"(?<=.){_SEPARATOR}|$", spelling)]
            *_, end = takewhile(
                lambda n: self.is_own(self._leads_to(spelling[:n], folder)), reversed(ends)
            )
            return self._respell(spelling[:end], folder) + spelling[end:]

        return self._pattern().sub(redirect, text)

    def restored(self, data: bytes) -> bytes:
        """`data`, naming the user's folders in place of their twins."""
        for new, old in self._spellings():
            if len(new) == len(old):
                data = data.replace(new, old)
        return data

    def uneven(self, data: bytes) -> tuple[bytes, bytes] | None:
        """A twin's path in `data` that is not as long as the user's, with the user's."""
        pairs = ((new, old) for new, old in self._spellings() if len(new) != len(old))
        return next((pair for pair in pairs if pair[0] in data), None)

    def _spellings(self) -> list[tuple[bytes, bytes]]:
        pairs = list(self._respelled.items())
        for own, twin in self.folders.items():
            for new, old in ((str(twin), str(own)), (twin.as_posix(), own.as_posix())):
                pairs += [(new, old), (new[0].lower() + new[1:], old[0].lower() + old[1:])]
        encoded = ((_encoded(a, each), _encoded(b, each)) for a, b in pairs for each in _ENCODINGS)
        return list(dict.fromkeys(encoded))

    @cached_property
    def _unmoved_variables(self) -> dict[str, str]:
        """The others lead into the twin when the build reads them."""

        def is_moved(name: str, value: str) -> bool:
            is_path = name not in _NEVER_MOVED and re.search(_SEPARATOR, value)
            return bool(is_path) and self.is_own(self.located(self.folders[self.root] / value))

        known = ((name, value) for name, value in self.env.items() if name not in _SHELL_VARIABLES)
        return {name: value for name, value in known if not is_moved(name, value)}

    def _pattern(self) -> re.Pattern[str]:
        """Any path. Only the names of the user's own folders may hold a space or a bracket."""
        names = sorted({name for own in self.folders for name in own.parts[1:]}, key=len)
        known = "|".join(re.escape(name).replace(r"\ ", r"\\? ") for name in reversed(names))
        variable = _VARIABLE.pattern
        first = rf"(?:{_DRIVE}(?:{variable}|[\w.~-])*+)"
        name = rf"(?:(?:{known})(?!{_IN_NAME})|(?:{variable}|{_IN_NAME})++)"
        return re.compile(rf"{_PATH_START}{first}(?:{_SEPARATOR}+{name})+", re.IGNORECASE)

    def _leads_to(self, spelling: str, folder: Path) -> Path:
        path = _expanded(spelling.replace("\\ ", " "), self._unmoved_variables)
        if sys.platform == "win32":
            path = _POSIX_DRIVE.sub(r"\1:", f"{path}/")  # W: alone is that drive's current folder
        return self.located(folder / path)

    def _respell(self, spelling: str, folder: Path) -> str:
        """Where it can be done, only the checkout's name changes, which keeps the length.

        Another folder is named in full, as its variable does: Cargo would lock two spellings of
        its target folder, and wait for itself.
        """
        twin = self.moved(self._leads_to(spelling, folder))
        renamed = re.sub(r"(?:\\ |[^/\\])*$", lambda _: twin.name, spelling, count=1)
        if twin != self.folders[self.root] or self._leads_to(renamed, folder) != twin:
            renamed = twin.as_posix() if "/" in spelling else str(twin)
        self._respelled[renamed] = spelling
        return renamed


def _expanded(text: str, env: Mapping[str, str]) -> str:
    """An unknown variable, such as CURDIR, most likely stands for the current folder."""

    def value(found: re.Match[str]) -> str:
        name = next(filter(None, found.groups()))
        if name == "~":
            return env.get("HOME") or env.get("USERPROFILE") or name
        return env.get(name.upper() if sys.platform == "win32" else name, "./")

    return _VARIABLE.sub(value, text)


def _encoded(text: str, encoding: str) -> bytes:
    return os.fsencode(text) if encoding == "utf-8" else text.encode(encoding, "replace")


def _parts_with(name: str, data: bytes, between: bytes) -> list[str]:
    """The lines or strings of `data` that may have the folder `name` in a path."""
    folded, parts = data.translate(_FOLDED), []
    for encoding in _ENCODINGS:
        named = re.escape(_encoded(f"/{name.partition(' ')[0]}", encoding).translate(_FOLDED))
        for sign in (named, *_ALIASES):
            for found in re.finditer(sign + b"[^%s]*" % between, folded):
                start = data.rfind(between, 0, found.start()) + 1
                parts.append(data[start : found.end()].decode(encoding, "surrogateescape"))
    return list(dict.fromkeys(parts))


def shared_tools(twins: Twins) -> set[Path]:
    """The tools and download caches in the checkout that are not part of its source."""
    tools = set()
    for name, value in twins.env.items():
        for entry in filter(os.path.isabs, value.split(os.pathsep)):
            path = twins.located(Path(entry))
            if not path.is_relative_to(twins.root):
                continue
            is_program = _is_executable(path)
            folder = path.parent if is_program else path
            if folder.name in ("bin", "Scripts") and folder.parent != twins.root:
                folder = folder.parent
            if name == "PATH" or is_program or _TOOL_HOME.fullmatch(name) or name in _NEVER_MOVED:
                tools.add(folder)
    return {
        tool
        for tool in tools
        if not os.path.lexists(twins.moved(tool))
        and not ask(twins.root, "ls-files", "--", str(tool))
    }


def _is_executable(path: Path) -> bool:
    if sys.platform == "win32":
        return path.suffix.lower() in _WINDOWS_PROGRAMS
    return os.path.isfile(path) and os.access(path, os.X_OK)  # noqa: PTH113


def redirected_variables(twins: Twins, folder: Path) -> dict[str, str]:
    """Those variables that lead into the user's folders, with values that lead into the twins."""
    movable = twins.env.keys() - {*_NEVER_MOVED, *_SHELL_VARIABLES}
    values = {name: twins.redirected(twins.env[name], folder) for name in sorted(movable)}
    return {name: value for name, value in values.items() if value != twins.env[name]}


@dataclass
class TwinContents:
    """What `redirect_files` saw in a twin."""

    rewritten: list[Path] = field(default_factory=list)
    cargo_places: list[Path] = field(default_factory=list)  # folders where Cargo may be run
    siblings: set[Path] = field(default_factory=set)  # what its scripts name, as in ../objects
    prebuilt_here: bool = False  # a file that is not text names the checkout


def redirect_files(twins: Twins, budget: Path) -> TwinContents:
    """Point the twin's links, scripts and settings at itself where they name the checkout.

    Raises NotIsolated on Windows, if there is one. The file `budget` is left as it is.
    """
    twin, contents = twins.folders[twins.root], TwinContents()
    for parent, folders, files in os.walk(twin):
        is_first_crate = "Cargo.toml" in files and not contents.cargo_places
        if ".cargo" in folders or "Cargo.lock" in files or is_first_crate:
            contents.cargo_places.append(Path(parent))
        folders[:] = (name for name in folders if name != ".git")
        for path in (Path(parent, name) for name in (*folders, *files) if name != ".git"):
            if path.is_symlink():
                _redirect_link(path, twins, contents)
            elif path.is_file() and path != budget and not _is_named(path, _DOCUMENTS):
                _redirect_file(path, twins, contents)
    return contents


def _redirect_link(link: Path, twins: Twins, contents: TwinContents) -> None:
    if not twins.is_own(target := twins.located(link)):
        return
    if sys.platform == "win32":
        raise _names_the_checkout(f"the link {twins.shown(link)}", target)
    link.unlink()
    link.symlink_to(twins.moved(target))
    contents.rewritten.append(link)


def _redirect_file(file: Path, twins: Twins, contents: TwinContents) -> None:
    data = _contents(file)
    if b"\0" in data or len(data) > MAX_TEXT:
        strings = _parts_with(twins.root.name, data, b"\0" if b"\0" in data else b"\n")
        contents.prebuilt_here |= any(any(twins.own_paths(each, file.parent)) for each in strings)
        return
    if _is_named(file, _RECIPES):
        beside = twins.folders[twins.root].parent
        contents.siblings.update(beside / name.decode() for name in _SIBLING.findall(data))
    if sys.platform == "win32":
        if not _is_named(file, _NOT_FOR_BUILDS):
            _require_no_own_path(twins, file, data)
        return
    # In a container whose checkout is /app, "/app/status" may be part of a URL.
    existing = len(twins.root.parents) == 1
    folder, lines = _start_of_paths(file), _lines_for_builds(twins, file, data)
    changed = {line: twins.redirected(line, folder, existing=existing) for line in lines}
    if any(line != new for line, new in changed.items()):
        text = "\n".join(changed.get(line, line) for line in os.fsdecode(data).split("\n"))
        file.write_bytes(os.fsencode(text))
        contents.rewritten.append(file)


def _is_named(file: Path, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(file.name.lower(), pattern) for pattern in patterns)


def _contents(file: Path) -> bytes:
    """Windows PowerShell saves text as UTF-16."""
    data = file.read_bytes()
    is_wide = sys.platform == "win32" and data.startswith(codecs.BOM_UTF16_LE)
    return data.decode("utf-16", "replace").encode() if is_wide else data


def _start_of_paths(file: Path) -> Path:
    return file.parent.parent if file.parent.name == ".cargo" else file.parent


def _lines_for_builds(twins: Twins, file: Path, data: bytes) -> list[str]:
    """Those that may name the checkout to a build."""
    # In a program's source, a path that is not included is a string for the device.
    is_source = file.suffix.lower() in _SOURCES and file.name != "build.rs"
    lines = (line for line in _parts_with(twins.root.name, data, b"\n") if not _COMMENT.match(line))
    return [line for line in lines if not is_source or _READS_A_FILE.search(line)]


def _require_no_own_path(twins: Twins, file: Path, data: bytes) -> None:
    for line in _lines_for_builds(twins, file, data):
        for path in twins.own_paths(line, _start_of_paths(file)):
            raise _names_the_checkout(twins.shown(file), path)


def require_no_outside_references(
    twins: Twins, command: str, folder: Path, cargo: Sequence[Path]
) -> None:
    """No file outside the repository that the build is known to read may name the checkout.

    They are those that `command` names, and the configuration of Cargo in the folders `cargo`.
    """
    for file in filter(os.path.isfile, named_paths(command, folder, twins.env)):
        if not (twins.holds(file) or twins.is_own(file)) and b"\0" not in (data := _contents(file)):
            _require_no_own_path(twins, file, data)
    for file in (file for place in cargo for file in config_files(place)):
        for value in () if twins.holds(file) else _texts(read_config(file)):
            for path in twins.own_paths(value, _start_of_paths(file)):
                raise _names_the_checkout(str(file), path)


def named_paths(command: str, folder: Path, env: Mapping[str, str]) -> Iterator[Path]:
    """The files and folders that exist, and that a word of `command` names."""
    words = re.findall(r"""[^\s"';&|()=<>]+""", _expanded(command, env))
    quoted = re.findall(r"""["']([^"']+)["']""", command)
    for word in (*words, *quoted):
        if os.path.exists(path := folder / _expanded(word, env)):  # noqa: PTH110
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


def _names_the_checkout(place: str, path: Path) -> NotIsolated:
    return NotIsolated(
        f"{place} names {path}, so a build in another folder would use the checkout's files",
        _RELATIVE_PATH_FIX,
    )


def require_own_sources(twins: Twins, data: bytes, harmless: Sequence[Path], what: str) -> None:
    """A program's debug information and panic messages name the sources that it was made from."""
    for text in filter(os.path.isabs, _parts_with(twins.root.name, data, b"\0")):
        path = twins.located(Path(text))
        is_source = twins.is_own(path) and not any(map(path.is_relative_to, harmless))
        if is_source and path != twins.root and os.path.lexists(path):
            raise NotIsolated(
                f"building {what} used {path}, which is in your checkout", _RELATIVE_PATH_FIX
            )


def require_no_outside_objects(
    twins: Twins, places: set[Path], folder: Path, env: Mapping[str, str], since: int, what: str
) -> None:
    """Raise if the build wrote object files where the checkout's build looks for its own.

    Whichever of the two came second would take the other's objects as up to date. `places` are
    what the build names. `since` is the file system's time when it began, in nanoseconds.
    """
    places = places | {folder / value for name, value in env.items() if _FOR_OUTPUT.fullmatch(name)}
    outside = [place for place in map(real_path, places) if _is_outside(place, twins)]
    strays = sorted({file for place in outside for file in _objects(place) if _time(file) >= since})
    for file in strays:
        with suppress(OSError):
            os.utime(file, (0, 0))  # so that the checkout's next build compiles it again
    if strays:
        raise NotIsolated(
            f"building {what} wrote {strays[0]}, outside the repository, where the checkout's "
            "build would find it",
            "Keep the build folder inside the repository, or give --base DIR.",
        )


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
