"""Build in a twin of the user's checkout, which neither reads from that nor writes to it."""

import os
import weakref
from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, fields, replace
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

from sizer.budget import ImageBudget
from sizer.budget.measure import measure_build
from sizer.model.errors import SizerError
from sizer.model.snapshot import Snapshot
from sizer.processes import build_lock
from sizer.projects.cargo.workspace import CargoFolders, cargo_folders
from sizer.projects.relink import Link
from sizer.vcs.git import ask
from sizer.vcs.worktree import switch, twin_folder, worktree
from sizer.workflows.building.cargo import (
    CompiledCrates,
    reuse_pinned,
    twin_named_folders,
    twin_shared_folders,
)
from sizer.workflows.building.isolation import (
    TwinContents,
    Twins,
    named_paths,
    redirect_files,
    redirected_variables,
    require_no_outside_objects,
    require_no_outside_references,
    require_own_sources,
    shared_tools,
)
from sizer.workflows.building.overflow import lacks_room, link_of, links_with_room, measure_link
from sizer.workflows.building.shell import BuildFailed, Shell

_MAX_WORKSPACES = 8


@dataclass(frozen=True, kw_only=True)
class EditedImage(ImageBudget):
    """An image that a twin builds with other texts in some of the checkout's files."""

    texts: Mapping[Path, str]

    @classmethod
    def of(cls, image: ImageBudget, command: str, texts: Mapping[Path, str]) -> "EditedImage":
        keys = {each.name: getattr(image, each.name) for each in fields(image)}
        return replace(cls(**keys, texts=texts), build=command)


class KeptCrates:
    """Cargo's build folder of the last twin, from which the next takes what it can.

    Builds in a row share more with each other than with the checkout, which may never have been
    built: the proc-macros and build scripts, and each dependency that a setting leaves alone.
    """

    def __init__(self, root: Path) -> None:
        self._root, self._folder = root, ExitStack()
        self.compiled: CompiledCrates | None = None
        self.close = weakref.finalize(self, self._folder.close)

    def take(self, cargo: CargoFolders | None, variables: Collection[str] = ()) -> None:
        if not (cargo and cargo.build.is_dir()):
            return
        compiled, self.compiled = CompiledCrates.of(cargo), None
        self._folder.close()
        kept = self._folder.enter_context(twin_folder(self._root)) / "compiled"
        with suppress(OSError):  # it may be on another file system
            folder = compiled.folder.rename(kept)
            self.compiled = replace(compiled, folder=folder, variables=variables)


@dataclass(frozen=True)
class SandboxJob:
    """One image to build, and what the user's own build of it has that a twin lacks."""

    recipe: ImageBudget
    what: str  # such as "fw at 1a2b3c"
    variables: Mapping[str, str]  # added to the user's
    cargo: CargoFolders | None  # in the checkout
    compiled: CompiledCrates | None  # where pinned dependencies can be had
    kept: KeptCrates | None = None  # takes the twin's build folder at the end


@dataclass(frozen=True)
class FinishedBuild:
    """A measured image, while the project that it was built from is still there."""

    snapshot: Snapshot
    image: ImageBudget  # with the paths that this build had, which may be in a twin
    root: Path  # of the checkout, or of its twin
    env: Mapping[str, str]  # the build's variables
    cargo: CargoFolders | None
    notes: tuple[str, ...] = ()  # how it is not quite what the checkout would give


class Sandbox:
    """One state of the source in the folder `twin`, which must be filled already."""

    def __init__(
        self, root: Path, twin: Path, env: Mapping[str, str], shell: Shell, cleanup: ExitStack
    ) -> None:
        self._shell, self._cleanup = shell, cleanup
        self._twins = Twins(root, {root: twin}, env)
        self._twins.shared = shared_tools(self._twins)
        self._contents = TwinContents()
        self._is_redirected = False
        self._last: tuple[str, Path] | None = None
        self._failure: SizerError | None = None
        self._written: set[Path] = set()
        self.links: list[Link] = []  # of the last build, if one of them overflowed
        self._env = env  # of the last build
        self.cargo: CargoFolders | None = None  # of the last build

    def leave(self) -> None:
        """Let git restore the files that were redirected."""
        self._mark_rewritten("--no-assume-unchanged")

    def measure(self, job: SandboxJob, siblings: list[ImageBudget]) -> FinishedBuild:
        """`siblings` are the images of its budget. Those with its command are built with it."""
        recipe = job.recipe
        if isinstance(recipe, EditedImage):
            self._write(recipe.texts)
        if recipe.build:
            self._build(job, recipe.build, siblings)
        elif not self._twins.moved(recipe.main_output).exists():
            # As in the checkout, it may be made by the command of an image before it.
            before = takewhile(lambda each: each.name != recipe.name, siblings)
            for maker in [each for each in before if each.build][-1:]:
                self._build(replace(job, recipe=maker), maker.build or "", siblings)
        snapshot = self._measure_overflow(job) if self.links else None
        snapshot = snapshot or self._measure_files(job)
        loaded = snapshot.loaded.sections if snapshot.loaded else ()
        original = self._output(recipe, recipe.main_key)
        stored = b"\0".join(loaded) if loaded or self.links else original.read_bytes()
        notes = _about_lengths(self._twins.uneven(stored), job.what)
        twin = self._twins.moved(self._twins.root)
        return FinishedBuild(snapshot, self._in_twin(recipe), twin, self._env, self.cargo, notes)

    def _measure_overflow(self, job: SandboxJob) -> Snapshot | None:
        """None if the image fits and has all its files, and so only another image overflows."""
        image = self._in_twin(job.recipe)
        link = link_of(self._output(job.recipe, image.main_key), self.links)
        if not (link and link.overruns):
            if self._failure and not any(each.image and each.overruns for each in self.links):
                raise self._failure  # the program that overflows is none of the budget's
            if link is None or all(file.is_file() for file in image.outputs.values()):
                return None
        if not self._contents.prebuilt_here:
            data = link.elf.read_bytes()
            require_own_sources(self._twins, data, self._build_folders(job), job.what)
        return measure_link(image, link, self._twins.restored)

    def _measure_files(self, job: SandboxJob) -> Snapshot:
        recipe = job.recipe
        with TemporaryDirectory() as scratch:
            files: dict[str, Path | None] = dict.fromkeys(("elf", "bin", "map"))
            for key in recipe.outputs:
                files[key] = self._as_if_built_in_place(job, key, Path(scratch, key))
            copied = replace(recipe, elf=files["elf"], bin=files["bin"], map=files["map"])
            return measure_build(copied, built_at=self._output(recipe, recipe.main_key))

    def _write(self, texts: Mapping[Path, str]) -> None:
        for file, text in texts.items():
            copy = self._twins.moved(file)
            copy.parent.mkdir(exist_ok=True)
            copy.unlink(missing_ok=True)  # it may be read-only
            copy.write_bytes(text.encode(errors="surrogateescape"))

    def _in_twin(self, image: ImageBudget) -> ImageBudget:
        def moved(path: Path) -> Path:
            return self._twins.moved(image.absolute(path))

        return replace(
            image,
            file=moved(image.file),
            elf=image.elf and moved(image.elf),
            bin=image.bin and moved(image.bin),
            map=image.map and moved(image.map),
            partitions=image.partitions and moved(image.partitions),
            memory=tuple(map(moved, image.memory)),
            include_dirs=tuple(map(moved, image.include_dirs)),
        )

    def _build(self, job: SandboxJob, command: str, siblings: list[ImageBudget]) -> None:
        twins, recipe = self._twins, job.recipe
        folder = twins.moved(recipe.folder)
        output = recipe.main_output
        if self._last != (command, folder) or output not in self._written:
            env = self._env = self._prepare(job, command, folder, output)
            # Whatever is there afterwards was made by this command.
            built = [each for each in siblings if each.build == command and each != recipe]
            for key in recipe.outputs:
                self._output(recipe, key)
            self._written = {each.main_output for each in (recipe, *built)}
            for file in filter(twins.holds, map(twins.moved, self._written)):
                file.unlink(missing_ok=True)
            self._last, self._failure, self.links = (command, folder), None, []
            try:
                self._run(twins.redirected(command, folder), folder, env, job.what)
            except SizerError as failure:
                self._failure = failure
                if lacks_room(failure):
                    self.links = self._links_with_room(job, command, folder)
        if self._failure and not self.links:
            raise self._failure

    def _links_with_room(self, job: SandboxJob, command: str, folder: Path) -> list[Link]:
        def run(env: Mapping[str, str]) -> None:
            self._shell.progress(f"{job.what} does not fit. Linking it with more room")
            self._shell.run(self._twins.redirected(command, folder), folder, env, job.what, False)

        images = [self._twins.moved(file) for file in self._written]
        return links_with_room(run, self._env, images, self._cleanup, in_twin=True)

    def _run(self, command: str, folder: Path, env: Mapping[str, str], what: str) -> None:
        folder.touch()  # the file system's clock is coarser than the process's, and may be another
        start = folder.stat().st_mtime_ns
        try:
            self._shell.build(command, folder, env, what)
        finally:
            places = {*named_paths(command, folder, env), *self._contents.siblings}
            require_no_outside_objects(self._twins, places, folder, env, start, what)

    def _prepare(self, job: SandboxJob, command: str, folder: Path, output: Path) -> dict[str, str]:
        """Return the build's variables."""
        twins = self._twins
        if not folder.is_dir():
            raise BuildFailed(
                f"building {job.what} failed: it has no folder {job.recipe.file.parent}"
            )
        if not self._is_redirected:
            self._contents = redirect_files(
                twins, twins.moved(job.recipe.absolute(job.recipe.file))
            )
            self._is_redirected = True
            self._mark_rewritten("--assume-unchanged")  # or `git describe` would add "-dirty"
        moved = twin_named_folders(twins, folder, self._cleanup)
        moved = redirected_variables(twins, folder) | moved
        added = {name: twins.redirected(value, folder) for name, value in job.variables.items()}
        env = {**twins.env, **moved, **added, "OLDPWD": str(folder)}
        others = self._contents.cargo_places[:_MAX_WORKSPACES]
        command = twins.redirected(command, folder)
        found = cargo_folders(command, folder, twins.moved(output), env, others)
        require_no_outside_references(twins, command, folder, [each.run_in for each in found])
        if not found:
            return env
        self.cargo, private = twin_shared_folders(found, twins, self._cleanup)
        if job.kept:
            self._cleanup.callback(job.kept.take, self.cargo, set(added))
        if job.compiled and not any(self.cargo.build.glob("*")):
            with build_lock(twins.root, self._shell.progress):
                reuse_pinned(
                    job.compiled,
                    self.cargo,
                    twins,
                    harmless=self._build_folders(job),
                    variables={*moved, *added},
                    output=output,
                )
        return env | private

    def _build_folders(self, job: SandboxJob) -> list[Path]:
        """The user's, which dependencies that were compiled there still name."""
        outside = [own for own in self._twins.folders if own != self._twins.root]
        return [*outside, job.cargo.target, job.cargo.build] if job.cargo else outside

    def _output(self, recipe: ImageBudget, key: str) -> Path:
        path = recipe.outputs[key]
        for spelling in (path, Path(os.path.realpath(path))):
            if self._twins.holds(moved := self._twins.moved(spelling)):
                return moved
        raise SizerError(
            f"{getattr(recipe, key)} is outside the repository and Cargo's target folder, so "
            "building the base would overwrite it",
            f"Build inside the repository and change {key} {recipe.where}, or give --base DIR.",
        )

    def _as_if_built_in_place(self, job: SandboxJob, key: str, scratch: Path) -> Path:
        """The file, or a copy of it that names the user's folders in place of their twins."""
        file = self._output(job.recipe, key)
        if not file.is_file():
            raise _missing(job, key)
        data = file.read_bytes()
        if key == "elf" and job.recipe.build and not self._contents.prebuilt_here:
            require_own_sources(self._twins, data, self._build_folders(job), job.what)
        scratch.mkdir()
        (scratch / file.name).write_bytes(self._twins.restored(data))
        return scratch / file.name

    def _mark_rewritten(self, option: str) -> None:
        for file in self._contents.rewritten:
            ask(file.parent, "update-index", option, "--", file.name)


def _about_lengths(uneven: tuple[bytes, bytes] | None, what: str) -> tuple[str, ...]:
    """A longer path would make the base larger than it is, and so hide growth."""
    if uneven is None:
        return ()
    twin, own = (path.decode(errors="replace") for path in uneven)
    if len(uneven[0]) > len(uneven[1]):
        raise SizerError(
            f"{what} holds the path {twin}, which is longer than {own} and so changes its size",
            "Make the checkout's parent folder writable, name the checkout without links, or "
            "keep paths out of the firmware with -ffile-prefix-map or --remap-path-prefix.",
        )
    return (f"{what} holds {twin} in place of {own}, and so is a little smaller than it was.",)


def _missing(job: SandboxJob, key: str) -> SizerError:
    recipe, path = job.recipe, getattr(job.recipe, key)
    if recipe.build:
        return BuildFailed(
            f"building {job.what} did not make {path}", f"Check {key} and build {recipe.where}."
        )
    return SizerError(
        f"{path} is not in git, and there is no command to build {job.what}",
        f"Set build {recipe.where}, or give --base DIR.",
    )


@dataclass
class CommitTree:
    """One temporary worktree, which goes from commit to commit."""

    root: Path
    env: Mapping[str, str]
    shell: Shell
    cleanup: ExitStack
    _folder: Path | None = None
    _commit: str | None = None
    _sandbox: Sandbox | None = None
    _of_commit: ExitStack = field(default_factory=ExitStack)

    def __post_init__(self) -> None:
        self._kept = KeptCrates(self.root)

    @property
    def compiled(self) -> CompiledCrates | None:
        """Cargo's build folder of the commit before."""
        return self._kept.compiled

    def at(self, commit: str) -> Sandbox:
        if self._folder is None:
            self._folder = self.cleanup.enter_context(worktree(self.root, commit))
            self.cleanup.callback(self._of_commit.close)
            self.cleanup.callback(self._kept.close)
        if self._sandbox is None or commit != self._commit:
            self._leave()
            switch(self.root, self._folder, commit)
            self._commit = commit
            self._sandbox = Sandbox(self.root, self._folder, self.env, self.shell, self._of_commit)
        return self._sandbox

    def _leave(self) -> None:
        sandbox, self._sandbox = self._sandbox, None
        if sandbox is None:
            return
        sandbox.leave()
        self._kept.take(sandbox.cargo)
        self._of_commit.close()
