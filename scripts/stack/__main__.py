"""python -m scripts.stack COMMAND: hold `sizer stack` against emulators and compilers."""

import argparse
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

from unicorn import UcError

import sizer
from scripts.stack.builds import stack_sizes
from scripts.stack.corpus import add_build
from scripts.stack.interrupts import RECIPES, add_traced_build
from scripts.stack.judge import compare_frames, judge, report


def build_corpus(options: argparse.Namespace) -> bool:
    options.folder.mkdir(parents=True, exist_ok=True)
    failed = 0
    for seed in range(options.seed, options.seed + options.count):
        try:
            add_build(options.folder, seed, options.sysroot)
        except (subprocess.CalledProcessError, UcError, RuntimeError) as error:
            failed += 1
            print(f"seed {seed}: {getattr(error, 'stderr', error)}", flush=True)
    print(f"{options.count - failed} builds ran, and {failed} did not build or run")
    return failed == 0


def judge_corpus(options: argparse.Namespace) -> bool:
    truths = sorted(options.folder.glob(f"{options.only}.json"))
    if not truths:
        sys.exit(f"{options.folder} has no build that matches {options.only}")
    return judge_builds([path.with_suffix(".elf") for path in truths])


def judge_interrupts(options: argparse.Namespace) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        return judge_builds([add_traced_build(folder, n) for n in range(len(RECIPES))])


def judge_builds(builds: list[Path]) -> bool:
    verdicts = []
    for path in builds:
        try:
            verdicts.append(judge(path))
        except Exception:
            print(f"{path.stem:26}FAILED\n{traceback.format_exc(limit=-2)}")
    report(verdicts)
    print(f"builds on which sizer failed: {len(builds) - len(verdicts)}")
    wrong = any(verdict.too_low or verdict.edges.missing for verdict in verdicts)
    return not wrong and len(verdicts) == len(builds)


def judge_frames(options: argparse.Namespace) -> bool:
    frames = compare_frames(sizer.stack(options.elf), stack_sizes(options.elf))
    print(", ".join(f"{frames[result]} {result}" for result in ("equal", "over", "under")))
    return not frames["under"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)

    command = commands.add_parser("build", help="build made-up programs, and run them in Unicorn")
    command.add_argument("folder", type=Path)
    command.add_argument("--count", type=int, required=True)
    command.add_argument("--seed", type=int, default=0, help="that of the first program")
    command.add_argument("--sysroot", type=Path, help="holds `core`, if rustc lacks the targets")
    command.set_defaults(run=build_corpus)

    command = commands.add_parser("judge", help="compare depths and calls with those of the runs")
    command.add_argument("folder", type=Path)
    command.add_argument("--only", metavar="GLOB", default="*", help="such as '*-rs-*'")
    command.set_defaults(run=judge_corpus)

    command = commands.add_parser("interrupts", help="judge a program that is traced in QEMU")
    command.add_argument("--keep", metavar="FOLDER", type=Path, help="keep the builds there")
    command.set_defaults(run=judge_interrupts)

    command = commands.add_parser("frames", help="compare frames with `-Z emit-stack-sizes`")
    command.add_argument("elf", type=Path)
    command.set_defaults(run=judge_frames)

    options = parser.parse_args()
    return 0 if options.run(options) else 1


if __name__ == "__main__":
    sys.exit(main())
