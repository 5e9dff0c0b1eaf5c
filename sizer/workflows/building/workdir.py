"""Build in the user's own folder, and find out what such a build can be trusted for."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from sizer.budget import Budget, ImageBudget
from sizer.model.errors import SizerError
from sizer.processes import build_lock, inherited_lock
from sizer.projects.cargo.config import ask_rustc, toolchain_override
from sizer.projects.cargo.workspace import CargoFolders, cargo_folders
from sizer.vcs.git import Checkout, ask, commit_of
from sizer.vcs.worktree import TreeState, read_state
from sizer.workflows.building.cache import DATE, BuildEnvironment
from sizer.workflows.building.cargo import CompiledCrates
from sizer.workflows.building.isolation import named_paths
from sizer.workflows.building.sandbox import EditedImage, KeptCrates, SandboxJob
from sizer.workflows.building.shell import BuildFailed, Shell

_AGES = ((86400, "day"), (3600, "hour"), (60, "minute"), (1, "second"))
_MAX_SUGGESTED = 3

Stamp = tuple[int, int, int] | None


class HeldOpen(SizerError):
    """Windows does not rename a file that another program has open."""


@dataclass
class Workdir:
    """The user's own folder, and the variables and toolchain that its builds get."""

    budget: Budget
    checkout: Checkout | None
    date: int | None
    env: dict[str, str]
    _cargo: dict[tuple[str, Path], CargoFolders | None] = field(default_factory=dict)
    _environments: dict[str, BuildEnvironment] = field(default_factory=dict)

    @cached_property
    def root(self) -> Path:
        return self.checkout.root if self.checkout else self.budget.path.parent.resolve()

    def root_of(self, image: ImageBudget) -> Path:
        """Outside git, a member of a Cargo workspace still needs the rest of it."""
        cargo = None if self.checkout else self.cargo(image)
        return cargo.workspace if cargo and self.root.is_relative_to(cargo.workspace) else self.root

    def cargo(self, image: ImageBudget) -> CargoFolders | None:
        key = image.build or "", image.main_output
        if key not in self._cargo:
            found = cargo_folders(key[0], image.folder, key[1], self.env)
            self._cargo[key] = found[0] if found else None
        return self._cargo[key]

    def cargo_programs_named(self, image: ImageBudget) -> list[Path]:
        """Cargo's programs that the command names, as objcopy or espflash would need them."""
        cargo, command = self.cargo(image), image.build or ""
        if cargo is None:
            return []
        folders = (image.folder, cargo.run_in)
        named = {path for folder in folders for path in named_paths(command, folder, self.env)}
        made = {path for path in named if path.is_relative_to(cargo.target.resolve())}
        return sorted(filter(is_program, made - {image.main_output.resolve()}))

    def env_in_place(self, image: ImageBudget) -> dict[str, str]:
        return self.env | self._dated(image) | inherited_lock(self.root)

    def environment(self, image: ImageBudget) -> BuildEnvironment:
        if image.name not in self._environments:
            cargo = self.cargo(image)
            self._environments[image.name] = BuildEnvironment(
                env=self.env | self._dated(image) | self._toolchain(image),
                rustc=ask_rustc(["--version"], cargo.run_in, self.env) if cargo else "",
                exact=image.zero_delta not in (None, "size", "symbols"),
            )
        return self._environments[image.name]

    def job(
        self, recipe: ImageBudget, image: ImageBudget, what: str, variables: Mapping[str, str]
    ) -> SandboxJob:
        """The build of `recipe` in a sandbox, with what the checkout's `image` is built with."""
        cargo, env = self.cargo(image), self.environment(image).env
        added = {name: value for name, value in env.items() if name not in self.env}
        compiled = CompiledCrates.of(cargo) if cargo else None
        job = SandboxJob(recipe, what, {**added, **variables}, cargo, compiled)
        if not (variables or isinstance(recipe, EditedImage)):
            return job
        # A variant is one of a series, and leaves what it compiled to the next.
        return replace(job, compiled=self._kept.compiled or compiled, kept=self._kept)

    @cached_property
    def _kept(self) -> KeptCrates:
        return KeptCrates(self.root)

    @contextmanager
    def lock(self, image: ImageBudget, progress: Callable[[str], None]) -> Iterator[None]:
        """Keep other runs from building over the image's files until they are measured."""
        folders = [self.root]
        output = Path(os.path.realpath(image.main_output))
        if not output.is_relative_to(self.root) and os.path.isdir(output.parent):  # noqa: PTH112
            folders.append(output.parent)  # other checkouts may build there too
        with ExitStack() as locks:
            for folder in sorted(folders):
                locks.enter_context(build_lock(folder, progress))
            yield

    def _dated(self, image: ImageBudget) -> dict[str, str]:
        """All builds get one date, so that __DATE__ and its like do not differ.

        Cargo would link the user's own build again for it, which only a proof is worth.
        """
        proves = any(each.zero_delta for each in self.budget.images.values())
        wanted = self.date and DATE not in self.env and (proves or not self.cargo(image))
        return {DATE: str(self.date)} if wanted else {}

    def _toolchain(self, image: ImageBudget) -> dict[str, str]:
        """rustup binds an override to a path, and an ignored toolchain file is in no worktree."""
        cargo = self.cargo(image)
        override = toolchain_override(cargo.run_in if cargo else image.folder, self.env)
        if override is None:
            return {}
        if override.file and not ask(self.root, "check-ignore", "--", str(override.file)):
            return {}
        return {"RUSTUP_TOOLCHAIN": override.toolchain}


@dataclass
class CheckoutWatch:
    """Watches the checkout while it is built, to know whether the result is its commit's own."""

    workdir: Workdir
    cache: Path
    _first: TreeState | None = None
    _latest: TreeState | None = None
    _was_bare: bool = False  # at first, a build could find nothing but the commit's files

    def start(self) -> None:
        """Call this before the first build."""
        if self._first is None and self.workdir.checkout:
            self._first = self._latest = state = read_state(self.workdir.root)
            self._was_bare = not (
                state.edited or state.extras(self._of_sizer()) or self._has_old_builds_outside()
            )

    @property
    def edited(self) -> bool:
        return any(state.edited for state in (self._first, self._latest) if state)

    def written_sources(self) -> list[Path]:
        """The tracked files that were written since the last look."""
        if self._latest is None:
            return []
        before, self._latest = self._latest, read_state(self.workdir.root)
        outputs = set(self._outputs())
        changes = before.stamps.items() ^ self._latest.stamps.items()
        return sorted({file for file, _ in changes} - outputs)

    def saw_only_the_commit(self, image: ImageBudget) -> bool:
        first, latest, checkout = self._first, self._latest, self.workdir.checkout
        if not (first and latest and checkout and self._was_bare):
            return False
        if latest.stamps != first.stamps or commit_of(checkout.root, "HEAD") != checkout.head.id:
            return False
        # Nobody saves a file during a CI job. Elsewhere, only a known product is the build's.
        if self.workdir.env.get("CI", "").lower() not in ("", "0", "false"):
            return True
        products = self._outputs()
        if cargo := self.workdir.cargo(image):
            products += [cargo.target, cargo.build, cargo.workspace / "Cargo.lock"]
        new = latest.extras([*self._of_sizer(), *products])
        return all(any(product.is_relative_to(path) for product in products) for path in new)

    def _outputs(self) -> list[Path]:
        images = self.workdir.budget.images.values()
        return [path for image in images for path in image.outputs.values()]

    def _of_sizer(self) -> list[Path]:
        folders = (self.workdir.root, self.workdir.budget.path.parent.resolve(), Path.cwd())
        return [self.cache, *(folder / ".sizer" for folder in folders)]

    def _has_old_builds_outside(self) -> bool:
        found = map(self.workdir.cargo, self.workdir.budget.images.values())
        folders = [cargo.build for cargo in found if cargo]
        return any(map(os.path.lexists, (*folders, *self._outputs())))


@dataclass
class InPlace:
    """Runs builds in the user's folder, and confirms that each makes the file that is there.

    A build that leaves the file alone may have had nothing to do, or may no longer make it. So the
    file is moved aside and the build is run again: Cargo then links it back at no cost, make and
    Ninja link it anew, and a build that does not know it leaves it missing.
    """

    images: Sequence[ImageBudget]
    shell: Shell
    _command: str | None = None  # the last that was run
    _failure: BuildFailed | None = None
    _before: dict[Path, Stamp] = field(default_factory=dict)
    _after: dict[Path, Stamp] = field(default_factory=dict)

    def build(self, image: ImageBudget, env: Mapping[str, str], copied: Sequence[Path]) -> bool:
        """Return whether the build is known to make the image's file. Raises BuildFailed.

        It must make the programs in `copied` too, from which it makes that file. Images in
        a row that share a command are built once.
        """
        assert image.build
        file = image.main_output
        is_untouched = file in self._after and self._after[file] == _stamp(file)
        if self._command != image.build or not is_untouched:
            self._run(image, image.build, env, copied)
        if self._failure:
            raise self._failure
        for program in copied:
            if _stamp(program) and not self._makes(program, image, env):
                raise BuildFailed(
                    f"the build succeeded, but uses {program}, which it did not write",
                    f"Name the program that Cargo builds now in build {image.where}.",
                )
        return _stamp(file) is not None and self._makes(file, image, env)

    def forget(self) -> None:
        """The sources have changed, so the last run no longer counts."""
        self._command = None

    def _run(
        self, image: ImageBudget, command: str, env: Mapping[str, str], copied: Sequence[Path]
    ) -> None:
        files = [each.main_output for each in (image, *self.images) if each.build == command]
        files += copied
        self._command, self._failure = command, None
        self._before = {file: _stamp(file) for file in files}
        try:
            self.shell.build(command, image.folder, env, image.name)
        except BuildFailed as failure:
            self._failure = failure
        self._after = {file: _stamp(file) for file in files}

    def _makes(self, file: Path, image: ImageBudget, env: Mapping[str, str]) -> bool:
        if _stamp(file) != self._before.get(file):
            return True
        self.shell.progress(f"{file.name} was up to date. Confirming that this build makes it")
        with _moved_aside(file.resolve()), suppress(BuildFailed):
            self.shell.run(image.build or "", image.folder, env, image.name, show=False)
            self._after = {each: _stamp(each) for each in self._after}
            return file.is_file()
        return False


@contextmanager
def _moved_aside(file: Path) -> Iterator[None]:
    """The file comes back, unless another has taken its place."""
    aside = file.with_name(f".{file.name}.sizer")
    try:
        file.replace(aside)
    except PermissionError:
        raise HeldOpen(
            f"{file} cannot be moved aside to confirm that the build makes it",
            "Close the debugger or other program that has it open.",
        ) from None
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
    key, stamp = image.main_key, _stamp(image.main_output)
    age = f" (last changed {_ago(stamp[0] / 1e9)})" if stamp else ""
    if instead:
        names = ", ".join(os.path.relpath(path, image.folder) for path in instead)
        fix = f"It wrote {names}. Set {key} {image.where}."
        if target and instead[0].is_relative_to(target) != image.main_output.is_relative_to(target):
            fix = f"Cargo's target folder is {target}. {fix}"
    else:
        fix = f"Check {key} and build {image.where}."
    return BuildFailed(f"the build succeeded, but did not write {image.main_name}{age}", fix)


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
    return sorted(filter(is_program, newer), key=stamps.__getitem__, reverse=True)[:_MAX_SUGGESTED]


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
