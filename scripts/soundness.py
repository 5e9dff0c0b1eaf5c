"""Measure the code proof: shuffled links must all pass it, and no one-bit change may.

Usage: python -m scripts.soundness [--links 50] [--flips 1000] [--seed 1]

It needs the cross compilers that the tests use, newlib, and picolibc for RISC-V.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

import sizer
from tests.relinked.programs import SMALL, Program, chosen_flips, flipped, meter, station

BOOTLOADER = 0x8000


def programs(folder: Path) -> dict[str, Program]:
    fast = ("-O2", *SMALL[1:])
    return {
        "C, Cortex-M4": station(folder / "a", "thumb"),
        "C, RISC-V": station(folder / "b", "riscv"),
        "C, Xtensa": station(folder / "c", "xtensa"),
        "C, Xtensa, -O2": station(folder / "d", "xtensa", fast),
        "Rust, Cortex-M4": meter(folder / "e", "thumb"),
        "Rust, RISC-V": meter(folder / "f", "riscv"),
        "C and newlib, Cortex-M4, -O2": station(folder / "g", "thumb", fast, libc=True),
        "C and newlib, Cortex-M0": station(folder / "h", "thumb-m0", libc=True),
        "C and picolibc, RISC-V, -O2": station(folder / "i", "riscv", fast, libc=True),
        "C, Cortex-M4, whole objects": station(folder / "j", "thumb", ("-Os",)),
    }


def shuffled(program: Program, seed: int) -> Path:
    """Every third link is also for another address."""
    return program.link(seed, flash=BOOTLOADER if seed % 3 == 0 else 0)


def shares(total: int, count: int) -> list[int]:
    return [total // count + (index < total % count) for index in range(count)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--links", type=int, default=50)
    parser.add_argument("--flips", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    total: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        built = programs(Path(folder))
        counts = (shares(options.links, len(built)), shares(options.flips, len(built)))
        for (name, program), links, flips in zip(built.items(), *counts, strict=True):
            found = measure(program, links, flips, options.seed)
            total += found
            print(f"{name:32}{summary(found, links, flips)}", flush=True)
    print(f"{'all':32}{summary(total, options.links, options.flips)}")
    return int(total["proved"] < options.links or total["missed"] > 0)


def measure(program: Program, links: int, flips: int, seed: int) -> Counter[str]:
    found: Counter[str] = Counter()
    base = sizer.load(program.link())
    proved = []
    for number in range(1000 * seed, 1000 * seed + links):
        head = shuffled(program, number)
        proof = sizer.prove(base, head, level="code")
        found.update(proved=proof.ok, relaxed=bool(proof.relaxed))
        proved += [head] if proof.ok else []
        for row in proof.residue[:3]:
            print(f"  link {number} is not proved: {row.name}, {row.change} {row.detail}")
    # A change counts only in a link that passes without it.
    for head, count in zip(proved, shares(flips, len(proved)) if proved else (), strict=True):
        for address, bit, text in chosen_flips(program, head, count, seed):
            copy = flipped(head, address, bit, program.folder / "flipped")
            is_missed = sizer.prove(base, copy, level="code").ok
            found.update(missed=is_missed, caught=not is_missed)
            if is_missed:
                print(f"  bit {bit} of `{text}` at {address:#x} in {head.name} is missed")
    return found


def summary(found: Counter[str], links: int, flips: int) -> str:
    return (
        f"{found['proved']} of {links} links proved ({found['relaxed']} relaxed differently), "
        f"{found['caught']} of {flips} changes caught"
    )


if __name__ == "__main__":
    sys.exit(main())
