"""Find the link map that a Cargo build asks its linker for."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from sizer.projects.cargo.metadata import Program
from sizer.projects.clues import text_of, value_at

# As in -Map=fw.map, -Wl,-Map,fw.map, or a pair of link arguments.
_ASKS_FOR_MAP = re.compile(r"""-Map(?:[=,]|\s+-C\s*link-arg=)([^\s"',\\]+)""")


def map_asked_for(
    program: Program, configs: Sequence[Mapping[str, object]], triple: str | None, built: Path
) -> Path | None:
    """`built` is the profile's folder for intermediate files."""
    for text in (*_flags(configs, triple), *_script_texts(program, built)):
        for name in _ASKS_FOR_MAP.findall(text):
            # Cargo runs the linker at the top of the workspace.
            path = Path(os.path.normpath(Path(program.workspace.workspace_root, name)))
            # The path of OUT_DIR changes between builds, and a format string is no path yet.
            if "{" not in name and not path.is_relative_to(built / "build"):
                return path
    return None


def _flags(configs: Sequence[Mapping[str, object]], triple: str | None) -> Iterator[str]:
    if flags := os.environ.get("RUSTFLAGS"):
        yield flags
        return
    for config in configs:
        targets = config.get("target")
        names = targets if isinstance(targets, dict) else ()
        tables = [("target", n) for n in names if n == triple or (triple and n.startswith("cfg("))]
        for keys in (*tables, ("build",)):
            value = value_at(config, *keys, "rustflags")
            yield " ".join(map(str, value)) if isinstance(value, list) else str(value or "")


def _script_texts(program: Program, built: Path) -> Iterable[str]:
    """What the package's build script printed, or before a build, what it says."""
    name = program.package.name
    printed = (*built.glob(f"build/{name}-*/output"), *built.glob(f"build/{name}/*/run/stdout"))
    newest = sorted(printed, key=os.path.getmtime)[-1:]
    text = text_of(newest[0] if newest else program.package.folder / "build.rs")
    return [line for line in text.splitlines() if not line.lstrip().startswith("//")]
