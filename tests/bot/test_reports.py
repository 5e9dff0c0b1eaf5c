"""Reading and merging reports that may be anything."""

import json

import msgspec
import pytest

from sizer.workflows import reports
from tests.bot.reports import broken, check, image, save, unchanged
from tests.bot.stand_in import HEAD, OLD


@pytest.fixture
def preview(comment, tmp_path):
    def run(*checks, options=()):
        paths = [save(tmp_path / f"board{n}" / "report.json", one) for n, one in enumerate(checks)]
        return comment(*paths, "--dry-run", "--exit-code", *options)

    return run


def edited(change):
    data = json.loads(msgspec.json.encode(check(image())))
    change(data)
    return json.dumps(data).encode()


def nested(depth):
    row = '{"name":"a","base":0,"head":0,"delta":0,"rows":['
    text = msgspec.json.encode(check(unchanged())).decode()
    return text.replace('"rows":[]', f'"rows":[{row * depth}{"]}" * depth}]').encode()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"", "truncated"),
        (lambda: b"[]", "Expected `object`"),
        (lambda: b"\x7fELF\xff", "not UTF-8"),
        (lambda: msgspec.json.encode(image().diff), "missing required field"),
        (lambda: b'{"schema": 2, "pictures": []}', "newer schema"),
        (lambda: b'{"schema": 1, "x":' + b"[" * 5_000_000, "nested too deeply"),
        (lambda: nested(40), "nested too deeply"),
        (lambda: nested(50_000), "nested too deeply"),
        (lambda: edited(lambda d: d.update(ok="yes")), "$.ok"),
        (lambda: edited(lambda d: d.update(command="\ud800")), "not a report"),
        (lambda: edited(lambda d: d["images"][0].update(image=10**400)), "too large"),
        (lambda: edited(lambda d: d["images"][0]["diff"]["rows"].pop()), "do not add up"),
        (lambda: edited(lambda d: d.update(expected=[*map(str, range(2001))])), "2,000 images"),
    ],
)
def test_a_bad_report_is_refused_before_any_request(github, comment, tmp_path, content, cause):
    path = tmp_path / "bad.json"
    path.write_bytes(content())
    done = comment(path, "--repo", "acme/firmware", "--pr", 7)
    assert (done.code, github.requests) == (2, [])
    assert str(path) in done.err
    assert cause in done.err


@pytest.mark.parametrize(
    "limit", ["MAX_REPORT", "MAX_TOGETHER", "MAX_REPORTS", "MAX_IMAGES", "MAX_RULES"]
)
def test_limits(preview, monkeypatch, limit):
    monkeypatch.setattr(reports, limit, 1)
    done = preview(*(check(image(name, rules=(broken(),))) for name in "ab"))
    assert (done.code, done.out) == (2, "")
    assert "the limit" in done.err


def test_a_report_as_windows_saves_it(comment, tmp_path):
    clean = save(tmp_path / "clean.json", check(image()))
    saved = tmp_path / "é saved.json"
    text = json.dumps({**json.loads(clean.read_bytes()), "added_later": 1}, indent=1)
    saved.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert comment(saved, "--dry-run").out == comment(clean, "--dry-run").out != ""


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"rules": (broken(),)}, 1),
        ({"capacity": 1000, "headroom": 5}, 1),
        ({"ok": False}, 1),
        ({"error": "fw.elf does not exist"}, 2),
        ({"error": "there is no base", "rules": (broken(),)}, 2),
    ],
)
def test_ok_is_not_believed_over_the_rest(preview, fields, code):
    done = preview(check(unchanged(**fields), ok=True))
    assert done.code == code
    assert done.out.splitlines()[1].startswith("**❌")


@pytest.mark.parametrize("report", [lambda: check(unchanged(), ok=False), lambda: check(ok=True)])
def test_a_report_with_no_result_is_no_pass(preview, report):
    done = preview(report())
    assert done.code == 2
    assert "stopped without a result" in done.out


def test_a_warning_passes(preview):
    done = preview(check(unchanged(rules=(broken(warn=True),))))
    assert done.code == 0
    assert "Flash grew too much." in done.out


def test_missing_images_are_named(preview):
    parts = [check(unchanged(name), expected=("a", "b", "c")) for name in "ab"]
    done = preview(*parts)
    assert done.code == 2
    assert "no report for `c`." in done.out
    assert "no report for `d`, `e`." in preview(*parts, options=["--expect", "a, d,e"]).out
    assert preview(*parts, options=["--expect", "a", "--expect", "b"]).code == 0


def test_a_repeated_report_counts_once(preview):
    assert preview(check(image()), check(image())).out == preview(check(image())).out


def test_different_results_under_one_name_both_show(preview):
    done = preview(check(image(rules=(broken(),))), check(image()))
    assert done.code == 1
    assert "❌ `c6 (board0)`" in done.out
    assert "✅ `c6 (board1)`" in done.out


def test_reports_of_different_commits_are_refused(preview):
    done = preview(check(image("a"), head_commit=OLD), check(image("b"), head_commit=HEAD))
    assert (done.code, done.out) == (2, "")
    assert "different commits" in done.err


def test_a_folder_stands_for_its_reports(preview, comment, tmp_path):
    both = preview(check(image("a")), check(image("b"))).out
    assert comment(tmp_path, "--dry-run").out == both
    (tmp_path / "empty").mkdir()
    assert "holds no .json report" in comment(tmp_path / "empty", "--dry-run").err
