"""What an image must not use: crates, symbols, strings and features, or an FPU that it lacks."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from sizer.analysis.chains import Chains
from sizer.analysis.proof.side import Side
from sizer.analysis.selection import Names, Subject, group_named, spellings_of
from sizer.analysis.settings import dependency_path, who_asks
from sizer.arch import architecture_of
from sizer.budget.absence import members_of, near_miss, require_seen, sees_inlined, select
from sizer.budget.bounds import by_symbol, each_judged, largest, reasons
from sizer.budget.case import Case
from sizer.budget.keys import FPUS
from sizer.image import chip_has_fpu
from sizer.model.arrays import summed
from sizer.model.columns import column
from sizer.model.errors import SizerError
from sizer.model.groups import group_of_name
from sizer.model.names import crate_spelling, name_pattern
from sizer.model.settings import ON, SettingGroup
from sizer.model.sizes import exact
from sizer.model.snapshot import Snapshot, Span
from sizer.model.source import NO_CALL
from sizer.model.text import did_you_mean, listed, one_typo_from
from sizer.model.verdict import Verdict

_PREFIXED = re.compile(r"(crate|symbol):(?!:) *(.+)")
_FEATURE = re.compile(r"feature:(?!:) *(.*)")

_FPU_NAMES = {
    "none": "no FPU",
    "single": "a single-precision FPU",
    "double": "a double-precision FPU",
}
_FPU_OF_ABI = {"hard": "single", "single": "single", "double": "double"}


def forbid(case: Case) -> Iterator[Verdict]:
    return each_judged(
        case.budget.forbid, lambda entry: [replace(_entry_verdict(case, entry), subject=entry)]
    )


def _entry_verdict(case: Case, entry: str) -> Verdict:
    if feature := _FEATURE.fullmatch(entry):
        return _feature_verdict(case, feature[1])
    case.require_names("forbid", case.head)
    prefixed = _PREFIXED.fullmatch(entry)
    subject, pattern = (Subject(prefixed[1]), prefixed[2]) if prefixed else (Subject.ANY, entry)
    return _verdict(case, subject, pattern)


def _feature_verdict(case: Case, pattern: str) -> Verdict:
    """By what Cargo compiled the image with, whether or not the feature leaves any code."""
    crate, _, feature = pattern.partition("/")
    if not (crate and feature):
        raise SizerError(
            f'forbid has "feature:{pattern}", which does not name a crate and its feature',
            f'Write it as "feature:CRATE/NAME" {case.budget.where}. * stands for any crate.',
        )
    settings = case.head.settings.groups.get(SettingGroup.CRATES)
    if settings is None:
        raise SizerError(
            f"Cargo has no record of building {case.head.name}, so sizer cannot tell whether "
            f"{pattern} is on",
            f"Set elf to the file that Cargo links, and build, {case.budget.where}.",
        )
    is_crate, is_feature = name_pattern(crate_spelling(crate)).match, name_pattern(feature).match
    crates = [name for name in settings if "/" not in name]
    named = {name for name in crates if is_crate(crate_spelling(name))}
    features = [name for name in settings if "/" in name and name.partition("/")[0] in named]
    matching = [name for name in features if is_feature(name.partition("/")[2])]
    if on := [name for name in matching if settings[name].value == ON]:
        message = (
            f"the feature {listed(on)} is forbidden, but {who_asks(settings, on[0])} turns it on"
        )
        path = dependency_path(case.head, on[0].partition("/")[0])
        chain = tuple(step.name for step in path)
        return Verdict(rule="forbid", ok=False, message=message, chain=chain)
    if matching:
        return Verdict(rule="forbid", ok=True, message=f"the feature {pattern} is off")
    if named:
        message = f"no crate has the feature {pattern}. {did_you_mean(pattern, features)}".strip()
    elif near := one_typo_from(crate, crates):
        message = f"{crate} is no dependency, but it is close to {near}"
    else:
        return Verdict(rule="forbid", ok=True, message=f"{crate} is no dependency")
    return Verdict(rule="forbid", ok=False, warn=True, message=message)


def _verdict(case: Case, subject: Subject, pattern: str) -> Verdict:
    head = case.head
    names = case.names(head, head.basis)
    if spans := _find(case, subject, pattern):
        return _linked(case, subject, pattern, spans)
    if subject is not Subject.CRATE and (verdict := _called_in_rom(case, subject, pattern)):
        return verdict
    require_seen(case, names, subject, pattern)

    is_group = subject is Subject.ANY and group_named(pattern, case.budget.groups)
    if spans := _find(case, subject, pattern, any_case=True):
        doubt = f"in other letter case it matches {_unquoted(head.items[spans[0].item].name)}"
    elif subject is Subject.ANY and not is_group and (near := near_miss(names, pattern)):
        doubt = f'it is close to {near}. If it is meant as it is, write "symbol:{pattern}"'
    else:
        is_sure = sees_inlined(head) or pattern.startswith('"')
        unseen = "" if is_sure else " by name; without DWARF, inlined code hides"
        message = f"{pattern} is not linked{unseen}"
        return Verdict(rule="forbid", ok=True, limit=0, value=0, message=message)
    message = f"{pattern} is not linked, but {doubt}"
    return Verdict(rule="forbid", ok=False, warn=True, message=message)


def _find(case: Case, subject: Subject, pattern: str, any_case: bool = False) -> list[Span]:
    """DWARF shows a crate inlined elsewhere, but hides one whose bytes are all inlined code."""
    head = case.head
    is_text = pattern.startswith('"')
    for basis in [head.basis] if is_text else dict.fromkeys((head.basis, *head.spans)):
        if spans := select(case, case.names(head, basis), subject, pattern, any_case):
            return spans
    if subject is Subject.CRATE or is_text:
        return []
    spans = case.names(head, head.basis).inlined(pattern, any_case)
    if spans or group_named(pattern, ()):  # a built-in group's own routines stay out of line
        return spans
    # The calls into Rust's standard library are listed apart from the others.
    standard = head.source.standard
    calls = replace(standard.calls, parent=column([NO_CALL]) * len(standard.calls.parent))
    source = replace(head.source, functions=standard.functions, calls=calls)
    return Names(replace(head, source=source), groups=case.budget.groups).inlined(pattern, any_case)


def _called_in_rom(case: Case, subject: Subject, pattern: str) -> Verdict | None:
    """A chip may hold the routine itself, as the ESP32-C6 does with soft-float."""
    head, calls, groups = case.head, case.head.calls, case.budget.groups
    if calls is None:
        if head.target.chips and not pattern.startswith('"'):
            raise SizerError(
                f"{head.name} does not tell what it calls in ROM, so sizer cannot tell whether "
                f"{pattern} is used",
                "Check the ELF file, or save the snapshot again.",
            )
        return None
    group = group_named(pattern, groups) if subject is Subject.ANY else None
    tests = [name_pattern(member).match for member in members_of(case, subject, pattern)]

    def is_forbidden(name: str) -> bool:
        if group and group not in groups:
            return group_of_name(name) == group
        return any(test(spelling) for spelling in spellings_of(name) for test in tests)

    found = {
        len(calls.items) + n: name
        for n, outside in enumerate(calls.outside)
        for name in reversed((outside.name, *outside.aliases))
        if is_forbidden(name)
    }
    if not found:
        return None
    rows = zip(calls.callers, calls.callees, strict=True)
    callees = {calls.items[caller]: found[callee] for caller, callee in rows if callee in found}
    chain: tuple[str, ...] = ()
    if callees:  # else only its address is taken
        caller = min(callees)
        _, links = Chains(head).to_nearest([caller])
        chain = (*(link.name for link in links), callees[caller])
    routines = listed(sorted(found.values()))
    message = f"{pattern} is forbidden, but the image uses it in ROM: {routines}"
    return Verdict(rule="forbid", ok=False, limit=0, value=0, message=message, chain=chain)


def _unquoted(name: str) -> str:
    """A string that is forbidden may be so because it is a secret."""
    return "a string" if name.startswith('"') else name


def _linked(case: Case, subject: Subject, pattern: str, spans: list[Span]) -> Verdict:
    head, size = case.head, sum(span.size for span in spans)
    sizes = by_symbol(head, spans)
    held = summed((span.item, span.size) for span in spans)
    # A function that only hosts inlined code is nearer the root, but says less.
    whole = {index for index, taken in held.items() if 2 * taken > head.items[index].size}
    _, chain = Chains(head).to_nearest(whole or held.keys())
    verb = "are linked" if whole else "are inlined"
    verdict = Verdict(
        rule="forbid",
        ok=False,
        limit=0,
        value=size,
        excess=size,
        message=f"{pattern} is forbidden, but {exact(size)} of it {verb}",
        chain=tuple(_unquoted(link.name) for link in chain),
    )
    if any(member.startswith('"') for member in members_of(case, subject, pattern)):
        return verdict  # the rest would quote the text
    diff = case.diff("flash")
    account = reasons(diff, {pattern, *sizes})
    return replace(verdict, blame=largest(sizes), account=account)


def fpu(case: Case) -> Iterator[Verdict]:
    head, stated = case.head, case.budget.fpu
    floats, chip = head.floats, head.image.chip
    # No ESP chip has more than single precision.
    built_in = ("single" if chip_has_fpu(chip) else "none") if chip else "double"
    if stated is None:
        # Attributes alone do not fail unasked: prebuilt vendor objects claim what they never use.
        if floats.abi in FPUS and FPUS.index(floats.abi) > FPUS.index(built_in):
            yield _fpu_verdict(floats.abi, "its ABI", built_in)
        return

    case.require_elf("fpu", head)
    has = min(stated, built_in, key=FPUS.index)
    # A linker merges the attributes of all objects, whether or not it keeps any of their code.
    claims_more = floats.fpu == "unknown" or FPUS.index(floats.fpu) > FPUS.index(has)
    needed = _needed_fpu(head) if claims_more else None
    if needed and FPUS.index(needed) <= FPUS.index(has):
        message = f"the code needs {_FPU_NAMES[needed]}, and the chip has {_FPU_NAMES[has]}"
        yield Verdict(rule="fpu", ok=True, message=message)
    elif floats.fpu != "unknown":
        yield _fpu_verdict(floats.fpu, floats.claim, has)
    elif architecture_of(head.target.machine).has_one_fpu and has != "none":
        yield Verdict(rule="fpu", ok=True, message="the chip has the only FPU that such code uses")
    else:
        raise SizerError(
            f"{head.name} does not say which FPU it is built for, so fpu cannot be checked",
            f"Keep its build attributes, or set fpu = false {case.budget.where}.",
        )


def _needed_fpu(head: Snapshot) -> str | None:
    """What the instructions and the ABI need, if all of the code can be read."""
    loaded, instruction_set = head.loaded, architecture_of(head.target.machine).instruction_set
    if not (loaded and loaded.little_endian and instruction_set) or loaded.undecoded:
        return None
    if head.is_stripped or head.locals_discarded or head.calls_nameless_code:
        return None
    graph = Side(head, loaded).steps.graph
    assert graph  # there is an instruction set
    by_abi = _FPU_OF_ABI.get(head.floats.abi, "none")
    return max(instruction_set.fpu_for(graph.code), by_abi, key=FPUS.index)


def _fpu_verdict(claimed: str, evidence: str, has: str) -> Verdict:
    ok = FPUS.index(claimed) <= FPUS.index(has)
    claim = _FPU_NAMES[claimed] + (f" ({evidence})" if evidence else "")
    message = (
        f"the ELF file claims {claim}, {'and' if ok else 'but'} the chip has {_FPU_NAMES[has]}"
    )
    return Verdict(rule="fpu", ok=ok, message=message)
