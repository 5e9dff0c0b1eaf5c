import pytest

import sizer
from tests.builds import built
from tests.paths import ROOT


def test_the_public_names():
    functions = {"advise", "check", "diff", "load", "prove", "report", "stack", "to_json", "why"}
    classes = {"Advice", "Check", "Diff", "Proof", "Report", "SizerError", "Snapshot", "Why"}
    assert set(sizer.__all__) == functions | classes | {"Stack", "__version__"}
    assert all(callable(getattr(sizer, name)) for name in functions | classes)


def test_check_gives_headroom_and_prints_nothing(capfd):
    verdict = sizer.check(ROOT / "budgets" / "demo.toml")
    assert verdict.ok
    assert all(image.headroom == image.capacity - image.image for image in verdict.images)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("options", [{"space": "rom"}, {"top": -1}, {"by": "colour"}, {"by": []}])
def test_a_wrong_argument_is_a_sizer_error(options):
    with pytest.raises(sizer.SizerError):
        sizer.report(built("m4-base"), **options)
