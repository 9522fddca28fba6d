"""Text that prints on any console, such as output redirected to a file on Windows."""

import sys

_SPELLED = {"χ": "chi", "η": "eta", "Σ": "sum", "²": "2", "∞": "inf", "≥": ">=", "≤": "<="}
_SPELLED |= {"×": "x", "−": "-", "–": "-", "—": "-", "…": "...", "†": "*", "‡": "**", "§": "!"}


def for_console(text: str) -> str:
    """Spell out the characters that standard output cannot encode."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    for sign, spelled in _SPELLED.items():
        if not sign.encode(encoding, "ignore"):
            text = text.replace(sign, spelled)
    return text.encode(encoding, "backslashreplace").decode(encoding)


class Text(str):
    """A string that `print` can always write."""

    def __str__(self) -> str:
        return for_console(str.__str__(self))
