"""Markdown as GitHub's own parser reads it."""

from html.parser import HTMLParser

import cmarkgfm
from cmarkgfm.cmark import Options

LAYOUT_TAGS = {
    "p", "h4", "ul", "li", "table", "thead", "tbody", "tr", "th", "td", "details", "summary",
    "code", "strong", "b",
}  # fmt: skip


class Rendered(HTMLParser):
    """Raw HTML is let through, as the forges do before they sanitize."""

    def __init__(self, markdown):
        super().__init__()
        self.tags, self.comments, self.tables = [], [], []
        self.text = ""
        self.prose = []  # the text outside code, in which a forge makes links and emoji
        self._open = []
        self.html = cmarkgfm.github_flavored_markdown_to_html(
            markdown, Options.CMARK_OPT_UNSAFE | Options.CMARK_OPT_FOOTNOTES
        )
        self.feed(self.html)
        self.close()
        assert not self._open

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self._open.append(tag)
        if tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])
        elif tag in ("td", "th"):
            self.tables[-1][-1].append("")

    def handle_endtag(self, tag):
        assert self._open.pop() == tag

    def handle_comment(self, data):
        self.comments.append(data)

    def handle_data(self, data):
        visible = data.replace("\u200b", "")
        self.text += visible
        if "code" not in self._open:
            self.prose.append(data)
        if {"td", "th"} & {*self._open}:
            self.tables[-1][-1][-1] += visible
