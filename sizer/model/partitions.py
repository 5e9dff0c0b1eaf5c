"""The partition table of an ESP chip's flash."""

from msgspec import Struct

APP, DATA, BOOTLOADER, TABLE = range(4)
TYPES = {"app": APP, "data": DATA, "bootloader": BOOTLOADER, "partition_table": TABLE}
SUBTYPES = {
    APP: {
        "factory": 0x00,
        **{f"ota_{slot}": 0x10 + slot for slot in range(16)},
        "test": 0x20,
        "tee_0": 0x30,
        "tee_1": 0x31,
    },
    DATA: {
        "ota": 0x00,
        "phy": 0x01,
        "nvs": 0x02,
        "coredump": 0x03,
        "nvs_keys": 0x04,
        "efuse": 0x05,
        "undefined": 0x06,
        "esphttpd": 0x80,
        "fat": 0x81,
        "spiffs": 0x82,
        "littlefs": 0x83,
        "tee_ota": 0x90,
    },
    BOOTLOADER: {"primary": 0x00, "ota": 0x01, "recovery": 0x02},
    TABLE: {"primary": 0x00, "ota": 0x01},
}
FLAGS = ("encrypted", "readonly")  # in the order of their bits
SECTOR = 0x1000


class Partition(Struct, frozen=True):
    name: str
    type: int
    subtype: int
    offset: int
    size: int
    flags: tuple[str, ...] = ()

    @property
    def end(self) -> int:
        return self.offset + self.size

    @property
    def subtype_name(self) -> str:
        """Such as "ota_0"; the number in hex where ESP-IDF has no name for it."""
        known = SUBTYPES.get(self.type, {}).items()
        return next((name for name, code in known if code == self.subtype), f"{self.subtype:#04x}")

    @property
    def is_app_slot(self) -> bool:
        """TEE partitions have the type app too, but hold the secure world's own image."""
        return self.type == APP and not self.subtype_name.startswith("tee_")

    @property
    def alignment(self) -> int:
        """Of its offset. An app is mapped into memory, so it starts on an MMU page."""
        return 0x10000 if self.type == APP else SECTOR


class PartitionTable(Struct, frozen=True):
    path: str
    partitions: tuple[Partition, ...]
