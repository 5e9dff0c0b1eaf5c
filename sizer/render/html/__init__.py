"""A report, a diff or the gate's verdict as one HTML file that needs no network."""

from sizer.render.html.pages import check_page, diff_page, report_page

__all__ = ["check_page", "diff_page", "report_page"]
