"""Build and measure an image: in the working tree, at a commit, or with other variables.

Every command that builds does so through `Builds`, and so with the same evidence.
"""

from sizer.workflows.building.builds import DEFAULT_CACHE, Builds, Built, NoSuchImage, open_builds
from sizer.workflows.building.shell import BuildFailed

__all__ = ["DEFAULT_CACHE", "BuildFailed", "Builds", "Built", "NoSuchImage", "open_builds"]
