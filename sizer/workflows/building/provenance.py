"""What a build's own file shows of how it came about: from which sources, with which options."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import filterfalse
from pathlib import Path, PurePosixPath

from sizer.analysis.settings import BOOKKEEPING_OPTION
from sizer.budget import ImageBudget
from sizer.model.errors import SizerError
from sizer.model.snapshot import Snapshot
from sizer.projects.clues import existing, files_in, text_of
from sizer.readers.elf import read_elf
from sizer.vcs.git import Checkout, ask, git
from sizer.workflows.building.isolation import NotIsolated
from sizer.workflows.building.shell import BuildFailed
from sizer.workflows.building.workdir import is_program

# No such file can hold a compiler's option. CMakeLists.txt can.
_SOURCE_OR_TEXT = re.compile(
    r"(?i).*\.(?:[chs]|cc|[ch]pp|[ch]xx|hh|ino|md|rst|(?<!CMakeLists\.)txt)", re.DOTALL
)
# A line of a diff that is neither a heading, nor blank, nor a remark.
_CHANGED_LINE = re.compile(r"^(?!\+\+\+ |--- )[+-][ \t]*[^#\s]", re.MULTILINE)


class OtherModules(BuildFailed, NotIsolated):
    """The commit pins other versions of what lies outside the repository."""


def require_same_modules(
    recipe: ImageBudget, root: Path, commit: str, env: Mapping[str, str]
) -> None:
    """Raise if the commit has another west manifest, since its build would get today's modules."""
    command = recipe.build or ""
    starts = (recipe.folder, Path(env.get("ZEPHYR_BASE", root)))
    folders = (folder for start in starts for folder in (start, *start.parents))
    config = next(iter(existing(folder / ".west/config" for folder in folders)), None)
    if not (command and (config or "ZEPHYR_BASE" in env or re.search(r"\bwest\b", command))):
        return
    # In a workspace around the checkout, `west update` reads the checkout's manifest.
    is_shared = config is not None and not config.is_relative_to(root)
    if "west init" in command and "west update" in command and not is_shared:
        return
    named = re.search(r"^file\s*=\s*(\S+)", text_of(config) if config else "", re.MULTILINE)
    manifest = named[1] if named else "west.yml"
    files = (
        f":(glob)**/{manifest}",
        ":(glob)**/submanifests/*.yml",
        ":(glob)**/submanifests/*.yaml",
    )
    plain = ("--no-color", "--no-ext-diff", "--unified=0")
    if _CHANGED_LINE.search(git(root, "diff", *plain, commit, "--", *files)):
        raise OtherModules(
            f"{commit[:12]} has another {manifest}, but would be built with the Zephyr and modules "
            "that are checked out now",
            "Run `west update` and `sizer check --save DIR` at that commit, and give --base DIR.",
        )


def require_current(
    image: ImageBudget, snapshot: Snapshot, root: Path, checkout: Checkout | None
) -> None:
    """Raise if a file that sizer did not build is older than one of the project's sources in it."""
    file = image.main_output
    sources = _sources_named(snapshot, file, (image.folder, root), checkout)
    if checkout and (commit := _committed_in(checkout, file)):
        # A checkout writes its files in any order, so only the history tells which is older.
        changed = set(_changed_since(checkout, commit))
        newer = [source for source in sources if source in changed]
    else:
        built = file.stat().st_mtime_ns
        newer = [source for source in sources if source.stat().st_mtime_ns > built]
    if newer:
        fix = "Run without --no-build" if image.build else f"Build it, or set build {image.where}"
        raise SizerError(
            f"{image.main_name} is older than its source {newer[0].relative_to(root).as_posix()}",
            f"{fix}. If another job built it from these very sources, `touch` it.",
        )


def _sources_named(
    snapshot: Snapshot, file: Path, folders: tuple[Path, Path], checkout: Checkout | None
) -> list[Path]:
    """Those inside the last of `folders`, which are where a relative path may start."""
    root = folders[-1]
    whole = {source.whole for source in snapshot.source.files if source.path}
    whole.update(path for each in snapshot.clues.compiled for path in each.files)
    found = _inside(root, [Path(path) for path in whole if Path(path).is_absolute()])
    if found or not file.is_relative_to(root):
        return found
    # It was built in a container, or with its paths mapped away.
    relative = {*whole, *(source.path for source in snapshot.source.files)}
    found = _inside(root, [folder / path for folder in folders for path in relative if path])
    # A vendor's file in git has a main.c too, so a bare name counts only for the project's product.
    if found or not is_program(file) or (checkout and _committed_in(checkout, file)):
        return found
    names = {PurePosixPath(name).name for name in (*read_elf(file).local.names, *whole)}
    listed = _tracked(checkout) if checkout else files_in(root)
    return _inside(root, [path for path in listed if path.name in names])


def _inside(root: Path, paths: list[Path]) -> list[Path]:
    real = (Path(os.path.realpath(path)) for path in existing(paths))
    return sorted({path for path in real if path.is_relative_to(root)})


def _committed_in(checkout: Checkout, file: Path) -> str | None:
    """The last commit that changed a file, if the file is still as git has it."""
    root = checkout.root
    is_tracked = ask(root, "ls-files", "--", str(file))
    if not is_tracked or ask(root, "diff", "--quiet", "HEAD", "--", str(file)) is None:
        return None
    return ask(root, "rev-list", "-1", "HEAD", "--", str(file))


def _changed_since(checkout: Checkout, commit: str) -> Iterator[Path]:
    return _listed(checkout, "diff", "--name-only", "--no-renames", "-z", commit, "--")


def _tracked(checkout: Checkout) -> Iterator[Path]:
    return _listed(checkout, "ls-files", "-z", "--recurse-submodules")


def _listed(checkout: Checkout, *command: str) -> Iterator[Path]:
    return (checkout.root / name for name in git(checkout.root, *command).split("\0") if name)


def may_have_changed_options(checkout: Checkout, commit: str) -> bool:
    """Whether a tracked file that could set an option differs from that commit."""
    changed = _changed_since(checkout, commit)
    return not all(_SOURCE_OR_TEXT.fullmatch(path.name) for path in changed)


def other_options(base: Snapshot, head: Snapshot) -> str | None:
    """How a source that both have was compiled differently, in words."""
    kinds = ("-f", "-m") if _has_machine_options(base) and _has_machine_options(head) else ("-f",)
    before, after = _options(base, kinds), _options(head, kinds)
    for name in sorted(before.keys() & after.keys()):
        # Files of one name may come and go, so one that is compiled alike is enough.
        if not before[name] & after[name]:
            old, new = (min(side[name], key=sorted) for side in (before, after))
            if old < new or new < old:
                only, side = (new - old, "head") if old < new else (old - new, "the base")
                return f"{name} is compiled with {' '.join(sorted(only))} only in {side}"
            was, now = " ".join(sorted(old - new)), " ".join(sorted(new - old))
            return f"{name} is compiled with {was} in the base, and with {now} in head"
    return None


def other_setup(base: Snapshot, head: Snapshot) -> str | None:
    """As `other_options`, or else another sign that the two builds were set up differently."""
    signs = {
        "only one of head and the base has debug information": (
            bool(base.source.files) != bool(head.source.files)
        ),
        "head and the base come from different compilers": base.toolchain != head.toolchain,
        "head and the base are for different processors or FPUs": (
            (base.target.core, base.floats) != (head.target.core, head.floats)
        ),
    }
    return other_options(base, head) or next((sign for sign in signs if signs[sign]), None)


def _has_machine_options(snapshot: Snapshot) -> bool:
    """A snapshot from sizer 0.1 did not record them."""
    return any(o.startswith("-m") for each in snapshot.clues.compiled for o in each.options)


def _options(snapshot: Snapshot, kinds: tuple[str, ...]) -> dict[str, set[frozenset[str]]]:
    """By each source's name alone, since the two builds may come from different folders."""
    found = defaultdict(set)
    for compiled in snapshot.clues.compiled:
        levels = [option for option in compiled.options if option.startswith("-O")]
        flags = (option for option in compiled.options if option.startswith(kinds))
        options = frozenset(
            (levels[-1] if levels else "-O0", *filterfalse(BOOKKEEPING_OPTION.match, flags))
        )
        for path in compiled.files:
            found[PurePosixPath(path).name].add(options)
    return found
