"""Recognise the veneers with which GNU ld and lld carry a call that cannot reach its callee."""

import numpy as np

from sizer.arch.listing import Veneer
from sizer.arch.thumb import opcodes as op
from sizer.arch.thumb.decode import half_values, relative_targets

# Each is followed by the callee's address.
_BEFORE_ADDRESS = tuple(
    bytes.fromhex(code)
    for code in (
        "5ff800f0",  # ldr.w pc, [pc, #-0]
        "dff800f0",  # ldr.w pc, [pc]
        "01b4 0248 8446 01bc 6047 00bf",  # push {r0}; ldr r0; mov ip, r0; pop {r0}; bx ip; nop
        "03b4 0148 0190 01bd",  # push {r0, r1}; ldr r0; str r0, [sp, #4]; pop {r0, pc}
    )
)
_BX_IP = bytes.fromhex("6047")
_IP = 12


def read_veneer(code: bytes, address: int) -> Veneer | None:
    """The veneer that this code starts with, if any."""
    for start in filter(code.startswith, _BEFORE_ADDRESS):
        size = len(start) + 4
        return _to_thumb(int.from_bytes(code[len(start) : size], "little"), size)
    words = np.frombuffer(code[:8].ljust(8, b"\0"), "<u4").astype(np.int64)
    first, second = words.tolist()
    if op.B_W.fits(first):
        return Veneer(int(relative_targets(words[:1], np.array([address]))[0]), 4)
    sets_ip = op.MOVW.fits(first) and op.MOVT.fits(second) and all(words >> 24 & 0xF == _IP)
    if sets_ip and code.startswith(_BX_IP, 8):
        bottom, top = half_values(words).tolist()
        return _to_thumb(top << 16 | bottom, 10)
    return None


def _to_thumb(pointer: int, size: int) -> Veneer | None:
    return Veneer(pointer - 1, size) if pointer & 1 else None
