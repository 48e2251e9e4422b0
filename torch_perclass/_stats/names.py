"""Names such as "recall" and "macro/f1" to the scores that they mean."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Generic, TypeVar

from .formulas import SCORES, Quantity

AVERAGES = ("macro", "micro", "weighted")
Q = TypeVar("Q", bound=Quantity, covariant=True)


class Catalogue(Generic[Q]):
    """The values that one kind of result has."""

    def __init__(self, scores: Iterable[Q], averages: tuple[str, ...] = AVERAGES) -> None:
        self._scores = {name: score for score in scores for name in (score.name, *score.aliases)}
        self._averages = averages

    def __contains__(self, name: str) -> bool:
        return str(name).rpartition("/")[2] in self._scores

    def parse(self, name: str) -> tuple[str | None, Q]:
        """The average that a name asks for, if any, and its score."""
        average, _, rest = str(name).rpartition("/")
        score = self._scores.get(rest)
        if score and (not average or (average in self._averages and score.kind == "per_class")):
            return average or None, score
        per_class = [name for name, score in self._scores.items() if score.kind == "per_class"]
        others = [name for name in self._scores if name not in per_class]
        averaged = ", alone or behind macro/, micro/ or weighted/" * bool(self._averages)
        raise ValueError(
            f"There is no score {name!r}. Expected one of {', '.join(per_class)}{averaged}; "
            f"or one of {', '.join(others)}."
        )

    def is_single(self, name: str) -> bool:
        """Whether the name means one number for the whole result."""
        average, score = self.parse(name)
        return average is not None or score.kind == "overall"

    def per_class(self, name: str) -> Q:
        """The score or count behind a name that must have one value per class."""
        if self.is_single(name):
            raise ValueError(f"{name!r} is a single number; expected one with a value per class.")
        return self.parse(name)[1]


CATALOGUE = Catalogue(SCORES)
