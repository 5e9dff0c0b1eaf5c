"""References in Xtensa code: l32r, callN and j. A callxN gets its target from an l32r.

Instructions are two or three bytes long, and zeros pad the gap after a jump, so code has to be
walked from each function's start.
"""

from array import array

import numpy as np

from sizer.arch.scan import Program, Scan, Uses
from sizer.model.arrays import sign_extend

_L32R, _CALL, _JUMP = 0x1, 0x5, 0x06
_CALLX, _CALLX_MASK = 0xC0, 0xFFF0CF
_WIDTHS = bytes(2 if 8 <= byte & 15 <= 13 else 3 for byte in range(256))
# First bytes that need a closer look: l32r, calls, jumps and branches, and those of returns.
_NOTABLE = bytes(
    byte & 15 in (1, 5, 6, 7)
    or byte & 0x8F == 0x8C
    or byte & 0xCF == _CALLX
    or byte in (0x0D, 0x1D, 0x80, 0x90, 0xA0, 0)
    for byte in range(256)
)
_NO_WAY_ON = (b"\x0d\xf0", b"\x1d\xf0", b"\x80\x00\x00", b"\x90\x00\x00", b"\x00\x00\x00")


def scan(program: Program) -> Scan:
    contents = program.contents
    sites = array("q")
    landings = set(program.case_labels().tolist())
    functions = program.functions
    for start, end in zip(functions.start.tolist(), functions.end.tolist(), strict=True):
        _walk(contents.data, start, end, landings, sites)

    site = np.array(sites, np.int64)
    raw = np.frombuffer(contents.data, np.uint8)
    op = raw[site] | raw[site + 1].astype(np.int64) << 8 | raw[site + 2].astype(np.int64) << 16
    here, offset = contents.address_at(site), sign_extend(op >> 6, 18)
    load, call, jump = op & 15 == _L32R, op & 15 == _CALL, op & 63 == _JUMP
    found = Scan(widths=3)
    # The offset of an l32r is always negative.
    found.literals.append(Uses(site[load], (((here + 3) & ~3) + ((op >> 8) - 0x10000) * 4)[load]))
    found.calls.append(Uses(site[call], ((here & ~3) + 4 + offset * 4)[call]))
    found.jumps.append(Uses(site[jump], (here + 4 + offset)[jump]))

    # A far call is an l32r and, right after it, a callx of the same register.
    callx = op & _CALLX_MASK == _CALLX
    is_far = load[:-1] & callx[1:] & (np.diff(site) == 3) & (op[:-1] >> 4 & 15 == op[1:] >> 8 & 15)
    found.called_literals = site[:-1][is_far]
    found.indirect_calls = np.setdiff1d(site[callx], found.called_literals + 3)
    return found


def _walk(data: bytes, at: int, end: int, landings: set[int], sites: "array[int]") -> None:
    while at < end:
        first = data[at]
        after = at + _WIDTHS[first]
        if _NOTABLE[first] and after <= end:
            op0 = first & 15
            if op0 in (_L32R, _CALL) or first & 0xCF == _CALLX:
                sites.append(at)
            elif first & 63 == _JUMP:
                sites.append(at)
                landings.add(_branch_target(data, at))
                after = _past_padding(data, after, landings)
            elif op0 in (6, 7, 12):
                landings.add(_branch_target(data, at))
            elif data[at:after] in _NO_WAY_ON or (
                first == 0xA0 and data[at + 1] < 16 > data[at + 2]
            ):
                after = _past_padding(data, after, landings)
        at = after


def _branch_target(data: bytes, at: int) -> int:
    first, second, third = data[at : at + 3]
    if first & 15 == 12:  # beqz.n and bnez.n
        return at + 4 + (first & 0x30 | second >> 4)
    word = first | second << 8 | third << 16
    if first & 63 == _JUMP:
        return at + 4 + ((word >> 6 ^ 0x20000) - 0x20000)
    if first & 63 == 0x16:  # beqz and its like
        return at + 4 + ((word >> 12 ^ 0x800) - 0x800)
    if first == 0x36:  # entry
        return at
    if first == 0x76 and second >= 0x80:  # the end of a loop
        return at + 4 + third
    return at + 4 + ((third ^ 0x80) - 0x80)


def _past_padding(data: bytes, at: int, landings: set[int]) -> int:
    """Skip zeros, but not the first byte of an instruction that something branches to."""
    limit = at + 16
    while at < limit and not data[at] and at not in landings:
        at += 1
    return at
