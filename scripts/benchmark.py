"""Time sizer, and Bloaty and cargo-bloat if they are on PATH.

    python -m scripts.benchmark BASE.elf HEAD.elf [BASE.elf HEAD.elf ...] [--cargo-project FOLDER]
    python -m scripts.benchmark --generate

Pairs and --generate can be given together. That option makes a pair at 1× and one at 10×.

The commands take turns, so that a busy moment slows them all. Every run is a new process, and
sizer keeps no cache. Memory is measured in a run of its own, on Linux: the peak of the
proportional set size, summed over the command's processes.
"""

import argparse
import compileall
import os
import platform
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import sizer
from scripts.synthetic import FUNCTIONS, synthetic_elf

SIZER = [sys.executable, "-m", "sizer"]
PLAIN, INLINE = "sizer diff --no-dwarf", "sizer diff"
PEERS = {PLAIN: "bloaty -d symbols", INLINE: "bloaty -d compileunits,inlines"}
_MOST_GENERATED_RUNS = 3  # at 10× one turn takes a minute or more


class Cost(NamedTuple):
    seconds: list[float]
    megabytes: float | None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def seconds_of(command: list[str], folder: Path | None) -> float:
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def megabytes_of(command: list[str], folder: Path | None) -> float | None:
    if sys.platform != "linux":
        return None
    quiet, peak = subprocess.DEVNULL, 0
    with subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet) as process:
        while process.poll() is None:
            peak = max(peak, kilobytes_in_use(process.pid))
            time.sleep(0.005)
    return peak * 1024 / 1e6


def kilobytes_in_use(pid: int) -> int:
    with suppress(OSError):
        own = re.findall(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return sum(map(int, own)) + sum(kilobytes_in_use(int(child)) for child in children)
    return 0


def run_pair(
    base: Path, head: Path, runs: int, scratch: Path, peers: bool, project: Path | None = None
) -> dict[str, Cost]:
    pair = [str(base.resolve()), str(head.resolve())]
    snapshots = [str(scratch / "base.json"), str(scratch / "head.json")]
    for elf, snapshot in zip(pair, snapshots, strict=True):
        seconds_of([*SIZER, "snapshot", elf, "-o", snapshot], None)
    commands = {
        PLAIN: [*SIZER, "diff", "--no-dwarf", *pair],
        INLINE: [*SIZER, "diff", *pair],
        "sizer diff, of snapshots": [*SIZER, "diff", *snapshots],
        "sizer report, of the base": [*SIZER, "report", pair[0]],
        "sizer stack, of the base": [*SIZER, "stack", pair[0]],
        "sizer advise, of the base": [*SIZER, "advise", pair[0]],
    }
    if peers and shutil.which("bloaty"):
        commands |= {name: [*name.split(), pair[1], "--", pair[0]] for name in PEERS.values()}
    if project and shutil.which("cargo-bloat"):
        bloat = commands["cargo bloat --crates, of one build"] = [
            "cargo",
            "bloat",
            "--release",
            "--crates",
        ]
        seconds_of(bloat, project)  # it builds first, which is not what is timed

    seconds: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(runs):
        for name, command in commands.items():
            seconds[name].append(seconds_of(command, project))
    costs = {name: Cost(seconds[name], megabytes_of(commands[name], project)) for name in commands}
    print(f"\n{base.name} and {head.name}; a snapshot is {Path(snapshots[1]).stat().st_size:,} B\n")
    print_table(costs)
    return costs


def print_table(costs: dict[str, Cost]) -> None:
    print("| Command | Median | Range | Peak memory | Against Bloaty |\n|---|--:|--:|--:|--:|")
    for name, cost in costs.items():
        ratio = ""
        if peer := costs.get(PEERS.get(name, "")):
            turns = zip(cost.seconds, peer.seconds, strict=True)
            ratio = f"{statistics.median(own / other for own, other in turns):.2f}×"
        spread = f"{min(cost.seconds):.2f} to {max(cost.seconds):.2f} s"
        memory = f"{cost.megabytes:.0f} MB" if cost.megabytes else ""
        print(f"| `{name}` | {cost.median:.2f} s | {spread} | {memory} | {ratio} |")


def run_generated(runs: int, scratch: Path) -> None:
    costs = []
    for scale in (1, 10):
        base, head = scratch / f"base-{scale}x.elf", scratch / f"head-{scale}x.elf"
        base.write_bytes(synthetic_elf(FUNCTIONS * scale))
        head.write_bytes(synthetic_elf((FUNCTIONS + 40) * scale))
        # These files have no line table, so Bloaty would not be doing its usual work.
        costs.append(run_pair(base, head, runs, scratch, peers=False))
    print("\n| 10× against 1× | Time | Memory |\n|---|--:|--:|")
    for name, small in costs[0].items():
        large = costs[1][name]
        memory = (
            f"{large.megabytes / small.megabytes:.1f}×"
            if small.megabytes and large.megabytes
            else ""
        )
        print(f"| `{name}` | {large.median / small.median:.1f}× | {memory} |")


def processor() -> str:
    with suppress(OSError):
        if found := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.M):
            return found[1]
    return platform.processor() or "an unknown processor"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "files", nargs="*", type=Path, metavar="ELF", help="a base and a head, in turn"
    )
    parser.add_argument("--generate", action="store_true", help="make pairs at 1× and 10×")
    parser.add_argument("--cargo-project", type=Path, help="the project of HEAD, for cargo-bloat")
    parser.add_argument("--runs", type=int, default=9)
    arguments = parser.parse_args()
    files = arguments.files
    if len(files) % 2 or not (files or arguments.generate):
        parser.error("give pairs of ELF files, or --generate")
    # pip does this when it installs a package, but not for a checkout.
    compileall.compile_dir(Path(sizer.__file__).parent, quiet=1)
    print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}")
    print(f"{os.cpu_count()} cores of {processor()}")
    if files and not shutil.which("bloaty"):
        print("Bloaty is not on PATH, so nothing is compared with it.")
    with tempfile.TemporaryDirectory() as scratch:
        for base, head in zip(files[::2], files[1::2], strict=True):
            run_pair(base, head, arguments.runs, Path(scratch), True, arguments.cargo_project)
        if arguments.generate:
            run_generated(min(arguments.runs, _MOST_GENERATED_RUNS), Path(scratch))


if __name__ == "__main__":
    main()
