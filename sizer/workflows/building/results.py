"""What asking for a build can come to."""

from dataclasses import dataclass
from pathlib import Path

from sizer.model.errors import SizerError
from sizer.model.snapshot import Snapshot
from sizer.model.verdict import Origin


@dataclass(frozen=True)
class Built:
    snapshot: Snapshot
    origin: Origin
    notes: tuple[str, ...] = ()
    cache_file: Path | None = None  # where the snapshot is kept as its commit's


class BuildFailed(SizerError):
    """The build command failed, or did not make the image. Another commit may still build."""


class NoSuchImage(SizerError):
    """The image is newer than the commit that was asked for."""
