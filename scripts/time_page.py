"""Time the HTML page of a build in a headless browser.

    python -m scripts.time_page ELF [chromium | firefox]

Each time runs to the next frame, and is the median of five. It needs what the page's tests need.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from tests.page.browsers import PROGRAMS, start

ROUNDS = 5
_TIMED = """
const done = arguments[0], one = (selector) => document.querySelector(selector);
const enter = (selector, type, value) => {
  one(selector).value = value;
  one(selector).dispatchEvent(new Event(type));
};
const began = performance.now();
%s;
requestAnimationFrame(() => setTimeout(() => done(performance.now() - began)));
"""
ACTIONS = {
    "open a crate": "one('.row').click()",
    "select a function": "one('.row[aria-level=\"2\"]').click()",
    "zoom": "one('button.tile').click()",
    "search for a name": "enter('input', 'input', one('.row .name').textContent)",
    "search for e": "enter('input', 'input', 'e')",
    "clear the search": "enter('input', 'input', '')",
    "group by folder": "enter('select', 'change', 'folder')",
}


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    name = sys.argv[2] if sys.argv[2:] else "chromium"
    browsers, driver = PROGRAMS[name]
    times, elements = defaultdict(list), 0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "page.html")
        command = ["report", sys.argv[1], "--format", "html", "-o", path]
        subprocess.run([sys.executable, "-m", "sizer", *command], check=True)
        print(f"size: {path.stat().st_size:,} B")
        page = start(name, next(filter(None, map(shutil.which, browsers))), shutil.which(driver))
        try:
            for _ in range(ROUNDS):
                page.open(path.as_uri())
                times["load"].append(page.run("return performance.now()"))
                for action, script in ACTIONS.items():
                    times[action].append(page.driver.execute_async_script(_TIMED % script))
                    elements = max(elements, page.run("return document.all.length"))
        finally:
            page.driver.quit()
    for action, found in times.items():
        print(f"{action}: {statistics.median(found):.0f} ms")
    print(f"most elements: {elements:,}")


if __name__ == "__main__":
    main()
