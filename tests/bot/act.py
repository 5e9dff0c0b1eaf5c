"""Run examples/one-job.yml under act, on this machine and offline."""

import json
import os
import shutil
import subprocess

from tests.bot.runner import PYTHON
from tests.cargo_projects import lay_out
from tests.paths import ROOT

WORKFLOW = ROOT / "examples" / "one-job.yml"

_COMPOSITE = """
inputs: {{path: {{}}, key: {{}}, restore-keys: {{}}}}
outputs:
  {output}:
    value: ${{{{ steps.only.outputs.value }}}}
runs:
  using: composite
  steps:
    - id: only
      shell: bash
      env:
        FOLDER: ${{{{ inputs.path }}}}
        KEY: ${{{{ inputs.key }}}}
        PREFIX: ${{{{ inputs.restore-keys }}}}
      run: {script}
"""
# As in actions/cache, an entry belongs to its key and to the text of its path.
_ENTRIES = 'entries=$STAND_INS/entries/$(echo "$FOLDER" | cksum | tr " " -); mkdir -p "$entries"; '
_SAVE = _ENTRIES + 'cp -r "$FOLDER" "$entries/$KEY"'
_RESTORE = _ENTRIES + (
    'for entry in "$entries/$PREFIX"*; do [ -d "$entry" ] || continue; cp -r "$entry" "$FOLDER"; '
    'echo "value=${entry##*/}" >> "$GITHUB_OUTPUT"; break; done'
)
_CHECKOUT = (
    'git init -q; git remote add origin "$REMOTE"; git fetch -q --depth=1 origin "$GITHUB_SHA"; '
    "git checkout -q FETCH_HEAD"
)
_SETUP = 'echo "value=$STAND_INS/python/bin/python" >> "$GITHUB_OUTPUT"'


class Act:
    """The actions of GitHub's that the job uses cannot be had offline, so these stand in."""

    def __init__(self, program, folder):
        self._program, self._folder = program, folder

        def composite(script, output):
            return _COMPOSITE.format(script=json.dumps(script), output=output)

        files = {
            "cache/save/action.yml": composite(_SAVE, "none"),
            "cache/restore/action.yml": composite(_RESTORE, "cache-matched-key"),
            "checkout/action.yml": composite(_CHECKOUT, "none"),
            "setup-python/action.yml": composite(_SETUP, "python-path"),
            "python/bin/python": PYTHON,
            "python/lib/libpython": "",
            "sizer/pyproject.toml": "",
        }
        lay_out(folder, files)
        (folder / "python/bin/python").chmod(0o755)
        shutil.copy(ROOT / "action.yml", folder / "sizer")
        self.actions = {
            "OWNER/sizer@REF": folder / "sizer",
            "actions/cache@v5": folder / "cache",
            "actions/checkout@v5": folder / "checkout",
            "actions/setup-python@v6": folder / "setup-python",
        }

    def run(self, clone, remote, name, event, token, **variables):
        """The job is for the HEAD of `clone`. It gets a new workspace and temporary folder."""
        (self._folder / "event.json").write_text(json.dumps(event))
        variables |= {"REMOTE": remote, "STAND_INS": self._folder}
        command = [
            *(self._program, name, "--workflows", WORKFLOW),
            *("--eventpath", self._folder / "event.json", "--secret", f"GITHUB_TOKEN={token}"),
            *("--platform", "ubuntu-latest=-self-hosted", "--container-daemon-socket", "-"),
            *("--cache-server-addr", "127.0.0.1", "--artifact-server-addr", "127.0.0.1"),
            *("--no-cache-server", "--no-skip-checkout", "--action-offline-mode"),
            *(f"--local-repository={action}={folder}" for action, folder in self.actions.items()),
            *(f"--env={variable}={value}" for variable, value in variables.items()),
        ]
        environment = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(ROOT),
            "HOME": str(self._folder / "home"),
            "ACT_DISABLE_VERSION_CHECK": "1",
        }
        return subprocess.run(
            command,
            cwd=clone,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
