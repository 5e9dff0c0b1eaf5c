"""Find out from an ESP-IDF project's configuration whether its images are signed."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from sizer.files import read_bytes
from sizer.model.image import Signing

# A line of sdkconfig, or of the header that the build writes from it.
_SETTING = re.compile(r'^(?:#define +|[ \t]*)CONFIG_(\w+)[ \t]*[ =][ \t]*"?([^"\s]*)', re.MULTILINE)
_SIGNS = re.compile(r"SECURE_BOOT(?:_V[12]_ENABLED)?|SECURE_SIGNED_APPS\w*")


def find_signing(folders: Sequence[Path], chip: str, is_bootloader: bool) -> Signing | None:
    """What the first configuration for `chip` in these folders says, or None if there is none."""
    for files in _configurations(folders, chip):
        texts = (read_bytes(file).decode("utf-8-sig", "replace") for file in files)
        settings = {name: value for text in texts for name, value in _SETTING.findall(text)}
        if settings and settings.get("IDF_TARGET", chip) == chip:
            enabled = {name for name, value in settings.items() if value in ("y", "1")}
            return _signing(enabled, is_bootloader)
    return None


def _configurations(folders: Sequence[Path], chip: str) -> Iterator[list[Path]]:
    """The files that are read together, with those that a build wrote before the defaults."""
    for names in (
        ["config/sdkconfig.h"],
        ["sdkconfig"],
        ["sdkconfig.defaults", f"sdkconfig.defaults.{chip}"],
    ):
        for folder in folders:
            yield [folder / name for name in names if (folder / name).is_file()]


def _signing(enabled: set[str], is_bootloader: bool) -> Signing:
    """Without a scheme, as in defaults that list only what the user chose, the larger one holds."""
    if not any(_SIGNS.fullmatch(name) for name in enabled):
        return Signing()
    is_v1 = not enabled.isdisjoint({"SECURE_SIGNED_APPS_ECDSA_SCHEME", "SECURE_BOOT_V1_ENABLED"})
    if is_bootloader:
        is_verified = not enabled.isdisjoint({"SECURE_BOOT", "SECURE_BOOT_V2_ENABLED"})
        return Signing(2) if is_verified and not is_v1 else Signing()
    is_padded = "SECURE_BOOT_ALLOW_SHORT_APP_PARTITION" not in enabled
    return Signing(1 if is_v1 else 2, is_padded)
