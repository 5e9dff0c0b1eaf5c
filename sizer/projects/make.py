"""Work out the make command that builds an ELF file, from make's own list of its rules."""

import os
import re
from collections import defaultdict
from pathlib import Path

from sizer import processes
from sizer.projects.clues import existing

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
# In make's database, a file for which there is no rule follows the line "# Not a target:".
_RULE = re.compile(r"^(?<!# Not a target:\n)([^\s#][^:=\n]*)::?(?: ([^=\n]*))?$", re.MULTILINE)
_DEFAULT_GOAL = re.compile(r"^\.DEFAULT_GOAL :?= (.*)$", re.MULTILINE)


def make_build(project: Path, elf: Path) -> tuple[str, ...]:
    """Empty unless a Makefile in the project, or on the way down to `elf`, knows that file."""
    below = [folder for folder in reversed(elf.parents) if folder.is_relative_to(project)]
    for folder in dict.fromkeys((project, *below)):
        if existing(folder / name for name in MAKEFILES):
            goals = _goals(folder, elf)
            if goals is not None:
                inside = () if folder == project else ("-C", folder.relative_to(project).as_posix())
                return ("make", *inside, *goals)
    return ()


def _goals(folder: Path, elf: Path) -> tuple[str, ...] | None:
    """Empty where the default goal will do, since it may also make the folders that are needed."""
    printed = _dry_run(folder)
    rules = _rules(printed)
    target = Path(os.path.relpath(elf, folder)).as_posix()
    waiting, reached = _DEFAULT_GOAL.findall(printed), set()
    while waiting:
        if (name := waiting.pop()) not in reached:
            reached.add(name)
            waiting += rules.get(name, ())
    if any(Path(name).name == elf.name for name in reached):
        return ()
    if target in _rules(_dry_run(folder, target)):
        return (target,)
    # A recipe may write the file without a rule for it.
    commands = printed.partition("\n# Make data base")[0]
    return () if elf.name in commands else None


def _dry_run(folder: Path, *goals: str) -> str:
    """The commands that make would run, and its database. A make inside it prints its own too."""
    command = ["make", "--dry-run", "--print-data-base", "--", *goals]
    try:
        return processes.run(command, folder, {**os.environ, "LC_ALL": "C"}).stdout
    except OSError:
        return ""


def _rules(printed: str) -> dict[str, list[str]]:
    rules: dict[str, list[str]] = defaultdict(list)
    for target, needed in _RULE.findall(printed):
        rules[target] += needed.split()
    return rules
