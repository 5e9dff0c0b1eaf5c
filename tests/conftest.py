import gc
import lzma
import os
import shutil

import pytest
from hypothesis import HealthCheck, Phase, settings

from tests.paths import BUILT

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    phases=[Phase.explicit, Phase.generate],  # shrinking a failure can take minutes
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Text output follows COLUMNS, and the expected texts are 100 wide.
os.environ["COLUMNS"] = "100"

# As in the command line, and for the same reason: most tests call sizer in this process.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
gc.set_threshold(1_000_000)


def pytest_runtest_setup():
    """Each measurement collects garbage, and would walk through all that earlier tests keep."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def link_map(tmp_path_factory):
    """link_map("c-base") is the path of that build's map, unpacked."""
    folder = tmp_path_factory.mktemp("maps")

    def unpack(name):
        path = folder / f"{name}.map"
        path.write_bytes(lzma.decompress((BUILT / f"{name}.map.xz").read_bytes()))
        return path

    return unpack


@pytest.fixture(scope="session")
def program():
    """program("cargo") is its path. Without it the test skips, or fails where all must run."""

    def find(*names):
        path = next(filter(None, map(shutil.which, names)), None)
        if path is None:
            stop = pytest.fail if os.environ.get("SIZER_REQUIRE_PROGRAMS") else pytest.skip
            stop(f"{names[0]} is not on PATH")
        return path

    return find
