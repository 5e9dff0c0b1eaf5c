"""Hold a number against a limit, and say it in words."""

from msgspec.structs import replace

from sizer.budget.case import Case
from sizer.budget.values import Amount, Percent, at_least, at_most
from sizer.model.sizes import exact, signed
from sizer.model.snapshot import Space
from sizer.model.verdict import Verdict


def maximum(rule: str, what: str, value: int, amount: Amount, whole: int = 0) -> Verdict:
    limit = at_most(amount, whole)
    stated = f"the limit of {_stated(limit, amount)}"
    return _verdict(rule, f"{what} is {exact(value)}", value, limit, value - limit, stated)


def minimum(rule: str, what: str, value: int, amount: Amount, whole: int = 0) -> Verdict:
    limit = at_least(amount, whole)
    short = max(limit - value, 0)
    how = f"{exact(short)} short of" if short else "which meets"
    message = f"{what} is {exact(value)}, {how} the minimum of {_stated(limit, amount)}"
    return Verdict(rule=rule, ok=not short, limit=limit, value=value, excess=short, message=message)


def growth(
    case: Case,
    rule: str,
    what: str,
    sizes: tuple[int, int],
    amount: Amount,
    space: Space,
    name: str,
) -> Verdict:
    """`sizes` are the base's and the head's. `name` is how `accept` would name the limit."""
    delta, allowed = sizes[1] - sizes[0], at_most(amount, sizes[0])
    excuses = [excuse for excuse in case.excuses if excuse.raises(name, space) and excuse.bytes]
    limit = allowed + sum(excuse.bytes for excuse in excuses)
    stated = f"the limit of {_stated(allowed, amount)}"
    stated += "".join(f' plus {exact(e.bytes)} accepted for "{e.entry.reason}"' for e in excuses)
    fact = f"{what} changed by {signed(delta)}"
    return replace(
        _verdict(rule, fact, delta, limit, delta - limit, stated), accepted=limit - allowed
    )


def not_compared(rule: str) -> Verdict:
    return Verdict(rule=rule, ok=True, message="the image is new, so there is nothing to compare")


def _verdict(rule: str, fact: str, value: int, limit: int, excess: int, stated: str) -> Verdict:
    excess = max(excess, 0)
    message = f"{fact}, {f'{exact(excess)} over' if excess else 'within'} {stated}"
    return Verdict(
        rule=rule, ok=not excess, limit=limit, value=value, excess=excess, message=message
    )


def _stated(limit: int, amount: Amount) -> str:
    return exact(limit) + (f" ({amount.text})" if isinstance(amount, Percent) else "")
