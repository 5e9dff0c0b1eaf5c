"""What can be changed to get bytes back."""

from collections.abc import Iterator, Mapping, Sequence

from sizer.model.savings import Saving
from sizer.model.sizes import exact
from sizer.model.snapshot import Space
from sizer.render.document import Name, Toned, shortened
from sizer.render.html.markup import Content, Html, element, fold
from sizer.render.views.account import SPACE_WORDS
from sizer.render.views.savings import amount

_SHOWN = 8
_LONGEST_NAME = 120


def saving_sections(savings: Mapping[Space, Sequence[Saving]]) -> Iterator[Html]:
    if not any(savings.values()):
        yield element("p", "No saving was found.")
        return
    overlap = ("Savings can overlap. ", Name("sizer advise --need SIZE"), " adds them up.")
    yield element("p", overlap, class_="faint")
    for space, of_space in savings.items():
        entries = [_entry(saving) for saving in of_space]
        if entries:
            yield element("h3", f"To get {SPACE_WORDS[space]} back")
            yield element("ul", entries[:_SHOWN], class_="ledger")
        if rest := entries[_SHOWN:]:
            yield fold(
                f"{len(rest):,} more", element("ul", rest, class_="ledger"), class_="further"
            )


def _entry(saving: Saving) -> Html:
    size = amount(saving.bytes, saving.figure)
    if saving.least is not None:
        size = f"{saving.least:,} to {exact(saving.bytes)}"
    if saving.of == "image":
        size += " of image"
    subject = Name(shortened(saving.label or saving.subject, _LONGEST_NAME))
    places: list[Content] = [part for place in saving.at for part in (", ", Name(place))]
    lines = (
        element("p", element("span", saving.rule, class_="tag"), subject),
        element("p", f"{saving.how}."),
        element("p", "At ", places[1:], class_="because") if places else "",
        element("p", Toned(f"Cost: {saving.cost}.", "faint")) if saving.cost else "",
    )
    return element("li", element("span", size, class_="amount"), element("div", lines))
