"""A bootloader and its application. The addresses and lengths are those of the scripts."""

import pytest

from sizer.workflows.check import run_check
from tests.cli import run

SECTIONS = "SECTIONS { .text : { *(.text*) *(.rodata*) } > FLASH }\nENTRY(reset)\n"
SOURCE = "const char table[%d] = {1}; const char *reset(void) { return table; }\n"
BOOT = {"FLASH": (0, 16), "ACTIVE": (16, 32), "DFU": (48, 36)}
APP = {"BOOTLOADER": (0, 16), "FLASH": (16, 32), "DFU": (48, 36)}
LARGER_BOOT = {"FLASH": (0, 16), "ACTIVE": (16, 64), "DFU": (80, 68)}
LARGER_APP = {"BOOTLOADER": (0, 16), "FLASH": (16, 64), "DFU": (80, 68)}


@pytest.fixture
def image(tmp_path, gcc):
    """Link an image, whose regions and size are in KiB, and add it to the budget."""

    def add(name, regions, size=4, ram=8, keys=""):
        rows = [f"{n} : ORIGIN = 0x08000000 + {o}K, LENGTH = {k}K" for n, (o, k) in regions.items()]
        rows.append(f"RAM (rw) : ORIGIN = 0x20000000, LENGTH = {ram}K")
        (tmp_path / f"{name}.ld").write_text("MEMORY {\n" + "\n".join(rows) + "\n}\n" + SECTIONS)
        gcc({f"{name}.c": SOURCE % (size << 10)}, "-nostdlib", f"-T{name}.ld", "-o", f"{name}.elf")
        with (tmp_path / "sizer.toml").open("a") as budget:
            budget.write(f"[image.{name}]\nelf = '{name}.elf'\nmemory = '{name}.ld'\n{keys}\n")

    return add


def checked(folder, *names):
    return {each.name: each for each in run_check(folder / "sizer.toml", images=names).images}


def broken(image):
    assert image.error is None
    return {rule.rule: rule.warn for rule in image.rules if not rule.ok}


@pytest.mark.parametrize("only", [(), ("app",)])
@pytest.mark.parametrize(("size", "fits"), [(30, True), (34, False)])
def test_the_bootloaders_slot_bounds_an_app_whose_script_allows_more(
    tmp_path, image, size, fits, only
):
    image("boot", BOOT)
    image("app", {"FLASH": (16, 240)}, size)
    app = checked(tmp_path, *only)["app"]
    assert (app.ok, app.capacity, app.capacity_source) == (fits, 32 << 10, "ACTIVE in boot.ld")


def test_the_app_bounds_a_bootloader_whose_script_allows_more(tmp_path, image):
    image("boot", {"FLASH": (0, 256)}, 18)
    image("app", APP)
    boot = checked(tmp_path)["boot"]
    assert (boot.ok, boot.capacity) == (False, 16 << 10)


def test_an_update_slot_bounds_its_image_but_a_dfu_bootloader_does_not(tmp_path, image):
    image("app", {"FLASH": (0, 64), "DFU": (64, 16)}, 20)
    image("other", {"DFU": (128, 16), "FLASH": (144, 64)}, 20)
    app, other = checked(tmp_path).values()
    assert (app.ok, app.capacity, other.ok, other.capacity) == (False, 16 << 10, True, 64 << 10)


@pytest.mark.parametrize("only", [(), ("app",), ("boot",)])
@pytest.mark.parametrize(
    "regions",
    [
        APP | {"DFU": (52, 32)},
        {"FLASH": (16, 32), "SETTINGS": (80, 8)},
        {"BOOTLOADER": (0, 20), "FLASH": (20, 28)},
    ],
)
def test_scripts_that_disagree_fail(tmp_path, image, regions, only):
    image("boot", BOOT)
    image("app", regions, ram=16)
    for each in checked(tmp_path, *only).values():
        assert broken(each) == {"shared_flash": False}


def test_two_boards_with_the_same_addresses_are_kept_apart(tmp_path, image):
    image("boot", BOOT)
    image("app", APP)
    image("boot2", LARGER_BOOT)
    image("app2", LARGER_APP, 50)
    images = checked(tmp_path)
    assert not any(map(broken, images.values()))
    assert (images["app"].capacity, images["app2"].capacity) == (32 << 10, 64 << 10)


@pytest.mark.parametrize(
    ("ram", "boards", "expected"),
    [
        (8, "", {"shared_flash": False}),
        (32, "", {"shared_flash": True}),
        (8, "aab", {}),
        (32, "aaa", {"shared_flash": False}),
    ],
)
def test_a_second_app_belongs_to_the_bootloader_by_its_ram_or_its_board(
    tmp_path, image, ram, boards, expected
):
    keys = [f"board = '{board}'" for board in boards] or [""] * 3
    image("boot", BOOT, keys=keys[0])
    image("app", APP, keys=keys[1])
    image("app2", LARGER_APP, ram=ram, keys=keys[2])
    images = checked(tmp_path)
    assert (broken(images["app"]), broken(images["app2"])) == ({}, expected)


def test_init_finds_the_pair_and_each_ones_script(tmp_path, image):
    image("boot", BOOT)
    image("app", {"FLASH": (16, 240), "DFU": (48, 36)})
    (tmp_path / "sizer.toml").unlink()
    assert "shares its flash with boot" in run("init", cwd=tmp_path).stdout
    assert (tmp_path / "sizer.toml").read_text().count('board = "boot"') == 2
    images = checked(tmp_path)
    assert all(each.ok for each in images.values()) and images["app"].capacity == 32 << 10


def test_init_hides_no_image_that_is_too_large_for_its_update_slot(tmp_path, image):
    image("boot", BOOT)
    image("app", APP | {"DFU": (48, 16)}, 20)
    (tmp_path / "sizer.toml").unlink()
    assert "The check will fail" in run("init", cwd=tmp_path).stdout
    assert {"capacity", "shared_flash"} <= broken(checked(tmp_path)["app"]).keys()
