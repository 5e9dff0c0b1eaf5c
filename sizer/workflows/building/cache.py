"""Snapshots of commits, kept by all that decides what a commit's build gives."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from sizer._version import __version__
from sizer.budget import ImageBudget
from sizer.files import read_bytes, read_text, write_atomic
from sizer.model.errors import SizerError
from sizer.model.snapshot import FORMAT, Snapshot
from sizer.projects.cargo.config import config_files
from sizer.store.file import decode_snapshot, encode_snapshot
from sizer.vcs.git import ask, find_checkout
from sizer.workflows.publishing import for_storing

_COMPILER = re.compile(r"(.*-)?(cc|gcc|g\+\+|clang|ld|ld\.lld|armclang|iccarm)(\.exe)?")

# These describe the terminal or the login, and differ from one window to the next.
_SESSION_VARIABLES = re.compile(
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|(COLOR)?TERM(_\w+)?|NO_COLOR|LS_COLORS|DISPLAY|WINDOWID"
    r"|(SSH|GPG|TMUX|DBUS|ITERM|KITTY|KONSOLE|GNOME|VTE|VSCODE|WT|WSL|XDG_SESSION|PYTEST)(_\w+)?"
    r"|SESSIONNAME|CLIENTNAME|LOGONSERVER|PROMPT|EFC_\w+|PSMODULEPATH"
    r"|STY|PS\d|XAUTHORITY|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|SECURITYSESSIONID"
    r"|GIT_(AUTHOR_\w+|COMMITTER_\w+|CONFIG_GLOBAL)|CARGO_TERM_\w+|MFLAGS|MAKELEVEL|OPENBLAS_NUM_THREADS|"
    r"MAKE_TERM(OUT|ERR)"
)
# These describe one CI job. They count for a commit whose own files mention them.
_JOB_VARIABLES = (
    "(GITHUB|GITEA|FORGEJO|RUNNER|ACTIONS|INPUT|CI|GITLAB|FF|BUILDKITE|CIRCLE|JENKINS|BITBUCKET"
    "|STATS|SIZER_CI)_[A-Z0-9_]+"
    "|BUILD_(ID|NUMBER|URL|TAG|DISPLAY_NAME)|JOB_(NAME|BASE_NAME|CONTAINER_NAME|URL)|CHANGE_[A-Z_]+"
    "|BRANCH_NAME|GIT_(COMMIT|BRANCH|DEPTH|STRATEGY)|HOSTNAME|ImageVersion|TMPDIR|TMP|TEMP"
)
_NOT_BUILT_FROM = (
    ":(exclude).github", ":(exclude).gitlab*", ":(exclude).circleci", ":(exclude).buildkite",
    ":(exclude)*Jenkinsfile", ":(exclude)bitbucket-pipelines.yml", ":(exclude)*.md",
    ":(exclude)*.rst", ":(exclude).gitea", ":(exclude).forgejo",
)  # fmt: skip
DATE = "SOURCE_DATE_EPOCH"


@dataclass(frozen=True)
class BuildEnvironment:
    """What an image's builds get from this machine, whatever the commit."""

    env: Mapping[str, str]
    rustc: str  # its version, in a Cargo project
    exact: bool  # dates and paths must be the same, and not only as long


@dataclass(frozen=True)
class SnapshotCache:
    """An entry is COMMIT-KEY.json. COMMIT-KEY.sources describes its sources outside the
    repository, and COMMIT.variables lists the CI variables that COMMIT names.

    A fork's job can restore a CI cache, so no entry ever holds the firmware's bytes.
    """

    folder: Path
    root: Path  # of the repository
    is_write_only: bool = False

    def find(
        self, commit: str, recipe: ImageBudget, environment: BuildEnvironment
    ) -> tuple[Snapshot, Path] | None:
        """The entry and its file, or None if it is missing, stale or damaged."""
        if self.is_write_only:
            return None
        with suppress(SizerError):
            mentioned = read_text(self._variables_file(commit)).split()
            path = self._path(commit, recipe, environment, mentioned)
            snapshot = decode_snapshot(read_bytes(path), str(path))
            then = read_text(path.with_suffix(".sources")).split("\n")
            # A source may be missing, such as that of a crate which head no longer uses.
            marks = zip(then, self._outside_sources(snapshot), strict=False)
            is_current = all(old == new for old, new in marks if old and new)
            if snapshot.commit and snapshot.commit.id == commit and is_current:
                return snapshot, path
        return None

    def keep(self, snapshot: Snapshot, recipe: ImageBudget, environment: BuildEnvironment) -> Path:
        """Raises SizerError if it cannot be written."""
        assert snapshot.commit
        commit = snapshot.commit.id
        if not os.path.lexists(self.folder):
            write_atomic(self.folder / ".gitignore", b"*\n", renew=True)
        mentioned = _job_variables_in(self.root, commit)
        path = self._path(commit, recipe, environment, mentioned)
        write_atomic(self._variables_file(commit), "\n".join(mentioned).encode(), renew=True)
        sources = "\n".join(self._outside_sources(snapshot))
        write_atomic(path.with_suffix(".sources"), sources.encode(), renew=True)
        entry = replace(snapshot, accepted=None, image_name=recipe.name)
        stored = for_storing(entry, find_checkout(self.root))
        write_atomic(path, encode_snapshot(stored), renew=True)
        return path

    def _outside_sources(self, snapshot: Snapshot) -> Iterator[str]:
        names = {file.whole for file in snapshot.source.files}
        names.update(name for unit in snapshot.clues.compiled for name in unit.files)
        for path in map(Path, sorted(names)):
            if path.is_absolute() and not path.is_relative_to(self.root):
                yield _fingerprint(path)

    def _variables_file(self, commit: str) -> Path:
        return self.folder / f"{commit}.variables"

    def _path(
        self, commit: str, recipe: ImageBudget, environment: BuildEnvironment, mentioned: list[str]
    ) -> Path:
        env, root = environment.env, str(self.root)
        configs = [f for f in config_files(recipe.folder) if not f.is_relative_to(self.root)]
        paths = {"folder": recipe.folder, **recipe.outputs}
        parts = [
            [__version__, FORMAT],
            [recipe.build, recipe.chip, recipe.packer, recipe.page_size],
            {key: str(path).removeprefix(root) for key, path in paths.items()},
            {
                name: value.replace(root, "\0")
                for name, value in _relevant_variables(env, recipe.build or "", mentioned).items()
            },
            [environment.rustc, _compilers(env.get("PATH", ""))],
            [hashlib.sha256(read_bytes(file)).hexdigest() for file in configs],
            [root, env.get(DATE)] if environment.exact else [len(os.fsencode(root)), DATE in env],
        ]
        key = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
        return self.folder / f"{commit}-{key[:16]}.json"


def _fingerprint(file: Path) -> str:
    """Its size and one byte of its hash, which is too little to test guesses of a secret."""
    with suppress(SizerError):
        if os.path.isfile(file):  # noqa: PTH113
            data = read_bytes(file)
            return f"{len(data)} {hashlib.sha256(data).digest()[0]}"
    return ""


@cache
def _compilers(search_path: str) -> list[tuple[str, int]]:
    """Names and sizes, so that an upgrade is not taken for a change in the source."""
    found = []
    for folder in search_path.split(os.pathsep):
        with suppress(OSError), os.scandir(folder) as entries:
            named = (entry for entry in entries if _COMPILER.fullmatch(entry.name))
            found += [(entry.name, entry.stat().st_size) for entry in named if entry.is_file()]
    return sorted(found)


def _job_variables_in(root: Path, commit: str) -> list[str]:
    """The variables of a CI job that the commit's files name, other than its CI's own files."""
    search = ("grep", "--no-line-number", "--no-column", "--color=never", "-h", "-o", "-I", "-w")
    found = ask(root, *search, "-E", "-e", _JOB_VARIABLES, commit, "--", *_NOT_BUILT_FROM)
    return sorted(set((found or "").split()))


def _relevant_variables(
    env: Mapping[str, str], command: str, mentioned: Collection[str]
) -> dict[str, str]:
    """The variables that tell two builds apart: all but those of the session and the CI job."""
    named = {*re.findall(r"[$%]\{?(\w+)", command), *mentioned} - {"PWD"}
    return {
        name: value
        for name, value in env.items()
        if name != DATE
        and (
            name in named
            or not (_SESSION_VARIABLES.fullmatch(name) or re.fullmatch(_JOB_VARIABLES, name))
        )
    }
