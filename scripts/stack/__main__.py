"""python -m scripts.stack [--sysroot DIR] [--programs N] [ELF ...]

Builds made-up programs, runs each in Unicorn, and compares. With a sysroot that has `core` for
thumbv7em-none-eabihf and riscv32imac-unknown-none-elf, half of them are in Rust. Given ELF files
that were built with `-Z emit-stack-sizes`, it compares only their frames.
"""

import argparse
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

import sizer
from scripts.stack.builds import GCC, RUSTC, Built, build_c, build_rust, stack_sizes
from scripts.stack.c_programs import c_program
from scripts.stack.emulator import emulated_depth
from scripts.stack.rust_programs import rust_program
from sizer.api.stack import StackSettings, answer_stack

_GCC_FLAGS = ("-Os", "-O2", "-O1", "-O0", "-O3", "-Os -fno-omit-frame-pointer", "-Og")
_RUST_FLAGS = ("-Copt-level=s", "-Copt-level=z", "-Copt-level=3")
# House, Option, Zone, Mode and a number: the deepest value that the programs print.
_STATED = StackSettings(recursion={"formatting": 5})


def build(seed: int, prints: bool, folder: Path, sysroot: Path | None) -> tuple[str, Built]:
    if sysroot and seed % 2:
        target, flags = list(RUSTC)[seed // 2 % 2], _RUST_FLAGS[seed // 4 % 3]
        built = build_rust(rust_program(seed, prints), target, flags, folder, sysroot)
        return f"rustc {target} {flags}", built
    target, flags = list(GCC)[seed % 5], _GCC_FLAGS[seed % 7]
    return f"gcc {target} {flags}", build_c(c_program(seed, prints), target, flags, folder, prints)


def compare_frames(stack: sizer.Stack, reported: dict[int, int], how: str, tally: Counter):
    compiler = how.split()[0]
    for frame in stack.frames:
        if (size := reported.get(frame.address)) is not None:
            if "-save" in how and (frame.bytes, size) == (0, 16):
                # gcc counts the call of __riscv_save_0, and then removes it before a tail call.
                tally[compiler, "never made"] += 1
                continue
            result = "equal" if frame.bytes == size else "over" if frame.bytes > size else "UNDER"
            tally[compiler, result] += 1
            if result != "equal":
                print(f"     {frame.name}: {frame.bytes}, and {compiler} says {size}")


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("elf", type=Path, nargs="*")
    parser.add_argument("--sysroot", type=Path)
    parser.add_argument("--programs", type=int, default=30)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    tally, ratios, under = Counter(), {}, 0
    for path in options.elf:
        compare_frames(sizer.stack(path), stack_sizes(path), "rustc", tally)
    count = 0 if options.elf else options.programs
    for seed in range(options.first_seed, options.first_seed + count):
        prints = seed % 3 == 2
        with tempfile.TemporaryDirectory() as folder:
            how, built = build(seed, prints, Path(folder), options.sysroot)
            truth, measured = emulated_depth(built.elf), sizer.load(built.elf, dwarf=False)
        stack = sizer.stack(measured)
        found = {"with formatting" if prints else "without formatting": stack}
        if prints and how.startswith("rustc"):
            found["with formatting = 5 stated"] = answer_stack(measured, _STATED, (), None).data
        for group, each in found.items():
            ratios.setdefault(group, []).append((each.depth / truth, each.complete))
            under += each.complete and each.depth < truth
            bound = f"{'at most' if each.complete else 'known':>7} {each.depth:6,}"
            print(f"{seed:3}  {how:44}{truth:6,} emulated, {bound}  {each.depth / truth:.2f}")
        compare_frames(stack, built.frames, how, tally)
    for group, found in ratios.items():
        values, complete = [ratio for ratio, _ in found], sum(whole for _, whole in found)
        print(
            f"{group}: {len(found)} programs, {complete} complete, median "
            f"{statistics.median(values):.2f}, from {min(values):.2f} to {max(values):.2f}"
        )
    print(f"complete depths under the emulated one: {under}")
    print("frames:", ", ".join(f"{count} {' '.join(key)}" for key, count in sorted(tally.items())))
    return bool(under or any(result == "UNDER" for _, result in tally))


if __name__ == "__main__":
    sys.exit(main())
