"""Measure an image whose link fails for lack of room, by running its build again.

The second run has `projects/relink.py` in front of the linker. The oversized program is written to
a scratch folder, or into a twin that is removed, and never to the user's own folder.
"""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace as replace_field
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from sizer.budget import ImageBudget
from sizer.budget.measure import bare_snapshot, measure_build
from sizer.image.ledger.settle import settle
from sizer.model.errors import SizerError
from sizer.model.memory import MemoryPlan
from sizer.model.sizes import exact
from sizer.model.snapshot import Snapshot
from sizer.projects.relink import Link, links_in, overflows_in, wrapper_variables
from sizer.readers.elf import read_elf
from sizer.store.loading import read_plan
from sizer.workflows.building.shell import BuildFailed


def lacks_room(failure: SizerError) -> bool:
    """Whether a linker said so. The wrapper that then finds out for sure is a shell script."""
    is_told = isinstance(failure, BuildFailed) and overflows_in(failure.output)
    return bool(is_told) and sys.platform != "win32"


def links_with_room(
    run: Callable[[Mapping[str, str]], object],
    env: Mapping[str, str],
    images: Sequence[Path],
    cleanup: ExitStack,
    in_twin: bool,
) -> list[Link]:
    """Have `run` build with the wrapper's variables. The result is empty if no link overflows."""
    scratch = Path(cleanup.enter_context(TemporaryDirectory(prefix="sizer-")))
    with suppress(BuildFailed):  # the wrapper stops the build on purpose
        run({**env, **wrapper_variables(scratch, env, images, may_go_on=in_twin)})
    links = links_in(scratch)
    return links if any(link.overruns for link in links) else []


def link_of(file: Path, links: Sequence[Link]) -> Link | None:
    """The link that made an image's file: by its name, or by its sections if it is a copy."""

    def sections(path: Path) -> list[tuple[str, int, int]]:
        return [
            (each.name, each.address, each.size)
            for each in read_elf(path).sections
            if each.allocated
        ]

    if named := next((link for link in links if link.image == file), None):
        return named
    with suppress(SizerError):
        return next((link for link in links if sections(link.elf) == sections(file)), None)
    return None


def measure_link(
    image: ImageBudget, link: Link, restored: Callable[[bytes], bytes] = bytes
) -> Snapshot:
    """The image as the linker made it. `restored` puts the user's paths in place of a twin's."""
    with TemporaryDirectory() as scratch:
        elf = Path(scratch, image.main_output.name)
        elf.write_bytes(restored(link.elf.read_bytes()))
        link_map = Path(scratch, f"{elf.name}.map") if link.map.is_file() else None
        if link_map:
            link_map.write_bytes(restored(link.map.read_bytes()))
        linked = replace_field(image, elf=elf, bin=None, map=link_map)
        snapshot = measure_build(linked, built_at=image.main_output)
    snapshot = settle(snapshot, next(_plans(image, link, snapshot), None))
    if not image.elf:  # its base has only a length to compare with
        bare = bare_snapshot(snapshot.name, snapshot.image)
        snapshot = settle(bare, snapshot.plan)
    notes = list(snapshot.notes)
    if link.overruns:
        lacking = (f"{name} overflows by {exact(size)}" for name, size in link.overruns.items())
        notes.append(
            f"It does not link: {' and '.join(lacking)}. These sizes are from a link with more "
            "room, which is not kept."
        )
    if image.bin:
        notes.append(f"{image.bin.name} was not made, so the image's length is computed.")
    return replace(snapshot, overruns=link.overruns, notes=tuple(notes))


def _plans(image: ImageBudget, link: Link, snapshot: Snapshot) -> Iterator[MemoryPlan]:
    """The regions, from the best source first. A later step may write what `memory` names."""
    if image.memory:
        with suppress(SizerError):
            yield read_plan(image.memory, snapshot, image.symbols or {}, image.include_dirs)
    if snapshot.regions:
        yield snapshot.plan
    with suppress(SizerError):
        yield read_plan(link.scripts, snapshot)
