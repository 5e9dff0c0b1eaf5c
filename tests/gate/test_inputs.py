"""The files of one command are checked against each other, and none is lost."""

import lzma
import os
import random
import struct
import subprocess

import pytest

from sizer.cli import main
from sizer.model.errors import SizerError
from sizer.store.loading import Input, load
from sizer.workflows.check import run_check
from tests.cargo_projects import lay_out
from tests.elf_writer import Sec, write_elf
from tests.gate.copied import error_of, firmware
from tests.gate.helpers import MEMORY_X, check_one, write_budget
from tests.paths import elf

CODE = random.Random(1).choices(range(1, 40), k=3000)
TEXT, DATA = bytes(CODE[:2000]), bytes(CODE[2000:2400])
IMAGE = TEXT + DATA


@pytest.mark.parametrize("link", [None, "symbolic", "hard"])
def test_heads_own_file_is_no_base(tmp_path, symlink, link):
    head = lay_out(tmp_path, {"fw.elf": firmware(100)}) / "fw.elf"
    base = tmp_path / "old.elf" if link else head
    if link:
        (os.link if link == "hard" else symlink)(head, base)
    assert "head's own file" in check_one(tmp_path, "", head, base).error


def test_a_base_for_another_processor(tmp_path):
    assert "is for RISCV, and head for ARM" in check_one(tmp_path, "", "m4-base", "c6-base").error
    assert "is for ARMv6-M, and head for ARMv7-M" in check_one(tmp_path, "", "c-base", "c-m0").error


def test_a_folder_with_a_snapshot_of_an_image_that_is_gone(tmp_path):
    lay_out(tmp_path, {"base/old.elf": elf("m4-base")})
    unknown = run_check(write_budget(tmp_path, ""), base=tmp_path / "base")
    assert "renamed_from" in error_of(unknown)
    followed = run_check(write_budget(tmp_path, "renamed_from = 'old'"), base=tmp_path / "base")
    assert followed.images[0].diff.flash.delta == 2556


@pytest.mark.parametrize("by_key", [False, True])
def test_save_does_not_replace_the_base(tmp_path, by_key):
    saved = tmp_path / "saved"
    run_check(write_budget(tmp_path, "", "m4-base"), save=saved)
    before = (saved / "fw.json").read_bytes()
    file = write_budget(tmp_path, "", base=saved / "fw.json" if by_key else None)
    with pytest.raises(SizerError, match="--save would write"):
        run_check(file, base=None if by_key else saved, save=saved / ".." / "saved")
    assert (saved / "fw.json").read_bytes() == before


def test_a_snapshot_without_code_still_serves_as_a_base(tmp_path):
    run_check(write_budget(tmp_path, "", "m4-base"), save=tmp_path, save_code=False)
    assert load(Input(tmp_path / "fw.json")).loaded is None
    assert check_one(tmp_path, "", base=tmp_path / "fw.json").diff.flash.delta == 2556


def with_bin(folder, image):
    sections = [Sec(".text", 0x1000, TEXT), Sec(".rodata", 0x1000 + len(TEXT), DATA)]
    files = {"fw.elf": write_elf([*sections, Sec(".options", 0x1FFF0000, b"\5" * 8)])}
    lay_out(folder, files | {"fw.bin": image})
    return check_one(folder, "bin = 'fw.bin'", folder / "fw.elf")


@pytest.mark.parametrize(
    "image",
    [
        IMAGE,
        b"header".ljust(512, b"\0") + IMAGE + b"signature",
        IMAGE[:28] + b"\x81\x82\x83\x84" + IMAGE[32:],
        IMAGE.ljust(8192, b"\xff"),
        lzma.compress(IMAGE),
    ],
    ids=["plain", "signed", "checksum", "padded", "compressed"],
)
def test_a_bin_that_is_made_from_the_elf_file(tmp_path, image):
    found = with_bin(tmp_path, image)
    assert (found.error, found.image) == (None, len(image))


@pytest.mark.parametrize(
    "image",
    [IMAGE[:-4], TEXT, TEXT[:900] + TEXT[908:] + DATA + bytes(64), IMAGE[::-1], bytes(9000)],
    ids=["shorter", "a section less", "shifted", "other", "blank"],
)
def test_a_bin_of_another_build(tmp_path, image):
    assert "fw.bin was not made from fw.elf" in with_bin(tmp_path, image).error


def test_a_compressed_bin_must_not_be_older(tmp_path):
    assert with_bin(tmp_path, lzma.compress(IMAGE)).error is None
    os.utime(tmp_path / "fw.bin", (0, 0))
    assert "older than" in error_of(run_check(tmp_path / "sizer.toml"))


def test_an_esp_image_holds_its_sections_in_segments(tmp_path):
    def packed(text, options=b"\5" * 8):
        parts = [(0x1000 + 2000, DATA), (0x1000, text[:700]), (0, bytes(40)), (0x12BC, text[700:])]
        parts.append((0x1FFF0000, options))
        segments = (struct.pack("<II", address, len(data)) + data for address, data in parts)
        return b"\xff" * 0x2000 + b"\xe9\5".ljust(24, b"\0") + b"".join(segments)

    assert with_bin(tmp_path, packed(TEXT)).error is None
    assert "all of .text" in with_bin(tmp_path, packed(TEXT[:-4])).error
    assert "all of .options" in with_bin(tmp_path, packed(TEXT, b"")).error


@pytest.mark.parametrize("side", ["head", "base"])
def test_a_debug_file_is_no_firmware(tmp_path, program, side):
    debug = tmp_path / "fw.debug"
    command = [program("arm-none-eabi-objcopy"), "--only-keep-debug", elf("m4-base"), debug]
    subprocess.run(command, check=True)
    assert "only debug information" in check_one(tmp_path, "", **{side: debug}).error


@pytest.mark.parametrize(
    "call",
    [
        "check -o sizer.toml",
        "check --image fw -o other.json",
        "check -o regions",
        "check -o link",
        "check -o main.c",
        "check --image fw --save . -f json -o fw.json",
        "report other.json -o other.json",
        "diff other.json fw.elf -o ./other.json",
        "snapshot other.json -o other.json",
        "why other.json main -o other.json",
        "diff other.json fw.elf -o chart.svg --chart chart.svg",
    ],
)
def test_no_output_replaces_an_input_or_another_output(
    tmp_path, monkeypatch, capsys, symlink, call
):
    rules = "memory = 'regions'\n[image.other]\nelf = 'other.json'"
    lay_out(tmp_path, {"fw.elf": elf("m4-base"), "regions": MEMORY_X, "main.c": "int main;"})
    run_check(write_budget(tmp_path, "", tmp_path / "fw.elf"), save=tmp_path)
    (tmp_path / "fw.json").rename(tmp_path / "other.json")
    write_budget(tmp_path, rules, tmp_path / "fw.elf")
    if "link" in call:
        symlink("regions", tmp_path / "link")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("gc.set_threshold", lambda *_: None)
    with pytest.raises(SystemExit) as stop:
        main(call.split())
    assert stop.value.code == 2 and "Name another file" in capsys.readouterr().err
    assert before == {file: file.read_bytes() for file in before}
