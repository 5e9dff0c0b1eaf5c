"""The flashed image: what the ELF tells about it, what the user says, and the result."""

from typing import Literal

from msgspec import Struct

# What loads an ESP program: the ESP-IDF bootloader ("app"), MCUboot, or the chip's ROM (the rest).
Boot = Literal["app", "bootloader", "direct-boot", "simple-boot", "mcuboot"]


class McubootSlot(Struct, frozen=True, kw_only=True):
    """The part of flash from which MCUboot starts a program."""

    start: int
    size: int  # 0 if the build does not tell
    header: int
    trailer: int
    signature: int  # what signing is expected to add, unless `trailer` has room for it
    is_stated: bool  # the build gave the trailer's size, and has kept it out of its flash region
    moves_sectors: bool = True  # it may swap without a scratch area, and so need a spare sector
    sector: int | None = None  # the flash's erase size, if the build tells


class Signing(Struct, frozen=True):
    """How ESP-IDF signs an image."""

    version: int = 0  # of Secure Boot; 0 if the image is not signed
    is_padded: bool = False  # to the end of an MMU page


class StackSymbols(Struct, frozen=True, kw_only=True):
    """What the linker script's symbols say about the room for a stack."""

    min_size: int | None = None  # such as _Min_Stack_Size
    limits: tuple[int, ...] = ()  # the lowest address of a stack, such as __StackLimit
    heap_ends: tuple[int, ...] = ()
    ram: tuple[int, int] | None = None  # _ram_start and _ram_end


class Target(Struct, frozen=True, kw_only=True):
    """What an ELF file tells about its packing and its memory.

    Snapshots store this with the section headers, so that a length can be worked out again
    under other options without the ELF.
    """

    machine: str
    core: str = ""  # such as "ARMv6-M", if the file tells
    chips: tuple[str, ...] = ()  # the ESP chips that the file could be for; none if not ESP
    packer: str | None = None
    page_size: int | None = None  # as the app descriptor states it
    linked_page_size: int | None = None  # as ESP-IDF's linker script states it
    boot: Boot = "app"
    slot: McubootSlot | None = None
    signing: Signing | None = None  # None if no sdkconfig was found
    stack: StackSymbols = StackSymbols()


class ImageOptions(Struct, frozen=True, kw_only=True):
    """The user's overrides. None leaves the choice to the ELF file."""

    chip: str | None = None
    packer: str | None = None
    page_size: int | None = None


class Drop(Struct, frozen=True):
    """The least that a paged segment must shrink for the image to fall by a page."""

    section: str  # the segment's first
    shrink: int
    bytes: int  # by which the image then gets shorter


class Image(Struct, frozen=True, kw_only=True):
    """An image's length, and the choices that it rests on."""

    length: int | None  # None: an ESP file whose chip cannot be told
    format: str  # "raw", "esp-app", "esp-bootloader", "esp-direct-boot" or "bin"
    chip: str | None = None
    packer: str | None = None
    page_size: int | None = None
    step: int | None = None  # bytes that a paged segment can grow before the image jumps
    ranges: tuple[tuple[int, int], ...] = ()  # the [start, end) that a HEX or UF2 file stores
    drop: Drop | None = None
    segments: int | None = None  # of an ESP image
    notes: tuple[str, ...] = ()
