import platform

import pytest

from tests.savings.firmware import Bench


@pytest.fixture
def bench(tmp_path, program):
    return Bench(tmp_path, program)


@pytest.fixture
def rust_bench(bench):
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        pytest.skip("the Rust programs are linked for x86-64 Linux")
    return bench
