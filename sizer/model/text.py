"""Text that is safe to show."""


def printable(text: str) -> str:
    """Spell out control and direction characters, which a terminal or page would act on."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
