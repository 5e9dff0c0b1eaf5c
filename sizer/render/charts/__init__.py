"""Charts, as PNG or SVG. matplotlib is imported only when one is drawn."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from sizer.files import write_atomic
from sizer.model.errors import SizerError

if TYPE_CHECKING:
    from sizer.model.results import Diff, Prices, Report
    from sizer.model.trend import Trend
    from sizer.model.verdict import Check
    from sizer.render.charts.sheet import Sheet

_Result = TypeVar("_Result")


def require_chart_path(path: Path) -> None:
    """Call this before the work that the chart will show."""
    if path.suffix.lower() not in (".png", ".svg"):
        raise SizerError(
            f"{path} is not a name for a chart, which is PNG or SVG",
            "End the name with .png or .svg.",
        )


def save_report_chart(report: "Report", path: Path) -> None:
    """The memory map."""
    if not report.regions:
        raise SizerError(
            f"{path} would show the regions of {report.build.name}, which are not known",
            "Give its linker script or GNU ld map as --memory, or name an ESP chip with --chip.",
        )
    from sizer.render.charts.memory import draw_memory_map

    _save(draw_memory_map, report, path)


def save_diff_chart(diff: "Diff", path: Path) -> None:
    """A waterfall of the outermost rows."""
    from sizer.render.charts.waterfall import draw_waterfall

    _save(draw_waterfall, diff, path)


def save_check_chart(check: "Check", path: Path) -> None:
    from sizer.render.charts.bars import draw_headroom

    _save(draw_headroom, check, path)


def save_features_chart(prices: "Prices", path: Path) -> None:
    from sizer.render.charts.bars import draw_prices

    _save(draw_prices, prices, path)


def save_trend_chart(trend: "Trend", path: Path) -> None:
    from sizer.render.charts.trend import draw_trend

    _save(draw_trend, trend, path)


def _save(draw: "Callable[[_Result], Sheet]", result: _Result, path: Path) -> None:
    from sizer.render.charts.sheet import house_style

    require_chart_path(path)
    with house_style():
        data = draw(result).encoded(path.suffix.lower().removeprefix("."))
    write_atomic(path, data)
