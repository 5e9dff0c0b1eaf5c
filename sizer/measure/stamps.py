"""Mask the bytes that differ between two builds of the same source."""

from sizer.model.contents import Contents

_APP_DESCRIPTOR = b"\x32\x54\xcd\xab"
_APP_TIME_AND_DATE, _APP_ELF_HASH = (80, 112), (144, 176)
_BOOTLOADER_DATE = (40, 64)
_BUILD_ID_NOTE = (b"\x03\0\0\0GNU\0", b"\0\0\0\x03GNU\0")


def mask_stamps(contents: Contents) -> tuple[bytes, tuple[str, ...]]:
    """Return the contents' data with stamps zeroed, and what they were."""
    data = bytearray(contents.data)
    found: list[str] = []
    bounds = zip(contents.sections, contents.start.tolist(), contents.end.tolist(), strict=True)
    for section, start, end in bounds:
        fields = []
        if not section.has_contents:
            continue
        if data.startswith(_APP_DESCRIPTOR, start) and section.size >= 256:
            fields = [_APP_TIME_AND_DATE, _APP_ELF_HASH]
            found.append("app descriptor date and hash")
        elif section.name.endswith(".bootdesc"):
            fields = [_BOOTLOADER_DATE]
            found.append("bootloader descriptor date")
        elif data.startswith(_BUILD_ID_NOTE, start + 8):
            # Its length fits in one byte, which is first or last by the byte order.
            fields = [(16, 16 + max(data[start + 4], data[start + 7]))]
            found.append("build ID")
        for first, last in fields:
            stop = min(start + last, end)
            data[start + first : stop] = bytes(max(stop - start - first, 0))
    return bytes(data), tuple(sorted(set(found)))
