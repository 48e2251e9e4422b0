"""The one parser of names. Every key of `to_dict` is a name.

A *plain* name is a score, perhaps behind an average: "recall", "macro/f1", "accuracy". A full name
may add one class behind a per-class score, and a group in front: "group/night/recall/cat". What
comes first decides, so "recall/macro" is the recall of a class that is called "macro".

A view also takes "group_mean/" before a plain name, and that counts as a plain name too.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Generic, TypeVar

from .formulas import SCORES, Quantity

AVERAGES = ("macro", "micro", "weighted")
GROUP = "group"
GROUP_MEAN = "group_mean/"
_FEW = 8  # so many scores are listed in an error
Q = TypeVar("Q", bound=Quantity, covariant=True)


class Catalogue(Generic[Q]):
    """The values that one kind of result has."""

    def __init__(
        self,
        scores: Iterable[Q],
        averages: tuple[str, ...] = AVERAGES,
        group_means: bool = False,
        lacking: Iterable[Q] = (),
        why: str = "",
    ) -> None:
        """`lacking` are scores that users will expect, and `why` says why they are not here."""
        self._lacking = {name: why for score in lacking for name in (score.name, *score.aliases)}
        self._scores = {name: score for score in scores for name in (score.name, *score.aliases)}
        # A mean over groups has a record of its own, so it is never taken for the pooled score.
        self._means = {
            score.name: replace(score)
            for score in self._scores.values()
            if group_means and score.kind != "setting"
        }
        self._averages = averages
        per_class = [name for name, score in self._scores.items() if score.kind == "per_class"]
        averaged = [f"{average}/{name}" for average in averages for name in per_class]
        self.plain_names = frozenset([*self._scores, *averaged])

    def __contains__(self, name: str) -> bool:
        """Whether a full name asks for one of these scores. Its class or group may not exist."""
        return self._starts_with_score(str(name)) or bool(self.split_group(str(name)))

    def _starts_with_score(self, name: str) -> bool:
        first, _, rest = name.removeprefix(GROUP_MEAN).partition("/")
        return (rest if first in AVERAGES else first) in self._scores

    def split_group(self, name: str) -> list[tuple[str, str]]:
        """The readings of "group/<group>/<rest>". A slash in the group's name may allow several."""
        first, *parts = name.split("/")
        if first != GROUP:
            return []
        cuts = [("/".join(parts[:i]), "/".join(parts[i:])) for i in range(1, len(parts))]
        return [(group, rest) for group, rest in cuts if self._starts_with_score(rest)]

    def split_class(self, name: str) -> tuple[str, str | None]:
        """The plain name, and the text of the class behind it if there is one."""
        first, slash, rest = name.removeprefix(GROUP_MEAN).partition("/")
        if slash and first in self._scores and self._scores[first].kind != "overall":
            return name.removesuffix(slash + rest), rest
        return name, None

    def parse(self, name: str) -> tuple[str | None, Q]:
        """The average that a plain name asks for, if any, and its score."""
        name = str(name)
        plain = name.removeprefix(GROUP_MEAN)
        average, _, rest = plain.rpartition("/")
        score = self._scores.get(rest)
        if score and (not average or (average in self._averages and score.kind == "per_class")):
            if plain == name:
                return average or None, score
            if score.name in self._means:
                return average or None, self._means[score.name]
            raise ValueError(f"There is no mean over groups here; expected {plain!r} alone.")
        if self.split_class(name)[1] is not None or self.split_group(name):
            raise ValueError(
                f"{name!r} names one class or group; expected the score alone. "
                "Narrow the result with select() or groups[...]."
            )
        if lacking := [part for part in name.split("/") if part in self._lacking]:
            raise ValueError(f"{lacking[0]!r} {self._lacking[lacking[0]]}")
        raise ValueError(f"There is no score {name!r}. {self._suggest(name)}")

    def _suggest(self, name: str) -> str:
        plain = name.replace(GROUP_MEAN, "")
        if plain != name and plain in self.plain_names:
            return f"Did you mean {GROUP_MEAN + plain!r}?"
        if len(self._scores) <= _FEW:
            return f"Expected one of {', '.join(self._scores)}."
        by_words = {_words(known): known for known in self.plain_names}
        nearest = difflib.get_close_matches(_words(name), by_words, 3, 0.7)
        if not nearest:  # the rest may be a class, as in "recal/cat"
            nearest = difflib.get_close_matches(_words(name.partition("/")[0]), by_words, 3, 0.7)
        if nearest:
            return f"Did you mean {' or '.join(repr(by_words[words]) for words in nearest)}?"
        first, second, *_ = dict.fromkeys(score.name for score in self._scores.values())
        examples = [first, second, *(f"{average}/{first}" for average in self._averages[:1])]
        return f"Expected a name such as {' or '.join(map(repr, examples))}."

    def is_single(self, name: str) -> bool:
        """Whether a plain name means one number for the whole result."""
        average, score = self.parse(name)
        return average is not None or score.kind == "overall"

    def per_class(self, name: str) -> Q:
        """The score or count behind a name that must have one value per class."""
        if self.is_single(name):
            raise ValueError(f"{name!r} is a single number; expected one with a value per class.")
        return self.parse(name)[1]


def averaged(average: str, name: str) -> str:
    """The name of a per-class score's average. A mean over groups stays in front."""
    plain = name.removeprefix(GROUP_MEAN)
    return f"{name.removesuffix(plain)}{average}/{plain}"


def _words(name: str) -> str:
    """The same for "macro/f1" and scikit-learn's "f1_macro", and for "f1" and "f1_score"."""
    return " ".join(sorted(set(re.split("[^a-z0-9]+", name.lower())) - {"score"}))


CATALOGUE = Catalogue(SCORES)
