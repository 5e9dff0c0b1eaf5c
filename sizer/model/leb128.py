"""The variable-length integers of DWARF and build attributes."""


def read_uleb(data: bytes, position: int) -> tuple[int, int]:
    """Return the value and the position after it. Raises IndexError or ValueError."""
    value = data[position]
    if value < 0x80:
        return value, position + 1
    value &= 0x7F
    for count in range(1, 19):
        byte = data[position + count]
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, position + count + 1
    raise ValueError("a number is too long")
