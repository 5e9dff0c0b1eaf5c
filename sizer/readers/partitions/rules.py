"""An ESP partition table, what ESP-IDF and espflash demand of it, and where the two differ."""

from dataclasses import dataclass
from itertools import pairwise

from msgspec import Struct

from sizer.model.errors import SizerError
from sizer.model.sizes import align_up, round_size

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


@dataclass(frozen=True)
class TableDialect:
    name: str
    # ESP-IDF's own additions: bootloader and TEE rows, a component's subtypes, blank subtypes,
    # negative sizes and environment variables.
    extended: bool
    in_order: bool  # rows must be listed by offset
    whole_sectors: bool  # an app's size is aligned to a sector, and so is every offset


ESP_IDF = TableDialect("ESP-IDF", extended=True, in_order=True, whole_sectors=True)
ESPFLASH = TableDialect("espflash", extended=False, in_order=False, whole_sectors=False)
EITHER = (ESP_IDF, ESPFLASH)


MAX_ROWS = 95  # 3 KiB of 32-byte entries, less the end marker
MAX_APP = 16 << 20  # no bootloader maps more
_MAX_NAME = 16
_OTA_DATA = ("ota", "tee_ota")
_OTA_DATA_SIZE = 2 * SECTOR


@dataclass(frozen=True)
class TableRow:
    place: str  # the file, and the line or row in it
    partition: Partition
    exact: bool = True  # False where its extent depends on sdkconfig's bootloader offsets

    def error(self, problem: str, fix: str) -> SizerError:
        return SizerError(f'{self.place}: "{self.partition.name}" {problem}', fix)


def is_primary(partition: Partition) -> bool:
    """The rows for the bootloader and the table themselves, which come before all others."""
    return partition.type in (BOOTLOADER, TABLE) and partition.subtype_name == "primary"


def check_table_offset(rows: list[TableRow], table_offset: int) -> None:
    first_free = table_offset + SECTOR
    for row in rows:
        if row.partition.offset < first_free and not is_primary(row.partition):
            raise row.error(
                f"starts at {row.partition.offset:#x}, but the bootloader and the table "
                f"(at {table_offset:#x}) reach to {first_free:#x}",
                f"Move it to {first_free:#x} or later, or set table_offset to the project's "
                "CONFIG_PARTITION_TABLE_OFFSET.",
            )


def check_rows(rows: list[TableRow], dialect: TableDialect) -> None:
    for index, row in enumerate(rows):
        _check_extent(row, dialect)
        earlier = [other.partition for other in rows[:index]]
        name = row.partition.name[:_MAX_NAME]
        if any(other.name[:_MAX_NAME] == name for other in earlier):
            raise row.error("is the name of an earlier partition too", "Rename one of them.")
        if is_primary(row.partition) and _repeats(row.partition, earlier):
            raise row.error("is a second primary row of its type", "Keep only one.")
        is_factory = row.partition.type == APP and row.partition.subtype_name == "factory"
        if is_factory and not dialect.extended and _repeats(row.partition, earlier):
            raise row.error(f"is a second factory app, which {dialect.name} refuses", "Keep one.")
        if row.partition.type == DATA:
            _check_data(row, earlier, dialect)
    placed = sorted((row for row in rows if row.exact), key=lambda row: row.partition.offset)
    for before, row in pairwise(placed):
        check_follows(row, before.partition)


def check_follows(row: TableRow, before: Partition) -> None:
    partition = row.partition
    if partition.offset >= before.end:
        return
    if partition.end <= before.offset:
        raise row.error(
            f'at {partition.offset:#x} is listed after "{before.name}" at {before.offset:#x}',
            "List the partitions in the order of their offsets.",
        )
    raise row.error(
        f'starts at {partition.offset:#x} and overlaps "{before.name}", '
        f"which ends at {before.end:#x}",
        f"Move it to {align_up(before.end, partition.alignment):#x}, or leave its offset blank.",
    )


def _repeats(partition: Partition, earlier: list[Partition]) -> bool:
    return (partition.type, partition.subtype) in [(other.type, other.subtype) for other in earlier]


def _check_extent(row: TableRow, dialect: TableDialect) -> None:
    partition = row.partition
    if partition.end > 1 << 32:
        raise row.error("ends beyond 4 GiB", "Correct its offset or size.")
    is_aligned = dialect.whole_sectors or partition.type in (APP, DATA)
    if is_aligned and partition.offset % partition.alignment:
        raise row.error(
            f"starts at {partition.offset:#x}, which is not aligned to {partition.alignment:#x}",
            f"Move it to {align_up(partition.offset, partition.alignment):#x}, "
            f"or {'leave its offset blank' if dialect.whole_sectors else 'pad the row above'}.",
        )
    if partition.type == APP and partition.size > MAX_APP:
        raise row.error(
            f"has {round_size(partition.size)}, but an app partition can have "
            f"{round_size(MAX_APP)} at most",
            "Correct its size.",
        )
    if dialect.whole_sectors and partition.type == APP and partition.size % SECTOR:
        raise row.error(
            f"has the size {partition.size:#x}, which is not aligned to {SECTOR:#x}",
            "Make the size of an app partition a multiple of 4K.",
        )


def _check_data(row: TableRow, earlier: list[Partition], dialect: TableDialect) -> None:
    # ESP-IDF also wants 12 KiB in a writable nvs partition. espflash builds smaller ones.
    partition = row.partition
    subtype = partition.subtype_name
    if dialect.extended and "readonly" in partition.flags and subtype in ("ota", "coredump"):
        raise row.error(f"is readonly, but {subtype} data must be writable", "Remove the flag.")
    if subtype not in _OTA_DATA:
        return
    if _repeats(partition, earlier):
        raise row.error(f"is a second data partition of subtype {subtype}", "Keep only one.")
    if partition.size != _OTA_DATA_SIZE:
        raise row.error(
            f"has the size {partition.size:#x}, but {subtype} data takes two sectors",
            f"Make its size {_OTA_DATA_SIZE:#x}.",
        )
