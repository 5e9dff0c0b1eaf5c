"""Charts, as PNG or SVG. matplotlib is imported only when one is drawn."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from sizer.files import write_atomic
from sizer.model.errors import SizerError
from sizer.model.results import Diff, Prices, Report
from sizer.model.trend import Trend
from sizer.model.verdict import Check


def require_chart_path(path: Path) -> None:
    """Call this before the work that the chart will show."""
    if path.suffix.lower() not in (".png", ".svg"):
        raise SizerError(
            f"{path} is not a name for a chart, which is PNG or SVG",
            "End the name with .png or .svg.",
        )


def save_chart(result: Report | Diff | Check | Prices | Trend, path: Path) -> None:
    require_chart_path(path)
    if isinstance(result, Report) and not result.regions:
        raise SizerError(
            f"{path} would show the regions of {result.build.name}, which are not known",
            "Give its linker script or map as --memory, or name an ESP chip with --chip.",
        )
    from sizer.render.charts import bars, memory, sheet, trend, waterfall

    charts: dict[type, Callable[[Any], sheet.Sheet]] = {
        Report: memory.draw_memory_map,
        Diff: waterfall.draw_waterfall,
        Check: bars.draw_headroom,
        Prices: bars.draw_prices,
        Trend: trend.draw_trend,
    }
    with sheet.house_style():
        data = charts[type(result)](result).encoded(path.suffix.lower().removeprefix("."))
    write_atomic(path, data)
