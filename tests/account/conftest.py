import pytest

from tests.account.programs import Project


@pytest.fixture
def project(tmp_path, program):
    return Project(tmp_path, program("arm-none-eabi-gcc"))
