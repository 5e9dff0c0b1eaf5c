"""Rust with fat LTO, against rustc's frames and the depth that Unicorn saw.

rust/ holds the programs, built by rustc 1.96 with `link.x`, `-Clto=fat -Cpanic=abort` and the flags
that each source names. truth.json has what `-Z emit-stack-sizes` and the emulator gave for them.
"""

import json
import lzma
from pathlib import Path

import pytest

import sizer
from sizer.api.stack import StackSettings, answer_stack

FOLDER = Path(__file__).parent / "rust"
TRUTH = json.loads((FOLDER / "truth.json").read_text())


def unpacked(name, folder):
    path = folder / f"{name}.elf"
    path.write_bytes(lzma.decompress((FOLDER / f"{name}.elf.xz").read_bytes()))
    return sizer.load(path)


@pytest.mark.parametrize("name", TRUTH)
def test_frames_and_depth(tmp_path, name):
    build, truth = unpacked(name, tmp_path), TRUTH[name]
    stack = sizer.stack(build)
    frames = {hex(frame.address): frame.bytes for frame in stack.frames}
    assert truth["frames"].items() <= frames.items()
    assert truth["depth"] <= stack.depth <= truth["depth"] * (2 if truth["fmt"] else 1.25)
    assert stack.complete is not truth["fmt"]
    closed = answer_stack(build, StackSettings(recursion={"formatting": 3}), (), None).data
    assert closed.complete
    assert closed.depth >= truth["depth"]


def test_a_fmt_method_that_lto_passes_in_place_of_its_vtable_is_called(tmp_path):
    stated = StackSettings(recursion={"formatting": 3})
    path = answer_stack(unpacked("settings-m4", tmp_path), stated, (), None).data.start.path
    assert "<core::fmt::builders::DebugStruct>::field" in [step.name for step in path[:-1]]


def test_each_future_of_an_executor_is_a_task(tmp_path):
    tasks = sizer.stack(unpacked("executor-rv32", tmp_path)).tasks
    assert [task.name.split("::")[1] for task in tasks] == ["display", "radio", "blink"]
    assert tasks[0].depth == 1072


@pytest.mark.parametrize(
    ("build", "tasks"),
    [("local", 5000 + 4000), ("asks", 5000 + 5000), ("sent", 4000 + 1000), ("two", 4000 + 4000)],
)
def test_a_task_counts_only_under_the_executors_that_can_poll_it(tmp_path, build, tasks):
    """`Local` has two instances and a Spawner. `Sent` has a SendSpawner, and in "two" a twin."""
    stack = sizer.stack(unpacked(f"spawners-{build}", tmp_path))
    assert stack.complete
    assert tasks <= stack.depth <= tasks + 200
