"""The one thing that prints unasked: a bar on long work, in a terminal or a notebook."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

# Seconds of work before a bar appears.
DELAY = 2.0


def is_watched() -> bool:
    """Whether a person may be looking at standard error."""
    stream = sys.stderr
    try:
        # A closed stream raises ValueError; None, or a logger put in its place, has no isatty.
        return bool(stream.isatty()) or "ipykernel" in sys.modules
    except (AttributeError, OSError, ValueError):
        return False


def progress(items: Iterable[Item], description: str) -> Iterator[Item]:
    """Iterate, showing a bar if that turns out to take long."""
    if not is_watched():
        return iter(items)
    from tqdm import tqdm

    return iter(tqdm(items, description, delay=DELAY, leave=False))
