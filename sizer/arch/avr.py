"""AVR. Its code is not scanned. GNU ld keeps its memories apart by made-up addresses."""

from sizer.arch.record import Architecture
from sizer.model.snapshot import Medium

AVR = Architecture(
    machine="AVR",
    address_spaces=(
        (Medium.FLASH, 0, 0x80_0000),
        (Medium.RAM, 0x80_0000, 0x81_0000),
        (Medium.OTHER, 0x81_0000, 0x86_0000),  # EEPROM, fuses, lock bits and signatures
        (Medium.FLASH, 0xA0_0000, 0xA1_0000),  # the part of flash that data space shows
    ),
)
