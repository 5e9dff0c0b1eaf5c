"""Recognise the veneers with which GNU ld and lld carry a call that cannot reach its callee."""

import numpy as np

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


def veneer_target(code: bytes, address: int) -> int | None:
    """Where code that is no more than a veneer leads."""
    for start in _BEFORE_ADDRESS:
        if code.startswith(start) and len(code) == len(start) + 4:
            callee = int.from_bytes(code[-4:], "little")
            return callee - 1 if callee & 1 else None
    words = np.frombuffer(code[:8].ljust(8, b"\0"), "<u4").astype(np.int64)
    first, second = words.tolist()
    if len(code) == 4 and op.B_W.fits(first):
        return int(relative_targets(words[:1], np.array([address]))[0])
    sets_ip = op.MOVW.fits(first) and op.MOVT.fits(second) and all(words >> 24 & 0xF == _IP)
    if sets_ip and code[8:] == _BX_IP:
        bottom, top = half_values(words).tolist()
        return (top << 16 | bottom) - 1 if bottom & 1 else None
    return None
