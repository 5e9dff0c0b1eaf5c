"""The ELF file must not claim an FPU that the chip lacks."""

from collections.abc import Iterator

from sizer.arch import architecture_of
from sizer.budget.case import Case
from sizer.image import chip_has_fpu
from sizer.model.errors import SizerError
from sizer.model.verdict import Verdict

_WORDS = {"none": "no FPU", "single": "a single-precision FPU", "double": "a double-precision FPU"}
_RANKS = list(_WORDS)


def fpu(case: Case) -> Iterator[Verdict]:
    head, stated = case.head, case.budget.fpu
    floats, chip = head.floats, head.image.chip
    # No ESP chip has more than single precision.
    built_in = ("single" if chip_has_fpu(chip) else "none") if chip else "double"
    if stated is None:
        # Attributes alone do not fail unasked: prebuilt vendor objects claim what they never use.
        if floats.abi in _RANKS and _RANKS.index(floats.abi) > _RANKS.index(built_in):
            yield _verdict(floats.abi, "its ABI", built_in)
        return

    case.require_elf("fpu", head)
    has = min(stated, built_in, key=_RANKS.index)
    if floats.fpu != "unknown":
        yield _verdict(floats.fpu, floats.claim, has)
    elif architecture_of(head.target.machine).has_one_fpu and has != "none":
        yield Verdict(rule="fpu", ok=True, message="the chip has the only FPU that such code uses")
    else:
        raise SizerError(
            f"{head.name} does not say which FPU it is built for, so fpu cannot be checked",
            f"Keep its build attributes, or set fpu = false {case.budget.where}.",
        )


def _verdict(claimed: str, evidence: str, has: str) -> Verdict:
    ok = _RANKS.index(claimed) <= _RANKS.index(has)
    claim = _WORDS[claimed] + (f" ({evidence})" if evidence else "")
    message = f"the ELF file claims {claim}, {'and' if ok else 'but'} the chip has {_WORDS[has]}"
    return Verdict(rule="fpu", ok=ok, message=message)
