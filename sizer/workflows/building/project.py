"""The user's own folder, and the variables and toolchain that its builds get."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from sizer.budget import Budget, ImageBudget
from sizer.locks import passing_turn, turn_in
from sizer.projects.cargo.folders import CargoFolders, cargo_folders
from sizer.projects.cargo.settings import ask_rustc, toolchain_override
from sizer.vcs.checkout import Checkout
from sizer.vcs.git import ask, plain_environment
from sizer.workflows.building.cache import Setting
from sizer.workflows.building.cargo_twin import Compiled
from sizer.workflows.building.in_place import is_program
from sizer.workflows.building.isolation import named_paths
from sizer.workflows.building.outputs import folder_of, main_output
from sizer.workflows.building.sandbox import Job
from sizer.workflows.building.variables import DATE


@dataclass
class Project:
    budget: Budget
    checkout: Checkout | None
    date: int | None
    _cargo: dict[tuple[str, Path], CargoFolders | None] = field(default_factory=dict)
    _settings: dict[str, Setting] = field(default_factory=dict)

    @cached_property
    def root(self) -> Path:
        return self.checkout.root if self.checkout else self.budget.path.parent.resolve()

    @cached_property
    def env(self) -> dict[str, str]:
        return plain_environment()

    def root_of(self, image: ImageBudget) -> Path:
        """Outside git, a member of a Cargo workspace still needs the rest of it."""
        cargo = None if self.checkout else self.cargo(image)
        return cargo.workspace if cargo and self.root.is_relative_to(cargo.workspace) else self.root

    def cargo(self, image: ImageBudget) -> CargoFolders | None:
        key = image.build or "", main_output(image)
        if key not in self._cargo:
            found = cargo_folders(key[0], folder_of(image), key[1], self.env)
            self._cargo[key] = found[0] if found else None
        return self._cargo[key]

    def cargo_programs_named(self, image: ImageBudget) -> list[Path]:
        """Cargo's programs that the command names, as objcopy or espflash would need them."""
        cargo, command = self.cargo(image), image.build or ""
        if cargo is None:
            return []
        folders = (folder_of(image), cargo.run_in)
        named = {path for folder in folders for path in named_paths(command, folder, self.env)}
        made = {path for path in named if path.is_relative_to(cargo.target.resolve())}
        return sorted(filter(is_program, made - {main_output(image).resolve()}))

    def env_in_place(self, image: ImageBudget) -> dict[str, str]:
        return self.env | self._dated(image) | passing_turn(self.root)

    def setting(self, image: ImageBudget) -> Setting:
        if image.name not in self._settings:
            cargo = self.cargo(image)
            self._settings[image.name] = Setting(
                env=self.env | self._dated(image) | self._toolchain(image),
                rustc=ask_rustc(["--version"], cargo.run_in, self.env) if cargo else "",
                exact=image.zero_delta not in (None, "size", "symbols"),
            )
        return self._settings[image.name]

    def job(
        self, recipe: ImageBudget, image: ImageBudget, what: str, variables: Mapping[str, str]
    ) -> Job:
        """The build of `recipe` in a sandbox, with what the checkout's `image` is built with."""
        cargo, env = self.cargo(image), self.setting(image).env
        added = {name: value for name, value in env.items() if name not in self.env}
        compiled = Compiled.of(cargo) if cargo else None
        return Job(recipe, what, {**added, **variables}, cargo, compiled)

    @contextmanager
    def turn(self, image: ImageBudget, progress: Callable[[str], None]) -> Iterator[None]:
        """Keep other runs from building over the image's files until they are measured."""
        folders = [self.root]
        output = Path(os.path.realpath(main_output(image)))
        if not output.is_relative_to(self.root) and os.path.isdir(output.parent):  # noqa: PTH112
            folders.append(output.parent)  # other checkouts may build there too
        with ExitStack() as turns:
            for folder in sorted(folders):
                turns.enter_context(turn_in(folder, progress))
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
        override = toolchain_override(cargo.run_in if cargo else folder_of(image), self.env)
        if override is None:
            return {}
        if override.file and not ask(self.root, "check-ignore", "--", str(override.file)):
            return {}
        return {"RUSTUP_TOOLCHAIN": override.toolchain}
