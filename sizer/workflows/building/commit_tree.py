"""One temporary worktree, which goes from commit to commit."""

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from sizer.vcs.worktree import switch, twin_folder, worktree
from sizer.workflows.building.cargo_twin import Compiled
from sizer.workflows.building.sandbox import Sandbox
from sizer.workflows.building.shell import Shell


@dataclass
class CommitTree:
    root: Path
    env: Mapping[str, str]
    shell: Shell
    cleanup: ExitStack
    compiled: Compiled | None = None  # Cargo's build folder of the commit before
    _folder: Path | None = None
    _commit: str | None = None
    _sandbox: Sandbox | None = None
    _of_commit: ExitStack = field(default_factory=ExitStack)
    _of_compiled: ExitStack = field(default_factory=ExitStack)

    def at(self, commit: str) -> Sandbox:
        if self._folder is None:
            self._folder = self.cleanup.enter_context(worktree(self.root, commit))
            self.cleanup.callback(self._of_commit.close)
            self.cleanup.callback(self._of_compiled.close)
        if self._sandbox is None or commit != self._commit:
            self._leave()
            switch(self.root, self._folder, commit)
            self._commit = commit
            self._sandbox = Sandbox(self.root, self._folder, self.env, self.shell, self._of_commit)
        return self._sandbox

    def _leave(self) -> None:
        """Neighbouring commits share more dependencies with each other than with the checkout."""
        sandbox, self._sandbox = self._sandbox, None
        if sandbox is None:
            return
        sandbox.leave()
        if sandbox.cargo and sandbox.cargo.build.is_dir():
            compiled, self.compiled = Compiled.of(sandbox.cargo), None
            self._of_compiled.close()
            kept = self._of_compiled.enter_context(twin_folder(self.root)) / "compiled"
            with suppress(OSError):  # it may be on another file system
                self.compiled = replace(compiled, folder=compiled.folder.rename(kept))
        self._of_commit.close()
