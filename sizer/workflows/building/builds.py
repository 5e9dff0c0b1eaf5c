"""The three ways to get a measured image, and what each knows about where it came from."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from dataclasses import replace as replace_field
from pathlib import Path

from msgspec.structs import replace

from sizer.budget import Budget, ImageBudget
from sizer.budget.edits import in_force, rules_of
from sizer.budget.judge import place_head
from sizer.budget.measure import measure_build
from sizer.model.errors import SizerError
from sizer.model.snapshot import Commit, Snapshot
from sizer.model.verdict import Origin
from sizer.projects.relink import Link
from sizer.vcs.git import Checkout, commit_of, find_checkout, plain_environment, why_no_checkout
from sizer.vcs.worktree import tree_copy
from sizer.workflows.building.cache import SnapshotCache
from sizer.workflows.building.isolation import NotIsolated
from sizer.workflows.building.old_budget import BudgetAtCommit
from sizer.workflows.building.overflow import lacks_room, links_with_room, measure_link
from sizer.workflows.building.provenance import (
    may_have_changed_options,
    other_options,
    other_setup,
    require_current,
    require_same_modules,
)
from sizer.workflows.building.sandbox import CommitTree, FinishedBuild, Sandbox
from sizer.workflows.building.settings import with_settings
from sizer.workflows.building.shell import BuildFailed, Shell
from sizer.workflows.building.workdir import (
    CheckoutWatch,
    HeldOpen,
    InPlace,
    Workdir,
    newer_programs,
    not_written,
)
from sizer.workflows.project import require_build

DEFAULT_CACHE = Path(".sizer", "cache")


@dataclass(frozen=True)
class Built:
    snapshot: Snapshot
    origin: Origin
    notes: tuple[str, ...] = ()
    cache_file: Path | None = None  # where the snapshot is kept as its commit's


class NoSuchImage(SizerError):
    """The image is newer than the commit that was asked for."""


@contextmanager
def open_builds(
    budget: Budget,
    *,
    progress: Callable[[str], None] = lambda message: None,
    show_output: bool = False,
    cache: str | os.PathLike[str] | None = None,
    date: int | None = None,
    variables: Mapping[str, str] = {},
    with_code: bool = False,
) -> Iterator["Builds"]:
    """All that is made for the builds is removed at the end, whatever ends them.

    With `show_output`, builds write to stderr. They all get `variables`, and `date` or else the
    time of HEAD. `with_code` builds each commit anew, since the cache holds no code.
    """
    folder = budget.path.parent.resolve()
    checkout = find_checkout(folder)
    date = date or (checkout.head.time if checkout else None)
    workdir = Workdir(budget, checkout, date, {**plain_environment(), **variables})
    store = SnapshotCache(Path(cache or folder / DEFAULT_CACHE).resolve(), workdir.root, with_code)
    with ExitStack() as cleanup:
        yield Builds(workdir, store, Shell(progress, show_output), cleanup)


class Builds:
    """Each method raises BuildFailed if the build does, and SizerError for all else.

    A link that fails only for lack of room is measured, and its snapshot has `overruns`.
    """

    def __init__(
        self, workdir: Workdir, cache: SnapshotCache, shell: Shell, cleanup: ExitStack
    ) -> None:
        self._workdir, self._cache, self._shell = workdir, cache, shell
        self._images = list(workdir.budget.images.values())
        self._cleanup = cleanup
        self._overflow_sandbox: Sandbox | None = None
        self._in_place = InPlace(self._images, shell)
        self._watch = CheckoutWatch(workdir, cache.folder)
        self._commits = CommitTree(workdir.root, workdir.env, shell, cleanup)

    @property
    def checkout(self) -> Checkout | None:
        return self._workdir.checkout

    def require_checkout(self) -> Checkout:
        if self.checkout is None:
            raise SizerError(
                f"other commits cannot be built: {why_no_checkout(self._workdir.root)}",
                "Run this in a git checkout that has a commit.",
            )
        return self.checkout

    def working_tree(self, image: ImageBudget, build: bool = True) -> Built:
        """The image as the user's folder builds it now. Without `build`, its files as they are."""
        head = self.checkout.head if self.checkout else None
        with self._workdir.lock(image, self._shell.progress):
            self._watch.start()
            is_built = build and bool(image.build)
            snapshot = self._built_or_overflowed(image) if is_built else self._as_found(image)
            if not is_built:
                require_current(image, snapshot, self._workdir.root, self.checkout)
            origin = Origin(
                how="built" if is_built else "given",
                commit=head.id if head else None,
                edited=self._watch.edited,
                file=image.main_name,
            )
            # A file that sizer did not build may be left from any commit.
            if is_built:
                snapshot = replace(snapshot, commit=head, edited=bool(origin.edited))
            built = Built(snapshot, origin)
            if is_built and self._watch.saw_only_the_commit(image):
                return self._stored_in_cache(built, image, image)
            return built

    def at(self, image: ImageBudget, commit: Commit, like: Snapshot | None = None) -> Built:
        """The image at `commit`, as that commit's budget builds it, or else as today's does.

        `like` is the working tree's build, with which it must be comparable. Raises NoSuchImage
        for a newer image.
        """
        old_budget = BudgetAtCommit(self.require_checkout().root, commit.id, self._workdir.budget)
        then = old_budget.recipe_of(image)
        errors: list[SizerError] = []
        for recipe in _recipes(then, image):
            try:
                built = self._from_cache(recipe, image, commit, like)
                if built:
                    self._shell.progress(f"Taking {image.name} at {commit.id[:12]} from the cache")
                else:
                    built = self._build_commit(recipe, image, commit, old_budget)
            except SizerError as error:
                errors.append(error)
                continue
            if like and not image.build:
                self.require_same_options(image, built.snapshot, like)
            elif like and (difference := other_setup(built.snapshot, like)):
                self._require_tracked_cause(image, like, difference)
            notes = [f"The base is built with head's settings: {e.message}." for e in errors]
            return _with_old_budget(built, image, then, old_budget, notes)
        if then or isinstance(errors[0], NotIsolated):
            raise errors[0]
        old_budget.require_newer(image, errors[0])
        raise NoSuchImage(f"{commit.id[:12]} has no image {image.name}")

    def cached(self, image: ImageBudget, commit: Commit) -> Built | None:
        """What `at` gives, if that takes no build."""
        old_budget = BudgetAtCommit(self.require_checkout().root, commit.id, self._workdir.budget)
        then = old_budget.recipe_of(image)
        built = self._from_cache(then or image, image, commit, None)
        return built and _with_old_budget(built, image, then, old_budget, [])

    def removed_images(self, commit: Commit) -> tuple[str, ...]:
        """The images of the commit's budget file that today's has under no name."""
        return BudgetAtCommit(self.require_checkout().root, commit.id, self._workdir.budget).removed

    def require_same_options(self, image: ImageBudget, base: Snapshot, head: Snapshot) -> None:
        """Raise if a given base has other options than head, and no tracked change explains it."""
        difference = other_options(base, head)
        if difference is None:
            return
        checkout, commit = self.checkout, None if base.edited else base.commit
        if checkout and commit and commit_of(checkout.root, commit.id):
            if not may_have_changed_options(checkout, commit.id):
                raise _unexplained(difference, "Build both in the same way.")
        elif image.growth_limits or image.max_stack_growth is not None:
            raise _unexplained(
                difference,
                "Build both in the same way. If the change is meant, give --base GIT_REF, or a "
                "snapshot of a commit that this checkout has.",
            )

    def _require_tracked_cause(self, image: ImageBudget, head: Snapshot, difference: str) -> None:
        """The base is built from its commit alone. So head must come out the same that way."""
        fix = (
            "Head's folder may hold a cached setting or a file that git does not track. Put that "
            f"setting into build {image.where}, or remove it and build from clean."
        )
        clean = self.variant(image, {}, "from its tracked files alone", only_tracked=True)
        if other_setup(clean.snapshot, head):
            raise _unexplained(difference, fix)

    def variant(
        self,
        image: ImageBudget,
        variables: Mapping[str, str],
        label: str = "",
        only_tracked: bool = False,
    ) -> Built:
        """The image from a clean copy of the working tree, with these variables added."""
        workdir, what = self._workdir, f"{image.name} ({label})" if label else image.name
        require_build(image)
        self._watch.start()
        with ExitStack() as cleanup:
            sandbox = self._copy_of_tree(image, cleanup, only_tracked)
            build = sandbox.measure(workdir.job(image, image, what, variables), [])
            snapshot = _with_project_facts(build, sandbox.links)
        commit = self.checkout.head.id if self.checkout else None
        origin = Origin(how="built", commit=commit, edited=self._watch.edited, file=image.main_name)
        return Built(snapshot, origin, build.notes)

    def _copy_of_tree(
        self, image: ImageBudget, cleanup: ExitStack, only_tracked: bool = False
    ) -> Sandbox:
        root = self._workdir.root_of(image)
        outputs = [path for each in (image, *self._images) for path in each.outputs.values()]
        twin = cleanup.enter_context(tree_copy(root, self.checkout, outputs, only_tracked))
        return Sandbox(root, twin, self._workdir.env, self._shell, cleanup)

    def _built_or_overflowed(self, image: ImageBudget) -> Snapshot:
        try:
            return self._build_in_place(image)
        except BuildFailed as failure:
            return self._overflowed(image, failure)
        except HeldOpen:
            if clean := self._same_from_clean(image):
                return clean
            raise

    def _overflowed(self, image: ImageBudget, failure: BuildFailed) -> Snapshot:
        """The working tree's image, if its build has failed for lack of room and nothing else.

        Raises `failure` otherwise.
        """
        if not lacks_room(failure):
            raise failure
        workdir, shell = self._workdir, self._shell
        env = workdir.env_in_place(image)

        def run(variables: Mapping[str, str]) -> None:
            shell.progress(f"{image.name} does not fit. Linking it with more room")
            shell.run(image.build or "", image.folder, variables, image.name, show=False)

        # The user's folder has all objects compiled. rustc would leave its temporary files there.
        if not workdir.cargo(image):
            links = links_with_room(run, env, [image.main_output], self._cleanup, in_twin=False)
            if not links:
                raise failure
            if link := next((each for each in links if each.image and each.overruns), None):
                snapshot = measure_link(image, link)
                return _with_project_facts(FinishedBuild(snapshot, image, workdir.root, env, None))
        # The build has to go past the link that overflows, which only a copy of the tree may do.
        sandbox = self._overflow_sandbox or self._copy_of_tree(image, self._cleanup)
        self._overflow_sandbox = sandbox
        job = workdir.job(image, image, f"{image.name} in a copy of the tree", {})
        build = sandbox.measure(job, self._images)
        if not sandbox.links:
            raise failure
        return _with_project_facts(build, sandbox.links)

    def _build_in_place(self, image: ImageBudget) -> Snapshot:
        env = self._workdir.env_in_place(image)
        copied = self._workdir.cargo_programs_named(image)
        is_confirmed = self._in_place.build(image, env, copied)
        if written := self._watch.written_sources():
            name = os.path.relpath(written[0], self._workdir.root)
            self._shell.progress(f"{name} was written during the build, so it is run again.")
            self._in_place.forget()
            is_confirmed = self._in_place.build(image, env, copied)
            self._watch.written_sources()
        return self._measured(image) if is_confirmed else self._confirmed_by_a_clean_build(image)

    def _as_found(self, image: ImageBudget) -> Snapshot:
        """The files as they are. Cargo may still have its record of them."""
        workdir, snapshot = self._workdir, measure_build(image)
        cargo = workdir.cargo(image) if snapshot.has_rust else None
        build = FinishedBuild(snapshot, image, workdir.root, workdir.env, cargo)
        return with_settings(build, is_fresh=False)

    def _measured(self, image: ImageBudget) -> Snapshot:
        """The files that a build in the user's folder has just made."""
        workdir = self._workdir
        env, cargo = workdir.env_in_place(image), workdir.cargo(image)
        build = FinishedBuild(measure_build(image), image, workdir.root, env, cargo)
        return _with_project_facts(build)

    def reported(self, image: ImageBudget, find_elf: Callable[[str], Path]) -> tuple[Snapshot, str]:
        """Build in the user's folder with a command that tells which file it made.

        `find_elf` reads that from the command's output, which is returned too.
        """
        assert image.build
        with self._workdir.lock(image, self._shell.progress):
            env = self._workdir.env_in_place(image)
            try:
                output = self._shell.run(image.build, image.folder, env, image.name, show=False)
            except BuildFailed as failure:
                return self._overflowed(image, failure), failure.output
            return self._measured(replace_field(image, elf=find_elf(output))), output

    def _confirmed_by_a_clean_build(self, image: ImageBudget) -> Snapshot:
        """A build may copy the file in a step that it skips while all else is up to date."""
        file, cargo = image.main_output, self._workdir.cargo(image)
        target = cargo.target if cargo else None
        instead = newer_programs(file, target)
        is_cargos = target and (instead or file.is_relative_to(target))
        if file.is_file() and not is_cargos and (clean := self._same_from_clean(image)):
            return clean
        raise not_written(image, instead, target)

    def _same_from_clean(self, image: ImageBudget) -> Snapshot | None:
        """A clean build, if it comes out as the file in the user's folder."""
        found = measure_build(image)
        with suppress(SizerError):
            clean = self.variant(image, {}, "from clean, to confirm its file").snapshot
            return clean if _sizes(clean) == _sizes(found) else None
        return None

    def _from_cache(
        self, recipe: ImageBudget, image: ImageBudget, commit: Commit, like: Snapshot | None
    ) -> Built | None:
        found = self._cache.find(commit.id, recipe, self._workdir.environment(image))
        if found is None or (like and like.toolchain != found[0].toolchain):
            return None
        origin = Origin(how="cached", commit=commit.id, file=recipe.main_name)
        return Built(replace(found[0], commit=commit), origin, cache_file=found[1])

    def _build_commit(
        self, recipe: ImageBudget, image: ImageBudget, commit: Commit, old_budget: BudgetAtCommit
    ) -> Built:
        require_same_modules(recipe, self._workdir.root, commit.id, self._workdir.env)
        sandbox = self._commits.at(commit.id)
        siblings = self._images if recipe is image else old_budget.siblings_of(recipe)
        job = self._workdir.job(recipe, image, f"{image.name} at {commit.id[:12]}", {})
        job = replace_field(job, compiled=self._commits.compiled or job.compiled)
        build = sandbox.measure(job, siblings)
        is_given = not recipe.build and old_budget.has(recipe.main_output)
        origin = Origin(
            how="given" if is_given else "built", commit=commit.id, file=recipe.main_name
        )
        built = Built(
            replace(_with_project_facts(build, sandbox.links), commit=commit), origin, build.notes
        )
        return built if build.notes else self._stored_in_cache(built, recipe, image)

    def _stored_in_cache(self, built: Built, recipe: ImageBudget, image: ImageBudget) -> Built:
        """A cache that cannot be written costs only time."""
        try:
            file = self._cache.keep(built.snapshot, recipe, self._workdir.environment(image))
        except SizerError as error:
            return replace_field(built, notes=(f"The snapshot is not cached: {error.message}.",))
        return replace_field(built, cache_file=file)


def _with_project_facts(build: FinishedBuild, links: Sequence[Link] = ()) -> Snapshot:
    """The snapshot, with what only its project can tell. Every build passes through here once.

    A commit's files are gone afterwards, so what is added here is all that the cache keeps.
    """
    snapshot = with_settings(build, links)
    with suppress(SizerError):  # `check` reports what is wrong with head's budget
        placed = place_head(build.image, snapshot).snapshot
        snapshot = replace(snapshot, capacities=placed.capacities)
    return snapshot


def _unexplained(difference: str, fix: str) -> SizerError:
    return SizerError(f"{difference}, and no tracked change explains that", fix)


def _recipes(then: ImageBudget | None, now: ImageBudget) -> list[ImageBudget]:
    """Those to try, in order."""
    if then is None:
        return [now]
    old, new = ((each.build, each.packing, each.outputs) for each in (then, now))
    return [then] if old == new else [then, now]


def _with_old_budget(
    built: Built,
    image: ImageBudget,
    then: ImageBudget | None,
    old_budget: BudgetAtCommit,
    notes: list[str],
) -> Built:
    if then and (then.name, then.file) != (image.name, image.file):
        notes.append(f"At {old_budget.commit[:12]} it is the image {then.name} of {then.file}.")
    # Where the commit's budget cannot be read, what it accepted is not known.
    accepted = None if old_budget.is_unreadable else ()
    snapshot = replace(
        built.snapshot,
        accepted=in_force(then) if then else accepted,
        image_name=(then or image).name,
        rules=rules_of(then) if then else None,
    )
    if then and then.capacity is not None:  # also if it had to be built as today's budget says
        snapshot = replace(snapshot, capacities=snapshot.capacities | {"capacity": then.capacity})
    return replace_field(built, snapshot=snapshot, notes=(*built.notes, *notes))


def _sizes(snapshot: Snapshot) -> object:
    sections = [(each.header.name, each.header.size) for each in snapshot.sections]
    return snapshot.image.length, sections
