"""Take the README's pictures of the page and of the comment, from the test firmware.

    python -m scripts.screenshots

It needs Chromium with its driver, and a font with emoji. The comment is drawn by cmark-gfm.
"""

import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from cmarkgfm import github_flavored_markdown_to_html
from cmarkgfm.cmark import Options
from PIL import Image

from tests.page.browsers import PROGRAMS, start
from tests.paths import FIRMWARE, ROOT, elf

COLOURS = 128
COMMENT_STYLE = """<!doctype html><meta charset="utf-8"><style>
body { margin: 16px; font: 14px/1.5 "Liberation Sans", sans-serif; color: #1f2328; }
code { padding: 2px 4px; border-radius: 4px; background: #eff1f3; font-size: 12px; }
table { border-collapse: collapse; } th, td { padding: 5px 12px; border: 1px solid #d1d9e0; }
h4 { margin: 16px 0 8px; } ul { margin: 4px 0; }
</style>"""


def sizer(*arguments: object) -> str:
    command = [sys.executable, "-m", "sizer", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, encoding="utf-8").stdout


def save(screenshot: bytes, name: str) -> None:
    picture = Image.open(io.BytesIO(screenshot)).convert("RGB")
    picture.quantize(COLOURS, Image.Quantize.FASTOCTREE).save(
        ROOT / "docs/img" / name, optimize=True
    )


def main(folder: Path) -> None:
    page, comment, report = (folder / name for name in ("page.html", "comment.html", "check.json"))
    memory = FIRMWARE / "rust/board_m4/memory.x"
    sizer("diff", elf("m4-base"), elf("m4-float"), "--memory", memory, "-f", "html", "-o", page)
    sizer("check", "tests/firmware/tight.toml", "-f", "json", "-o", report)
    markdown = sizer("comment", report, "--dry-run")
    body = github_flavored_markdown_to_html(markdown, Options.CMARK_OPT_UNSAFE)
    comment.write_text(f'{COMMENT_STYLE}<body class="ready">{body}', encoding="utf-8")

    browsers, driver = PROGRAMS["chromium"]
    tab = start("chromium", next(filter(None, map(shutil.which, browsers))), shutil.which(driver))
    try:
        for path, size in ((page, (1100, 995)), (comment, (900, 505))):
            tab.open(path.as_uri(), size)
            tab.run("document.documentElement.style.overflow = 'hidden'")
            save(tab.driver.get_screenshot_as_png(), f"{path.stem}.png")
    finally:
        tab.driver.quit()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
