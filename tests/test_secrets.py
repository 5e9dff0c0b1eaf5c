"""What leaves the machine holds no secret, and still says what a change did."""

import base64
import contextlib
import hashlib
import json
import os
import platform
import random
import re
import shutil
import string
import subprocess
import sys
import zlib
from unittest.mock import patch

import pytest

import sizer
from sizer._version import __version__
from sizer.analysis.matching import match
from sizer.model.snapshot import FORMAT
from sizer.store.file import MARK
from sizer.vcs.texts import texts_in_commit
from sizer.workflows.ci import keep_only
from tests.cli import run
from tests.gate.helpers import Repository, check_one
from tests.paths import FIRMWARE, elf

LINK = (
    "arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -Os -g -nostdlib -ffunction-sections -fdata-sections"
    " -Wl,--gc-sections,-Ttext=0x8000000,-ereset"
)
C_SOURCE = """\
#include "local.h"
#define FN __attribute__((noipa))
FN void send(const void *text) { *(const void *volatile *)0x40004404 = text; }
const unsigned char key[] = {KEY_BYTES};
const unsigned word = KEY_WORD;
char buffer[64] = IN_ARRAY;
const char *const pointers[] = {IN_TABLE, "a public name"};
FN unsigned pin(void) { return PIN; }
FN void join(void) {
    send(PASSWORD); send("https://example.com/?token=" TOKEN); send(HOST ".cc"); send(LONG);
    send("hello, world\\n");
}
void reset(void) { for (;;) { send(key); send(&word); send(buffer); send(pointers); pin(); %s } }
"""
RUST_SOURCE = """\
#![no_std]
#![no_main]
use core::hint::black_box;
#[inline(never)]
fn join() {
    black_box(env!("PASSWORD"));
    black_box(concat!("https://example.com/?token=", env!("TOKEN")));
    black_box(format_args!("{} at {}", env!("HOST"), black_box(1)));
    black_box(include_str!("local.txt"));
    black_box(include_bytes!("key.bin"));
    black_box("hello, world\\n");
}
#[no_mangle]
extern "C" fn _start() -> ! { loop { black_box(env!("IN_TABLE")); %s } }
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }
"""
TEXTS = ("PASSWORD", "TOKEN", "HOST", "LONG", "IN_ARRAY", "IN_TABLE")
RULES = ["max_growth = 1", 'zero_delta = "code"', "forbid = ['\"*', 'join', '*::join']"]


def c_project(repository, texts, key, program):
    program("arm-none-eabi-gcc")
    defines = [f'#define {name} "{texts[name]}"' for name in ("LONG", "IN_ARRAY", "HOST")]
    defines += [f"#define KEY_BYTES {', '.join(map(str, key))}"]
    repository.write({"local.h": "\n".join(defines)})
    flags = "".join(rf' -D{name}="\"${name}\""' for name in ("PASSWORD", "TOKEN", "IN_TABLE"))
    return "fw.c", C_SOURCE, f"{LINK}{flags} -DKEY_WORD=$WORD -DPIN=$PIN -I$LOCAL fw.c -o fw.elf"


def rust_project(repository, texts, key, program):
    if sys.platform != "linux" or platform.machine() != "x86_64":
        pytest.skip("the host must link x86-64 ELF files")
    program("rustc")
    repository.write({"local.txt": texts["LONG"], "key.bin": key})
    options = "--edition 2021 -g -Copt-level=s -Cpanic=abort -Clto -Clink-arg=-nostartfiles"
    copy = 'cp -n "$LOCAL/local.txt" "$LOCAL/key.bin" . || true'
    return "fw.rs", RUST_SOURCE, f"{copy}; rustc {options} fw.rs -o fw.elf"


def unpacked(content):
    """The content, and all that Base64 and deflate hide in it."""
    yield content
    for text in re.findall(rb"[A-Za-z0-9+/]{24,}={0,2}", content):
        with contextlib.suppress(ValueError):
            inner = base64.b64decode(text)
            for window in 15, -15, 31:
                with contextlib.suppress(zlib.error):
                    inner = zlib.decompress(inner, window)
            yield from unpacked(inner)


def traces_of(secret):
    """Each piece of it, as it is and in hex, and the hashes that would confirm a guess."""
    for at in range(max(len(secret) - 7, 1)):
        yield secret[at : at + 8]
        yield secret[at : at + 8].hex().encode()
    if len(secret) == 4:
        yield from (b"%d" % int.from_bytes(secret, "little"), secret[::-1].hex().encode())
    for stored in secret, secret + b"\0", secret.ljust(64, b"\0"):
        yield b"%d" % int.from_bytes(hashlib.blake2b(stored, digest_size=8).digest())


def crcs_in(content):
    """The low half of a shape is a CRC, which can be solved for four bytes."""
    return {int(number) % (1 << 32) for number in re.findall(rb"\b\d{8,20}\b", content)}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("project", [c_project, rust_project])
def test_no_planted_secret_is_in_anything_that_is_written(tmp_path, program, project, seed):
    chance = random.Random(seed)
    letters = string.ascii_letters + string.digits + "_-+.:@ "[: 3 * seed]
    lengths = {name: chance.randint(8, 40) for name in TEXTS} | {"LONG": chance.randint(61, 200)}
    texts = {name: "".join(chance.choices(letters, k=n)) for name, n in lengths.items()}
    key, word, pin = chance.randbytes(16), chance.randbytes(4), chance.randbytes(4)

    repository, out = Repository(tmp_path / "project"), tmp_path / "out"
    name, source, build = project(repository, texts, key, program)
    local = shutil.copytree(repository.root, tmp_path / "local", ignore=lambda *_: [".git"])
    budget = f"[image.fw]\nelf = 'fw.elf'\nbuild = '''{build}'''\n{RULES[seed]}\n"
    files = {"sizer.toml": budget, ".gitignore": "fw.elf\nlocal.*\nkey.bin\n"}
    repository.commit(files | {name: source % ""})
    repository.git("switch", "-c", "wifi")
    repository.commit({name: source % "join();"})

    out.mkdir()
    env = texts | {"LOCAL": str(local), "GITHUB_ACTIONS": "true"}
    env |= {"WORD": f"0x{word[::-1].hex()}", "PIN": f"0x{pin[::-1].hex()}"}
    env |= {"GITHUB_STEP_SUMMARY": str(out / "summary.md"), "GITHUB_OUTPUT": str(out / "outputs")}
    cache, check = ("--cache", out / "cache"), ("check", "--base", "main")
    written = {}
    for code, *command in (
        (1, "ci", *check, "--out", out, "--cache", out / "ci-cache"),
        (0, "ci", "comment", "--out", out, "--no-comment"),
        (0, "comment", out / "report.json", "--dry-run", "--annotate"),
        (1, *check, *cache, "--save", out / "saved", "-f", "html", "-o", out / "page.html"),
        (0, "snapshot", "fw.elf", "-o", out / "snapshot.json"),
        (0, "history", "main..wifi", *cache, "-f", "json"),
    ):
        with patch.dict(os.environ, env):
            done = run(*command, cwd=repository.root)
        assert done.returncode == code, done.stderr
        written[str(command)] = (done.stdout + done.stderr).encode()
    written |= {str(path): path.read_bytes() for path in out.rglob("*") if path.is_file()}
    assert len(list(out.glob("cache/*.json"))) >= 2

    firmware = (repository.root / "fw.elf").read_bytes()
    planted = [key, word, pin, *(text.encode() for text in texts.values())]
    planted = [secret for secret in planted if secret in firmware]
    assert len(planted) >= 6
    for where, content in written.items():
        everything = b"\n".join(unpacked(content))
        crcs = crcs_in(everything)
        for secret in planted:
            assert not [trace for trace in traces_of(secret) if trace in everything], where
            assert not crcs & {zlib.crc32(secret), zlib.crc32(secret + b"\0")}, where

    # The search does find them where the user asks for the code.
    run("snapshot", "fw.elf", "-o", out / "whole.json", "--code", cwd=repository.root)
    whole = b"\n".join(unpacked((out / "whole.json").read_bytes()))
    assert all(secret in whole for secret in (key, texts["PASSWORD"].encode()))
    tables = b"\n".join(unpacked((out / "snapshot.json").read_bytes()))
    assert b"hello, world" in tables
    assert re.search(rb" B\) in (fw::)?join", tables)


def test_a_failed_builds_output_is_in_no_report(tmp_path, monkeypatch):
    monkeypatch.setenv("PASSWORD", "correcthorse")
    image = check_one(tmp_path, "build = 'echo $PASSWORD; false'")
    assert "exited with 1" in image.error
    assert "correcthorse" not in image.error


@pytest.fixture
def leak(tmp_path):
    """The sources of m4-leak, and a build that copies the firmware from outside the repository."""
    repository = Repository(tmp_path / "project")
    shutil.copytree(FIRMWARE / "rust", repository.root / "rust")
    for name in "m4-base", "m4-leak":
        build = f'cp "{elf(name)}" fw.elf'
        budget = f"[image.m4]\nelf = 'fw.elf'\nbuild = '{build}'\nmax_growth = 1024\n"
        repository.commit({"sizer.toml": budget, ".gitignore": "fw.elf\n"})
    return repository


def test_a_change_to_the_projects_own_strings_is_explained_as_from_the_elf_files(leak):
    local = sizer.diff(elf("m4-base"), elf("m4-leak"), by=["crate", "symbol"])
    for how in "built", "cached":
        (image,) = leak.check(base="HEAD^").images
        assert image.base.how == how
        assert (image.diff.rows, image.diff.account) == (local.rows, local.account)


@pytest.mark.parametrize("head", ["m4-leak", "m4-float", "m4-edited", "m4-unused", "m4-variants"])
def test_a_snapshot_that_shows_no_string_compares_like_its_elf_file(tmp_path, monkeypatch, head):
    monkeypatch.chdir(tmp_path)  # where no commit holds anything
    for name in "m4-base", head:
        sizer.load(elf(name)).save(f"{name}.json")
    whole = sizer.diff(elf("m4-base"), elf(head))
    for other in elf(head), f"{head}.json":
        found = sizer.diff("m4-base.json", other)
        assert found.same_contents in (None, whole.same_contents)
        grown = [[(row.name, row.delta) for row in d.rows if row.delta] for d in (found, whole)]
        assert grown[0] == grown[1]
        assert [row.bytes for row in found.account] == [row.bytes for row in whole.account]


@pytest.mark.parametrize("project", [c_project, rust_project])
def test_no_guess_can_be_tested_against_a_snapshot_or_a_report(tmp_path, program, project):
    """Whatever the secrets are, the same files are written."""
    repository, local = Repository(tmp_path / "project"), tmp_path / "local"
    written, firmware = set(), set()
    for seed in range(2):
        chance = random.Random(seed)
        texts = {name: "".join(chance.choices(string.ascii_letters, k=12)) for name in TEXTS}
        name, source, build = project(repository, texts, bytes([0xF1 + seed] * 16), program)
        shutil.copytree(repository.root, local, ignore=lambda *_: [".git"], dirs_exist_ok=True)
        if not seed:
            # The PIN is also among the constants of a longer function.
            source = source.replace("send(LONG);", "send(LONG); send((void *)PIN);") % "join();"
            budget = "[image.fw]\nelf = 'fw.elf'\nbase = 'old.elf'\nzero_delta = 'bytes'\n"
            ignored = "*.elf\nlocal.*\nkey.bin\n"
            repository.commit({"sizer.toml": budget, ".gitignore": ignored, name: source})
        numbers = {"WORD": hex(0x71234567 + seed), "PIN": hex(0x73654321 + seed)}
        env = os.environ | texts | numbers | {"LOCAL": str(local)}
        subprocess.run(build, shell=True, check=True, cwd=repository.root, env=env)
        firmware.add(
            shutil.copy(repository.root / "fw.elf", repository.root / "old.elf").read_bytes()
        )
        done = run("check", "--save", tmp_path / "saved", "-f", "json", cwd=repository.root)
        assert done.returncode == 0, done.stderr
        written.add((done.stdout, (tmp_path / "saved/fw.json").read_bytes()))
    assert (len(firmware), len(written)) == (2, 1)


def test_a_snapshot_without_code_is_never_taken_to_have_the_same_contents(tmp_path):
    sizer.load(elf("m4-base")).save(saved := tmp_path / "base.json")
    assert sizer.diff(saved, elf("m4-unused")).same_contents is None
    assert sizer.prove(saved, elf("m4-unused"), level="symbols").ok
    with pytest.raises(sizer.SizerError, match="saved without its code"):
        sizer.prove(saved, elf("m4-base"), level="bytes")
    assert "identical-functions" not in {saving.rule for saving in sizer.advise(saved).savings}


def test_a_new_table_is_not_taken_for_an_old_one_of_its_size(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pair = elf("c6-base"), elf("c6-leak")
    sizer.load(pair[0]).save("base.json")
    found, whole = (sizer.diff(base, pair[1]).account for base in ("base.json", pair[0]))
    assert [row.bytes for row in found] == [row.bytes for row in whole]


@pytest.mark.parametrize(
    ("rule", "how"),
    [
        ('zero_delta = "code"', "built"),
        ('zero_delta = "bytes"', "built"),
        ("limits = [{ symbol = '\"f64*', max_growth = 0 }]", "built"),
        ('zero_delta = "symbols"', "cached"),
    ],
)
def test_a_rule_that_reads_the_bases_bytes_builds_it_again(leak, rule, how):
    budget = (leak.root / "sizer.toml").read_text().replace("max_growth = 1024", rule)
    leak.write({"sizer.toml": budget})
    first, second = (leak.check(base="HEAD^").images[0] for _ in range(2))
    assert (second.error, second.ok, second.base.how) == (None, False, how)
    assert [r.value for r in first.rules] == [r.value for r in second.rules]


def test_code_is_compared_with_a_commit_that_is_in_the_cache(leak):
    leak.check(base="HEAD^")
    done = run("diff", "HEAD^", "--code", "engine::resolve", cwd=leak.root)
    assert done.returncode == 0, done.stderr


def test_the_ci_cache_keeps_no_entry_of_an_earlier_release(tmp_path):
    commit, head = "a" * 40, {"format": MARK, "version": FORMAT}
    for key, version in ("0", "0.1.0"), ("1", __version__):
        (tmp_path / f"{commit}-{key * 16}.json").write_text(json.dumps(head | {"sizer": version}))
    keep_only(tmp_path, commit)
    assert [file.name for file in tmp_path.iterdir()] == [f"{commit}-{'1' * 16}.json"]


def test_only_the_commits_own_files_hold_a_text(tmp_path):
    private = Repository(tmp_path / "private")
    private.commit({"keys.h": '"from a submodule"'})
    repository = Repository(tmp_path / "project")
    repository.git("submodule", "add", private.root, "private")
    commit = repository.commit(
        {
            "src/a.c": 'puts("say \\"hi\\"\\tto all"); puts("in two "\r\n  "halves"); mypassword',
            "b.rs": 'println!("at {place:?} it is {:.1} °C, and \\\n     rising");',
            "config.h": '#define KEY "@KEY@"',
            ".gitignore": "local.h",
        }
    )
    repository.write({"config.h": '"filled in"', "local.h": '"ignored"', "new.h": '"untracked"'})
    held = ['say "hi"\tto all', "in two halves", "at {} it is {} °C, and rising", "src/a.c"]
    others = ["filled in", "ignored", "untracked", "from a submodule", "password", "say{}rising"]
    texts = frozenset(text.encode() for text in held + others)
    assert texts_in_commit(repository.root, commit, texts) == {text.encode() for text in held}


def test_a_text_pattern_does_not_match_the_name_of_a_withheld_string(tmp_path):
    """Outside a repository, strings are named as in `"…" (12 B) in opcodes::float_code`."""
    assert check_one(tmp_path, "forbid = ['\"*in opcodes::float_code*']").ok
    assert not check_one(tmp_path, "forbid = ['\"f64*']").ok


def test_a_withheld_snapshot_matches_its_elf_file_item_for_item(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sizer.load(elf("m4-leak")).save("saved.json")
    saved, whole = (sizer.load(path)._measured for path in ("saved.json", elf("m4-leak")))
    matching = match(saved, whole)
    assert (matching.gone, matching.new, matching.statuses) == ([], [], {})
