"""Tags such as "B-PER": what each says about its token, and what a tagging scheme demands."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from typing import NamedTuple

from .frames import find_twins, folded

UNNAMED_TYPE = "entity"  # the type of a tag that is only a letter, such as "B"
JOIN_ROWS = "join the rows of preds and of target, as with [x for row in rows for x in row]"

# The role of each letter: a token Begins an entity, is Inside it, Ends it, or is a Single one.
_ROLES = {"B": "B", "I": "I", "M": "I", "E": "E", "L": "E", "S": "S", "U": "S"}
_LETTER = f"(?P<letter>[{''.join(_ROLES)}])"
_SPELLINGS = [  # the first that fits every tag is taken
    re.compile(pattern, re.IGNORECASE | re.ASCII | re.DOTALL)
    for pattern in (
        f"{_LETTER}(-(?P<type>.+))?",
        f"{_LETTER}(_(?P<type>.+))?",
        f"((?P<type>.+)-)?{_LETTER}",
        f"((?P<type>.+)_)?{_LETTER}",
    )
]
# A tokenizer's special tokens, as some data sets list them among their tags.
_SKIPPED = re.compile(r"[\[<](pad|cls|sep|/?s|bos|eos|start|stop)[\]>]", re.IGNORECASE)
# Other tags that likely mark sub-words or padding. They are skipped only if the user says so.
_MARKER = re.compile(r"x|_*pad_*|cls|sep|ign(ore)?|-100|##.*|\[.*\]|<.*>|", re.IGNORECASE)


class Scheme(NamedTuple):
    """A tagging scheme: its letters, and the roles allowed for an entity's first and last tag."""

    letters: str
    first: str
    last: str


LENIENT = Scheme("".join(_ROLES), first="BIES", last="BIES")  # as conlleval
SCHEMES = {
    "IOB2": Scheme("BI", first="B", last="BI"),
    "IOE2": Scheme("IE", first="IE", last="E"),
    "IOBES": Scheme("BIES", first="BS", last="ES"),
    "BILOU": Scheme("BILU", first="BS", last="ES"),
    "BMES": Scheme("BMES", first="BS", last="ES"),
}


class Tag(NamedTuple):
    """The tag of a token inside an entity. A token outside any entity has None instead."""

    letter: str
    type: str

    @property
    def role(self) -> str:
        return _ROLES[self.letter]


def read_tags(names: Sequence[str], ignored: object = None) -> list[Tag | None]:
    """Parse each name. The one at the index `ignored` is skipped, so it may be anything."""
    inside = {
        index: name.strip()
        for index, name in enumerate(names)
        if index != ignored and not _is_outside(name) and not is_skipped(name)
    }
    readings = [{i: spelling.fullmatch(n) for i, n in inside.items()} for spelling in _SPELLINGS]
    best = max(readings, key=lambda matches: sum(map(bool, matches.values())))
    if unread := [names[index] for index, match in best.items() if not match]:
        # A few parts of speech may happen to parse, such as "S", "M" and "NP-S".
        typed = sum(bool(match and match["type"]) for match in best.values())
        strange = [name for name in unread if not _MARKER.fullmatch(name.strip())]
        if typed >= max(1, len(strange)) or 2 * len(unread) <= len(inside):
            raise ValueError(_explain_odd_tags(unread, strange, ignored))
        raise ValueError(_explain_plain_classes(unread))
    tags = {i: Tag(m["letter"].upper(), m["type"] or UNNAMED_TYPE) for i, m in best.items() if m}
    return [tags.get(index) for index in range(len(names))]


def _is_outside(name: str) -> bool:
    return name.strip() in ("O", "o")


def is_skipped(name: str) -> bool:
    """Whether tokens with this true tag, such as "[PAD]", are ignored without being asked."""
    return _SKIPPED.fullmatch(name.strip()) is not None


def _explain_odd_tags(unread: list[str], strange: list[str], ignored: object) -> str:
    """`strange` are those of the unread tags that do not look like markers."""
    problem = (
        f"Cannot read the tags {unread!r:.80}; expected 'O', or a role and a type that are spelled "
        "as in the other tags."
    )
    skip = "rename it '[PAD]', which is always skipped"
    if strange:
        return (
            f"{problem} Correct the spelling of {strange[0]!r:.40}, or if it marks words outside "
            "any entity, rename it to the letter 'O'. Only if a tag marks sub-words or padding, "
            f"{skip}: skipping real words would hide mistakes."
        )
    if ignored is None and len(unread) == 1:
        skip += f", or pass ignore_index={unread[0]!r:.40} if you do not need that for -100"
    return (
        f"{problem} If a tag marks sub-words or padding, {skip}. Only if it marks whole words "
        "outside any entity, rename it to the letter 'O', which ends an entity."
    )


def _explain_plain_classes(unread: list[str]) -> str:
    return (
        f"The tags {unread!r:.80} do not say where an entity begins; expected tags such as 'O', "
        "'B-PER' and 'I-PER'. If these are placeholders, pass the data set's tags as class_names, "
        "in the order of their ids. If each token has a class of its own, such as its part of "
        f"speech, leave out task, and {JOIN_ROWS}. Only if each run of one type is an entity, put "
        "'I-' before each type."
    )


def entity_types(tags: Sequence[Tag | None]) -> tuple[str, ...]:
    """Sorted, so that two models can be compared although their tags have other ids."""
    return tuple(sorted({tag.type for tag in tags if tag}))


def check_tags(names: Sequence[str], ignored: object, scheme: str | None) -> None:
    """Refuse a set of tags, an `ignore_index` or a scheme that would miss or distort entities."""
    tags = [tag for tag in read_tags(names, ignored) if tag]
    if not tags:
        raise ValueError(
            f"The tags are {list(names)!r:.80}; expected at least one of an entity, such as "
            "'B-PER'. Pass all tags as class_names."
        )
    bare = [name for name in names if name.strip().upper() in _ROLES]
    if bare and len(entity_types(tags)) > 1:
        raise ValueError(
            f"The tags {bare!r:.80} have no type, but others have one; expected a type in all or "
            "in none. Give each of them the type of its entity."
        )
    if isinstance(ignored, int) and 0 <= ignored < len(names):
        _check_ignored(names, ignored)
    if scheme is not None:
        check_scheme(names, ignored, scheme, {"class_names": names})


def check_scheme(
    names: Sequence[str], ignored: object, scheme: str, sources: Mapping[str, Collection[str]]
) -> None:
    """Refuse letters that the scheme lacks. `sources` has the names that each argument holds."""
    tags, own = dict(zip(names, read_tags(names, ignored), strict=True)), SCHEMES[scheme].letters
    for source in sorted(sources, key=lambda source: source != "target"):
        letters = {name: tag.letter for name in sources[source] if (tag := tags.get(name))}
        foreign = sorted(name for name, letter in letters.items() if letter not in own)
        if not foreign:
            continue
        message = (
            f"{source} holds the tag {foreign[0]!r:.40}, and scheme={scheme!r} has only the "
            f"letters {', '.join(own)} and O. Correct such tags, or leave out scheme, so that any "
            "run of tags is an entity."
        )
        # The letters of a prediction say nothing about the scheme of the target.
        used = set(letters.values())
        fitting = [name for name, other in SCHEMES.items() if used <= set(other.letters)]
        if fitting and source in ("target", "class_names"):
            message += (
                f" Only if the whole target is tagged as {fitting[0]} demands, pass "
                f"scheme={fitting[0]!r}."
            )
        raise ValueError(message)


def check_spellings(names: Sequence[str], ignored: object) -> None:
    """Refuse types such as "per" beside "PER"."""
    types = entity_types(read_tags(names, ignored if isinstance(ignored, Integral) else None))
    if twins := find_twins(types, folded):
        raise ValueError(
            f"The types {twins} differ only in letter case, spaces or Unicode form. If they are "
            "one type, spell them alike. If not, give them clearly different names."
        )


def _check_ignored(names: Sequence[str], ignored: int) -> None:
    name = names[ignored]
    is_only_outside = _is_outside(name) and sum(map(_is_outside, names)) == 1
    if is_only_outside or _can_read([*names[:ignored], *names[ignored + 1 :]], name):
        raise ValueError(
            f"ignore_index is {ignored}, which is the tag {name!r}; expected the value that marks "
            "padding, such as -100. Skipping real tokens would join entities and hide mistakes. "
            "'O' is never scored, and exclude() leaves a type out of the result."
        )


def _can_read(others: list[str], name: str) -> bool:
    try:
        return read_tags([*others, name])[-1] is not None
    except ValueError:
        return False


def look_like_tags(names: Sequence[str]) -> bool:
    """Whether class names are clearly tags. Without an "O", "B-cell" is not enough."""
    matches = (spelling.fullmatch(name) for name in names for spelling in _SPELLINGS)
    return any(map(_is_outside, names)) and any(match and match["type"] for match in matches)
