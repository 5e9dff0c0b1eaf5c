"""Build in the user's own folder, and find out whether the build vouches for the file there.

A build that writes the file does. One that leaves it alone may have had nothing to do, or may no
longer make that file. So the file is moved aside and the build is run again: Cargo then links it
back at no cost, make and Ninja link it anew, and a build that does not know it leaves it missing.
"""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from sizer.budget import ImageBudget
from sizer.workflows.building.outputs import folder_of, main_key, main_name, main_output
from sizer.workflows.building.results import BuildFailed
from sizer.workflows.building.shell import Shell

_AGES = ((86400, "day"), (3600, "hour"), (60, "minute"), (1, "second"))
_MOST_SUGGESTED = 3

Stamp = tuple[int, int, int] | None


@dataclass
class InPlace:
    images: Sequence[ImageBudget]
    shell: Shell
    _command: str | None = None  # the last that was run
    _failure: BuildFailed | None = None
    _before: dict[Path, Stamp] = field(default_factory=dict)
    _after: dict[Path, Stamp] = field(default_factory=dict)

    def build(self, image: ImageBudget, env: Mapping[str, str], copied: Sequence[Path]) -> bool:
        """Return whether the build vouches for the image's file. Raises BuildFailed.

        It must vouch for the programs in `copied` too, from which it makes that file. Images in
        a row that share a command are built once.
        """
        assert image.build
        file = main_output(image)
        is_untouched = file in self._after and self._after[file] == _stamp(file)
        if self._command != image.build or not is_untouched:
            self._run(image, image.build, env, copied)
        if self._failure:
            raise self._failure
        for program in copied:
            if _stamp(program) and not self._vouches_for(program, image, env):
                raise BuildFailed(
                    f"the build succeeded, but uses {program}, which it did not write",
                    f"Name the program that Cargo builds now in build {image.where}.",
                )
        return _stamp(file) is not None and self._vouches_for(file, image, env)

    def forget(self) -> None:
        """The sources have changed, so the last run no longer counts."""
        self._command = None

    def _run(
        self, image: ImageBudget, command: str, env: Mapping[str, str], copied: Sequence[Path]
    ) -> None:
        files = [main_output(each) for each in (image, *self.images) if each.build == command]
        files += copied
        self._command, self._failure = command, None
        self._before = {file: _stamp(file) for file in files}
        try:
            self.shell.build(command, folder_of(image), env, image.name)
        except BuildFailed as failure:
            self._failure = failure
        self._after = {file: _stamp(file) for file in files}

    def _vouches_for(self, file: Path, image: ImageBudget, env: Mapping[str, str]) -> bool:
        if _stamp(file) != self._before.get(file):
            return True
        self.shell.progress(f"{file.name} was up to date. Confirming that this build makes it")
        with _moved_aside(file.resolve()), suppress(BuildFailed):
            self.shell.run(image.build or "", folder_of(image), env, image.name, show=False)
            self._after = {each: _stamp(each) for each in self._after}
            return file.is_file()
        return False


@contextmanager
def _moved_aside(file: Path) -> Iterator[None]:
    """The file comes back, unless another has taken its place."""
    aside = file.with_name(f".{file.name}.sizer")
    file.replace(aside)
    try:
        yield
    finally:
        if not os.path.lexists(file):
            with suppress(OSError):  # the build may have removed the folder
                aside.replace(file)
        aside.unlink(missing_ok=True)


def _stamp(file: Path) -> Stamp:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


def not_written(image: ImageBudget, instead: Sequence[Path], target: Path | None) -> BuildFailed:
    """The error for a build that succeeded without the image's file."""
    key, stamp = main_key(image), _stamp(main_output(image))
    age = f" (last changed {_ago(stamp[0] / 1e9)})" if stamp else ""
    if instead:
        names = ", ".join(os.path.relpath(path, folder_of(image)) for path in instead)
        fix = f"It wrote {names}. Set {key} {image.where}."
        if target and instead[0].is_relative_to(target) != main_output(image).is_relative_to(
            target
        ):
            fix = f"Cargo's target folder is {target}. {fix}"
    else:
        fix = f"Check {key} and build {image.where}."
    return BuildFailed(f"the build succeeded, but did not write {main_name(image)}{age}", fix)


def newer_programs(file: Path, target: Path | None) -> list[Path]:
    """ELF files that a build may have written in place of `file`, the newest first.

    They lie beside it, or have its name in Cargo's target folder.
    """
    candidates = list(file.parent.glob("*"))
    if target:
        candidates += [
            p for p in (*target.glob("*/*"), *target.glob("*/*/*")) if p.name == file.name
        ]
    stamps = {path: stamp for path in candidates if (stamp := _stamp(path))}
    newer = [path for path, stamp in stamps.items() if stamp > stamps.get(file, (0, 0, 0))]
    return sorted(filter(is_program, newer), key=stamps.__getitem__, reverse=True)[:_MOST_SUGGESTED]


def is_program(path: Path) -> bool:
    if path.suffix in (".o", ".obj", ".so") or not path.is_file():
        return False
    with suppress(OSError), path.open("rb") as file:
        return file.read(4) == b"\x7fELF"
    return False


def _ago(moment: float) -> str:
    seconds = max(time.time() - moment, 1)
    count, unit = next((int(seconds // span), unit) for span, unit in _AGES if seconds >= span)
    return f"{count} {unit}{'' if count == 1 else 's'} ago"
