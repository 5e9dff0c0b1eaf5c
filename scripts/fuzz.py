"""Fuzz one reader with atheris (`pip install atheris`).

    python -m scripts.fuzz TARGET FOLDER [libFuzzer options]

FOLDER keeps the corpus, and any input that fails. The default is five minutes, with 20 s for one
input and 2 GB for one allocation.
"""

import sys
import warnings
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["sizer"]):
    import sizer.arch
    import sizer.measure.steps
    import sizer.readers.archives
    import sizer.readers.dwarf
    from tests.fuzz_targets import TARGETS


def main() -> None:
    if len(sys.argv) < 3 or sys.argv[1] not in TARGETS:
        sys.exit(f"{__doc__}\nTargets: {', '.join(TARGETS)}")
    name, folder = sys.argv[1], Path(sys.argv[2])
    target, corpus = TARGETS[name], folder / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    warnings.simplefilter("error", RuntimeWarning)  # NumPy would print one on the user's terminal

    def run(data: bytes) -> None:
        with suppress(sizer.SizerError):
            target.run(data, folder / f"{name}.input")

    # Under atheris the process grows with each run, as it does not without, so the tight limit is
    # on a single allocation.
    memory = ["-malloc_limit_mb=2048", "-rss_limit_mb=6144"]
    limits = ["-max_total_time=300", "-timeout=20", *memory, "-print_final_stats=1"]
    failures = f"-artifact_prefix={folder / name}-"
    atheris.Setup([sys.argv[0], str(corpus), failures, *limits, *sys.argv[3:]], run)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
