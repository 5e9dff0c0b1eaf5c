"""AArch64. Its code is not scanned, so only pointers in data are followed."""

from sizer.arch.record import Architecture, RelocationTypes

R_AARCH64_RELATIVE = 1027

AARCH64 = Architecture(
    machine="AARCH64",
    has_mapping_symbols=True,
    relocations=RelocationTypes(relative_word=(R_AARCH64_RELATIVE,)),
)
