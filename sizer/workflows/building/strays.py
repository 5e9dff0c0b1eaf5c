"""Object files that a sandbox's build has written outside it, where the checkout's build looks too.

Whichever of the two builds came second would take the other's objects for its own, as up to date.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from sizer.model.errors import SizerError
from sizer.vcs.git import ask
from sizer.workflows.building.isolation import named_paths
from sizer.workflows.building.twins import Twins

_OBJECTS = (".o", ".obj")
_FOR_OUTPUT = re.compile(r"(\w+_)?(K?BUILD|OBJ|OUT|OUTPUT)(_?(DIR|PATH|ROOT|OUTPUT))?|O")
_RECIPES = ("*akefile", "*.mk", "*.sh", "*.ninja", "*justfile")
_MOST_FOLDERS = 300  # under each place
# These mark a folder as another project's, or as one that keeps checkouts apart by itself.
_NOT_SHARED = {".git", "CACHEDIR.TAG"}


def require_no_strays(
    twins: Twins, command: str, folder: Path, env: Mapping[str, str], since: int, what: str
) -> None:
    """`since` is the file system's time when the build began, in nanoseconds."""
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
    for parent, folders, files in islice(os.walk(place), _MOST_FOLDERS):
        if _NOT_SHARED.intersection((*folders, *files)):
            folders.clear()
        else:
            yield from (Path(parent, name) for name in files if name.endswith(_OBJECTS))


def _time(file: Path) -> int:
    try:
        return file.stat().st_mtime_ns
    except OSError:
        return 0
