import gc
import inspect
import lzma
import os
import shutil
import signal
import sys
from contextlib import suppress
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, Phase, settings

from sizer.measure.steps import measure
from tests.paths import BUILT
from tests.sharing import measure_once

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

# A shell starts a job in the background with Ctrl-C ignored, and sizer would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# As in the command line, and for the same reason: most tests call sizer in this process.
gc.set_threshold(1_000_000)


def pytest_runtest_setup():
    """Each measurement collects garbage, and would walk through all that earlier tests keep."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def shared_measurements(tmp_path_factory):
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "measurements"
    folder.mkdir(exist_ok=True)
    with patch("sizer.store.loading.measure", measure_once(folder)):
        yield


@pytest.fixture(autouse=True)
def own_measurements(request):
    """A test that takes `monkeypatch` may change how sizer measures, so it shares no result."""
    if "monkeypatch" in inspect.signature(request.function).parameters:
        request.getfixturevalue("monkeypatch").setattr("sizer.store.loading.measure", measure)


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
        # Elsewhere the host's compilers make no ELF files, and shells and browsers differ.
        if sys.platform != "linux" and names != ("git",):
            pytest.skip(f"{names[0]} is used only on Linux")
        path = next(filter(None, map(shutil.which, names)), None)
        if path is None:
            stop = pytest.fail if os.environ.get("SIZER_REQUIRE_PROGRAMS") else pytest.skip
            stop(f"{names[0]} is not on PATH")
        return path

    return find


@pytest.fixture
def symlink():
    """As os.symlink. It needs a privilege on Windows, and does nothing under Wine."""

    def make(target, link):
        with suppress(OSError):
            link.symlink_to(target)
        if not link.is_symlink():
            pytest.skip("this system makes no symbolic links")

    return make


@pytest.fixture(scope="session", autouse=True)
def cp_on_windows(tmp_path_factory):
    """Most builds in the tests only copy a file."""
    if sys.platform == "win32":
        folder = tmp_path_factory.mktemp("programs")
        copy = "import shutil, sys; shutil.copyfile(*sys.argv[1:])"
        (folder / "cp.cmd").write_text(f'@"{sys.executable}" -ISc "{copy}" %*\n', "oem")
        os.environ["PATH"] = f"{folder};{os.environ['PATH']}"
