"""Link a layout with GNU ld, and list where sizer disagrees with what ld did."""

import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import sizer
from scripts.layouts.generate import Layout


@dataclass
class Outcome:
    links: bool
    judged: bool = True  # false if ld wrote no file, not even when told to despite its errors
    grown: int = 0  # the regions that were filled to the last byte, and then one unit further
    faults: list[str] = field(default_factory=list)


def compare(layout: Layout, folder: Path, memory: str = "link.ld") -> Outcome:
    """`memory` is what sizer is given: link.ld, its MEMORY block alone as memory.x, or fw.map."""
    (folder / "link.ld").write_text(layout.script)
    (folder / "memory.x").write_text(layout.memory)
    (folder / "sizer.toml").write_text(f'[image.fw]\nelf = "fw.elf"\nmemory = "{memory}"\n')
    (folder / "fw.elf").unlink(missing_ok=True)
    outcome = Outcome(_links(layout, folder, {}))
    _links(layout, folder, {}, "-o", "fw.elf", "-Map=fw.map", "--noinhibit-exec")
    if not (folder / "fw.elf").exists():
        outcome.judged = False
        return outcome
    (image,) = sizer.check(folder / "sizer.toml").images
    if image.error or image.ok != outcome.links:
        outcome.faults.append(f"ld links: {outcome.links}, sizer passes: {image.error or image.ok}")
    for region in image.regions:
        if region.used + region.reserved + region.free != region.length:
            outcome.faults.append(f"{region.name} does not add up")
        if outcome.links and region.name in layout.growing:
            outcome.grown += 1
            main, *others = layout.growing[region.name]
            full = {main: region.headroom} | dict.fromkeys(others, region.free - region.headroom)
            if sum(full.values()) != region.free or not _links(layout, folder, full):
                outcome.faults.append(f"{region.name} does not take its {region.free} free bytes")
            if any(_links(layout, folder, full | {n: full[n] + layout.unit}) for n in full):
                outcome.faults.append(f"{region.name} takes more than its {region.free} free bytes")
    return outcome


def _links(layout: Layout, folder: Path, growth: dict[str, int], *options: str) -> bool:
    assemble = [f"{layout.tools}-as", "-o", "fw.o"]
    subprocess.run(assemble, input=layout.source(growth), text=True, cwd=folder, check=True)
    link = [f"{layout.tools}-ld", "-T", "link.ld", "fw.o", *(options or ("-o", "tried.elf"))]
    return not subprocess.run(link, cwd=folder, capture_output=True, check=False).returncode
