"""Names that differ so little that they probably mean the same."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable

_SPACES = re.compile(r"[\s\u200b\ufeff]")  # with those of zero width
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0*")


def with_plain_spaces(name: str) -> str:
    """Spaces between words stay, since the ids "1 23" and "12 3" do differ."""
    return " ".join(name.split())


def folded(name: str) -> str:
    """The same for names that differ only in spaces, letter case or Unicode form."""
    return _SPACES.sub("", unicodedata.normalize("NFKC", name).casefold())


def folded_label(name: str) -> str:
    """As `folded`, and the same for "1" and "1.0"."""
    whole = _WHOLE_NUMBER.fullmatch(name := folded(name))
    return whole[1] if whole else name


def find_twins(names: Iterable[object], fold: Callable[[str], str]) -> str | None:
    """Two of these distinct names that `fold` makes equal, as a message shows them, or None."""
    seen: dict[str, str] = {}
    for name in names:
        if isinstance(name, str) and (twin := seen.setdefault(fold(name), name)) != name:
            # Two forms of one accented letter look alike unless they are escaped.
            look_alike = unicodedata.normalize("NFC", twin) == unicodedata.normalize("NFC", name)
            return " and ".join(map(ascii if look_alike else repr, sorted([twin, name])))
    return None
