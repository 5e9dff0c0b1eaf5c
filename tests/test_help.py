"""Each command's help has examples that can be typed, and real shells complete a command line."""

import json
import os
import select
import shlex
import subprocess
import sys
import time

import pytest
import typer

from sizer.cli.app import COMMANDS, make_app
from tests.cli import COMMAND, run
from tests.paths import ROOT, elf

PATIENCE = 60  # seconds that a shell may take, before the test gives up on it


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_whose_options_exist(name):
    command = typer.main.get_command(make_app([name])).commands[name]
    known = {option for parameter in command.params for option in parameter.opts}
    _, heading, text = command.help.partition("Examples:")
    examples = [line for line in text.splitlines() if line.strip().startswith(f"sizer {name}")]
    assert heading and examples
    for example in examples:
        words = shlex.split(example.partition(" -- ")[0])
        assert {word for word in words if word.startswith("-")} <= known


def test_the_list_of_commands_is_whole():
    listed = run("--help").stdout.partition("Commands:")[2]
    assert all(f"\n  {name} " in listed for name in COMMANDS)
    assert "..." not in listed


@pytest.mark.parametrize("option", ["--version", "--help"])
def test_the_version_and_the_list_of_commands_import_no_analysis(option):
    script = (
        "import atexit, sys; from sizer.cli import main; "
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, option], cwd=ROOT, capture_output=True, text=True, check=True
    )
    layers = {name.split(".")[1] for name in done.stderr.split() if name.startswith("sizer.")}
    assert "cli" in layers
    assert layers.isdisjoint({"analysis", "measure", "readers", "arch", "budget", "workflows"})


class Terminal:
    """An interactive shell in which `sizer` is this checkout's, with a home folder of its own."""

    def __init__(self, shell, home):
        programs = home / "bin"
        programs.mkdir()
        (programs / "sizer").write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
        (programs / "sizer").chmod(0o755)
        self.shell, self.home = shell, home
        self.variables = {
            "HOME": str(home),
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT),
            "TERM": "dumb",
            "LANG": "C.UTF-8",
        }

    def __enter__(self):
        self.keyboard, screen = os.openpty()
        self.process = subprocess.Popen(
            [self.shell, "-i"],
            cwd=self.home,
            env=self.variables,
            preexec_fn=lambda: os.login_tty(screen),
        )
        os.close(screen)
        self.enter("touch ready", then_exists="ready")
        (self.home / "ready").unlink()
        return self

    def enter(self, line, then_exists):
        """Type a line, and wait for the file that it makes."""
        os.write(self.keyboard, f"{line}\n".encode())
        shown, deadline = b"", time.monotonic() + PATIENCE
        while not (self.home / then_exists).exists():
            assert time.monotonic() < deadline, shown.decode(errors="replace")
            if select.select([self.keyboard], [], [], 0.05)[0]:
                shown += os.read(self.keyboard, 65536)

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.keyboard)


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a pseudo-terminal")
@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_a_shell_completes_commands_files_options_and_choices(shell, tmp_path, program):
    (tmp_path / "firmware.elf").write_bytes(elf("m4-base").read_bytes())
    (tmp_path / ".zshrc").touch()  # without one, zsh starts with questions
    (tmp_path / ".local/share/fish/generated_completions").mkdir(parents=True)  # or fish fills it
    terminal = Terminal(program(shell), tmp_path)
    with terminal:
        terminal.enter("sizer --install-completion && touch installed", then_exists="installed")
    with terminal:
        loading = "\t" if shell == "zsh" else ""  # there the first Tab only loads the script
        terminal.enter(f"sizer rep{loading}\tfirm\t--form\tjs\t-o out.txt", then_exists="out.txt")
    assert json.loads((tmp_path / "out.txt").read_text("utf-8"))["flash"] == 7676
