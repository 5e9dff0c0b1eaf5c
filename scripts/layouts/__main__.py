"""Needs the binutils for arm-none-eabi and for AVR. Exits with 1 if sizer and ld disagree."""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from scripts.layouts.compare import compare
from scripts.layouts.generate import generate


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=500, help="layouts for sizer to judge")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--memory", choices=["link.ld", "memory.x", "fw.map"], default="link.ld")
    options = parser.parse_args()
    totals: Counter[str] = Counter()
    kinds: Counter[str] = Counter()
    seed = options.first
    while totals["judged"] < options.count:
        layout, seed = generate(seed), seed + 1
        with tempfile.TemporaryDirectory() as folder:
            outcome = compare(layout, Path(folder), options.memory)
        totals.update(
            {
                "judged": outcome.judged,
                "that ld links": outcome.links,
                "regions grown to their end": outcome.grown,
                "passed over, for which ld writes no file": not outcome.judged,
                "on which sizer and ld disagree": bool(outcome.faults),
            }
        )
        kinds.update(layout.kinds if outcome.judged else ())
        for fault in outcome.faults:
            print(f"seed {layout.seed} ({', '.join(layout.kinds)}): {fault}")
    print(", ".join(f"{kind} {count}" for kind, count in sorted(kinds.items())))
    print(*(f"{count:5} {what}" for what, count in totals.items()), sep="\n")
    return int(totals["on which sizer and ld disagree"] > 0)


if __name__ == "__main__":
    raise SystemExit(main())
