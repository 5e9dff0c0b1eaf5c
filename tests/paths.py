from pathlib import Path

ROOT = Path(__file__).parent.parent
FIRMWARE = ROOT / "tests" / "firmware"
BUILT = FIRMWARE / "built"


def elf(name):
    return BUILT / f"{name}.elf"
