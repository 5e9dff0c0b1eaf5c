import pytest

from tests.relinked.programs import SMALL, TARGETS, Program


@pytest.fixture
def compiled(program, tmp_path):
    """compiled(text, "riscv", "-DX") is that C source as a `Program`. A dict gives more files."""

    def compile_(sources, target="thumb", *options, libc=False, base=SMALL):
        program(f"{TARGETS[target].prefix}gcc")
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        named = sources if isinstance(sources, dict) else {"main.c": sources}
        return Program(folder, target, named, (*base, *options), libc)

    return compile_
