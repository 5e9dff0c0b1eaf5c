"""Close the ways that lead from a twin back into the user's checkout, or refuse to build."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sizer.files import MAX_TEXT
from sizer.model.errors import SizerError
from sizer.projects.cargo.settings import config_files, read_config
from sizer.projects.clues import text_of
from sizer.vcs.git import ask
from sizer.workflows.building.twins import Twins

# CI jobs install tools inside the checkout, since that is all that they can cache.
_TOOL_HOME = re.compile(
    r"(CARGO|RUSTUP|CONAN|XDG_\w+|ASDF_DATA|MISE_DATA)_(HOME|DIR)|S?CCACHE_DIR|\w+_CACHE_(DIR|PATH)"
    r"|VIRTUAL_ENV|CONDA_PREFIX|IDF_(\w+_)?PATH|PICO_\w+_PATH|ZEPHYR_(BASE|SDK_INSTALL_DIR)"
    r"|PLATFORMIO_(CORE|PACKAGES|PLATFORMS)_DIR|LIBCLANG_PATH|\w*TOOLCHAIN_(PATH|DIR|ROOT)"
)
_NEVER_MOVED = ("HOME", "TMPDIR", "TMP", "TEMP")
_OF_THE_SHELL = ("PWD", "OLDPWD", "_")
_NOT_FOR_BUILDS = (".md", ".rst", ".html")
_SOURCES = (".c", ".h", ".cc", ".cpp", ".hpp", ".rs")
_FIX = "Make that path relative to the checkout, or give --base DIR."


@dataclass
class Survey:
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
    movable = twins.env.keys() - {*_NEVER_MOVED, *_OF_THE_SHELL}
    values = {name: twins.redirected(twins.env[name], folder) for name in sorted(movable)}
    return {name: value for name, value in values.items() if value != twins.env[name]}


def redirect_files(twins: Twins) -> Survey:
    """Point the twin's links, scripts and settings at itself where they name the checkout."""
    twin, survey = twins.folders[twins.root], Survey()
    for parent, folders, files in os.walk(twin):
        if ".cargo" in folders or "Cargo.lock" in files or (
            "Cargo.toml" in files and not survey.cargo_places
        ):  # fmt: skip
            survey.cargo_places.append(Path(parent))
        for link in filter(os.path.islink, (Path(parent, name) for name in (*folders, *files))):
            if twins.is_own(target := Path(os.path.realpath(link))):
                link.unlink()
                link.symlink_to(twins.moved(target))
                survey.rewritten.append(link)
    search = ("grep", "--no-index", "--no-full-name", "-l", "-z", "-F", "-e", f"/{twins.root.name}")
    for name in filter(None, (ask(twin, *search) or "").split("\0")):
        _redirect_file(twin / name, twins, survey)
    return survey


def _redirect_file(file: Path, twins: Twins, survey: Survey) -> None:
    if file.suffix in _NOT_FOR_BUILDS or file.name == ".git" or file.is_symlink():
        return
    data = file.read_bytes()
    if b"\0" in data or len(data) > MAX_TEXT:
        survey.prebuilt_here |= os.fsencode(twins.root) in data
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
        survey.rewritten.append(file)


def _start_of_paths(file: Path) -> Path:
    return file.parent.parent if file.parent.name == ".cargo" else file.parent


def _reads_a_file(file: Path, line: str) -> bool:
    return file.name == "build.rs" or bool(re.search(r"include|incbin|embed|#\[path", line))


def require_no_way_back(twins: Twins, command: str, folder: Path, cargo: Sequence[Path]) -> None:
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
            _FIX,
        )


def require_own_sources(twins: Twins, data: bytes, harmless: Sequence[Path], what: str) -> None:
    """A program's debug information and panic messages name the sources that it was made from."""
    for found in re.finditer(re.escape(os.fsencode(twins.root)) + rb"/[^\0]{1,1024}", data):
        path = Path(os.path.normpath(os.fsdecode(found[0])))
        starts_string = data[found.start() - 1] == 0
        is_source = twins.is_own(path) and not any(map(path.is_relative_to, harmless))
        if starts_string and is_source and os.path.lexists(path):
            raise SizerError(f"building {what} used {path}, which is in your checkout", _FIX)
