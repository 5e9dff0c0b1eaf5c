"""One build or pair: its totals, and a tab for each question about it."""

from typing import NamedTuple

from sizer.analysis.survey import Survey
from sizer.model.results import Diff
from sizer.render.html.account import account_sections
from sizer.render.html.markup import Content, Html, element
from sizer.render.html.memory import region_sections
from sizer.render.html.payload import payload
from sizer.render.html.savings import saving_sections
from sizer.render.html.stack import stack_sections
from sizer.render.html.totals import cards
from sizer.render.views.account import no_change


class _Pane(NamedTuple):
    key: str  # in the address
    title: str
    content: Content


def panel_content(survey: Survey, top: int | None) -> Content:
    regions_before = survey.base.ledger.regions if survey.base else ()
    panes = [
        _Pane("sizes", "Changes" if survey.base else "Sizes", _sizes(survey, top)),
        _Pane("memory", "Memory", region_sections(survey.head.ledger.regions, regions_before)),
        _Pane("stack", "Stack", stack_sections(survey.stack, survey.base_stack)),
        _Pane("savings", "Savings", saving_sections(survey.savings)),
    ]
    tabs = (element("button", pane.title, type="button", data_tab=pane.key) for pane in panes)
    return (
        cards(survey),
        element("nav", tabs, class_="tabs", aria_label="Views"),
        [
            element("section", element("h2", title), content, class_="pane", data_pane=key)
            for key, title, content in panes
        ],
    )


def _sizes(survey: Survey, top: int | None) -> Content:
    needs_script = element("noscript", element("p", "The treemap and the tree need JavaScript."))
    return (
        _sameness(survey),
        account_sections(survey.accounts),
        element("h3", "Where it changed") if any(survey.accounts.values()) else "",
        element("div", needs_script, class_="explorer"),
        element("script", Html(payload(survey, top)), type="text/plain", class_="data"),
    )


def _sameness(survey: Survey) -> Content:
    if not isinstance(survey.summary, Diff) or any(survey.accounts.values()):
        return ""
    return element("p", no_change(survey.summary), class_="sameness")
