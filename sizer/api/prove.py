"""`sizer prove`: that two builds cost the same."""

from collections.abc import Sequence
from typing import get_args

from msgspec.structs import replace

from sizer.analysis import proof as proofs
from sizer.analysis.account import cut_account
from sizer.api.answer import Answer
from sizer.api.arguments import as_names, require_choice
from sizer.api.builds import Build, Snapshot, StrPath, measured_pair
from sizer.model.results import Level, Proof
from sizer.render.views.proof import proof_document, proof_records


def prove(
    base: Snapshot | StrPath,
    head: Snapshot | StrPath,
    *,
    level: Level = "symbols",
    stamps: Sequence[str] = (),
) -> Proof:
    """Prove that two builds cost the same.

    assert sizer.prove("main.elf", "feature-off.elf", level="bytes").ok
    """
    return answer_prove(base, head, level, stamps, None).data


def answer_prove(
    base: Build, head: Build, level: Level, stamps: Sequence[str], top: int | None
) -> Answer[Proof]:
    require_choice("level", level, get_args(Level))
    proof = proofs.prove(*measured_pair(base, head), level, as_names(stamps))
    shown = replace(
        proof,
        account=cut_account(proof.account, top),
        ram_account=cut_account(proof.ram_account, top),
    )
    return Answer(
        data=shown,
        document=lambda: proof_document(proof, top),
        records=lambda: proof_records(proof),
        notes=proof.notes,
        ok=proof.ok,
    )
