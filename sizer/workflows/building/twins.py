"""Folders that stand in for the user's own, and the paths that must be pointed at them.

Builds put their paths into firmware. So a twin's path is as long as its original's, and is changed
back in what the build makes. No compiler flag is added, and the user's own flags hold.
"""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

# A path that does not spell the checkout out: through a link, `..`, `~` or a variable.
_INDIRECT = re.compile(
    r"""(?:(?<![\w.~/-])|(?<=-[A-Z]))(?P<start>~|\$[({]?(?P<variable>\w+)[)}]?|\.\.|)"""
    r"""(?P<rest>(?:/[^/\s"':;,=()<>$|&]+)+)"""
)
_REST = r"""(?P<rest>[^\s"':;,()<>|&\0]*)"""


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
