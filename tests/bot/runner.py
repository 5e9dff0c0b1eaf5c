"""Enough of a GitHub Actions runner to run the steps of action.yml."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import yaml

from tests.cargo_projects import lay_out
from tests.paths import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text(encoding="utf-8"))

# Stands in for Python in the install step: "pip install" links the sizer under test.
# As in a container, it starts only if it is told where its library is.
PYTHON = """#!/bin/sh
[ -f "${LD_LIBRARY_PATH%%:*}/libpython" ] || exit 127
case "$3" in
  venv) mkdir -p "$4/bin" && cp "$0" "$4/bin/python" ;;
  pip)
    for source; do :; done
    test -f "$source/pyproject.toml" || exit 1
    head -n 2 "$0" > "${0%/*}/sizer"
    printf 'exec %s "$@"\\n' "$REAL_SIZER" >> "${0%/*}/sizer"
    chmod +x "${0%/*}/sizer" ;;
esac
"""


class Job:
    """One use of the action. `caches` is the folder that outlives jobs."""

    def __init__(self, workspace, caches, variables, event, inputs):
        self.workspace, self.caches = workspace, caches
        self.temp = Path(tempfile.mkdtemp(prefix="runner temp ", dir=caches.parent))
        (self.temp / "event.json").write_text(json.dumps(event))
        variables = dict(variables)
        github = {"event": event, "token": variables.pop("GITHUB_TOKEN"), "action_path": str(ROOT)}
        self.context = {"github": github, "runner": {"temp": str(self.temp)}, "steps": {}}
        assert set(inputs) <= set(ACTION["inputs"])
        defaults = {name: self.filled(about["default"]) for name, about in ACTION["inputs"].items()}
        self.context["inputs"] = defaults | inputs
        self.environment = {
            **{name: value for name, value in os.environ.items() if name != "GITHUB_TOKEN"},
            **variables,
            "GITHUB_ACTIONS": "true",
            "GITHUB_EVENT_PATH": str(self.temp / "event.json"),
            "GITHUB_OUTPUT": str(self.temp / "output"),
            "GITHUB_STEP_SUMMARY": str(self.temp / "summary"),
            "RUNNER_OS": "Linux",
            "RUNNER_TEMP": str(self.temp),
        }
        self.log, self.code = "", 0

    def run(self):
        for step in ACTION["runs"]["steps"]:
            if self.code == 0 and self.value(step.get("if", "'yes'")):
                outputs = self._shell(step) if "run" in step else self._use(step)
                self.context["steps"][step["id"]] = {"outputs": outputs}
        return self

    @property
    def summary(self):
        return (self.temp / "summary").read_text(encoding="utf-8")

    def output(self, name):
        return self.filled(ACTION["outputs"][name]["value"])

    def filled(self, text):
        return re.sub(r"\$\{\{(.*?)\}\}", lambda found: self.value(found[1]), str(text))

    def value(self, expression):
        if "||" in expression:
            return next(filter(None, map(self.value, expression.split("||"))), "")
        if "&&" in expression:
            values = list(map(self.value, expression.split("&&")))
            return all(values) and values[-1]
        if found := re.fullmatch("(.*)([=!])=(.*)", expression):
            return (self.value(found[1]) == self.value(found[3])) == (found[2] == "=")
        if "'" in expression:
            return expression.strip().strip("'")
        found = self.context
        for name in expression.strip().split("."):
            found = found.get(name, {})
        return found or ""

    def _shell(self, step):
        (self.temp / "output").write_text("")
        variables = {name: self.filled(value) for name, value in step.get("env", {}).items()}
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=self.workspace,
            env=self.environment | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        self.log, self.code = self.log + done.stdout, done.returncode
        return dict(line.split("=", 1) for line in (self.temp / "output").read_text().splitlines())

    def _use(self, step):
        given = {name: self.filled(value) for name, value in step["with"].items()}
        action = step["uses"].partition("@")[0]
        if action == "actions/setup-python":
            lay_out(self.temp, {"python/bin/python": PYTHON, "python/lib/libpython": ""})
            python = self.temp / "python/bin/python"
            python.chmod(0o755)
            return {"python-path": str(python)}
        # An entry belongs to its key and to the text of its path.
        caches = self.caches / hashlib.sha256(given["path"].encode()).hexdigest()[:8]
        path = self.workspace / given["path"]
        if action == "actions/cache/save":
            shutil.copytree(path, caches / given["key"])
            return {}
        assert action == "actions/cache/restore"
        for cache in caches.glob(f"{given['restore-keys']}*"):
            shutil.copytree(cache, path)
            return {"cache-matched-key": cache.name}
        return {}
