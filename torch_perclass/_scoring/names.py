"""The one parser of names. Every key of `to_dict` is a name.

A *plain* name is a score, perhaps behind an average or a mean over groups: "recall", "macro/f1",
"accuracy", "group_mean/macro/dice". It is parsed once, into a `Name`. A full name may add one class
behind a per-class score, and a group in front: "group/night/recall/cat". What comes first decides,
so "recall/macro" is the recall of a class that is called "macro".
"""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from torch import Tensor

from .formulas import SCORES, Quantity, Score

WORST = "worst"  # it takes the place of an average
AVERAGES = ("macro", "micro", "weighted", WORST)
GROUP = "group"
_GROUP_MEAN = "group_mean/"
_FEW = 8  # so many scores are listed in an error
_KNOWN_AS = {"tpr": "recall", "tnr": "specificity"}  # by their letters, they would suggest counts


class Name(NamedTuple):
    """A plain name, parsed. As text, it is spelled as it was given."""

    score: Quantity
    spelling: str  # the score's name or one of its aliases
    average: str | None = None  # over the classes
    is_group_mean: bool = False
    # "macro/group_mean/dice" averages the classes last, and "group_mean/macro/dice" first.
    averages_last: bool = False

    def __str__(self) -> str:
        average = "" if self.average is None else f"{self.average}/"
        mean = _GROUP_MEAN if self.is_group_mean else ""
        return (average + mean if self.averages_last else mean + average) + self.spelling

    def __repr__(self) -> str:
        return repr(str(self))

    @property
    def is_single(self) -> bool:
        """Whether it means one number for the whole result, and not one per class."""
        return self.average is not None or self.score.kind == "overall"

    @property
    def is_worst(self) -> bool:
        """Whether its last step is to take the worst class."""
        return self.average == WORST and (self.averages_last or not self.is_group_mean)

    @property
    def is_joint(self) -> bool:
        """Whether its interval needs to know how the classes vary together."""
        is_proportion = isinstance(self.score, Score) and self.score.proportion is not None
        return self.average is not None or (self.is_single and not is_proportion)

    @property
    def sign(self) -> int:
        """1 if higher is better, and else -1."""
        return -1 if self.score.lower_is_better else 1

    @property
    def has_interval(self) -> bool:
        is_score = self.score.kind in ("per_class", "overall")
        return self.score.has_interval and is_score and self.average != WORST

    def check_not_worst(self) -> None:
        if self.average == WORST:
            raise ValueError(
                f"{self!r} has no interval or test, since the worst class is partly chosen by "
                f"chance. Use {self.unaveraged!r}, which covers each class."
            )

    @property
    def of_counts(self) -> Score:
        """The score with its formula, for a name that follows from the four counts."""
        assert isinstance(self.score, Score)
        return self.score

    @property
    def limits(self) -> tuple[float, float]:
        """The range of its values."""
        return (0, math.inf) if self.score.kind == "count" else self.score.range

    @property
    def worst(self) -> float:
        return self.limits[self.score.lower_is_better]

    @property
    def pooled(self) -> Name:
        """The name without its mean over groups."""
        return self._replace(is_group_mean=False, averages_last=False)

    @property
    def unaveraged(self) -> Name:
        """The name without its average over classes."""
        return self._replace(average=None, averages_last=False)

    def averaged(self, average: str) -> Name:
        """The average of this name's values. A micro average pools counts, so it comes first."""
        last = self.is_group_mean and average != "micro"
        return self._replace(average=average, averages_last=last)

    def is_alias_of(self, other: Name) -> bool:
        return self._replace(spelling=other.spelling) == other

    def check_per_class(self) -> Name:
        if self.is_single:
            message = f"{self!r} is a single number; expected one with a value per class."
            if self.score.name == "balanced_accuracy":
                message += " For a class against the rest, 'youden' is best at the same threshold."
            raise ValueError(message)
        return self


class Pick(NamedTuple):
    """A name as one result reads it: a plain name, and which of its values is meant."""

    text: str  # as it was given
    name: Name
    position: int | None = None  # of the one class that is meant, among those shown
    is_scalar: bool = False  # the result has only the positive class, whose values are 0-d

    @property
    def is_per_class(self) -> bool:
        """Whether it asks for every class shown, even if that is only the positive one."""
        return self.position is None and not self.name.is_single

    @property
    def is_single(self) -> bool:
        """Whether users get one number, and not one per class."""
        return not self.is_per_class or self.is_scalar

    def of(self, values: Tensor) -> Tensor:
        """What is meant of the plain name's values. Leading axes, such as groups, are kept."""
        if self.name.is_single or not self.is_single:
            return values
        return values[..., self.position or 0]

    def is_alias_of(self, other: Pick) -> bool:
        return self.name.is_alias_of(other.name) and self.position == other.position


class Catalogue:
    """The values that one kind of result has."""

    def __init__(
        self,
        scores: Iterable[Quantity],
        averages: tuple[str, ...] = AVERAGES,
        lacking: Iterable[Quantity] = (),
        why: str = "",
    ) -> None:
        """`lacking` are scores that users will expect, and `why` says why they are not here."""
        self._lacking = {name: why for score in lacking for name in (score.name, *score.aliases)}
        self._scores = {name: score for score in scores for name in (score.name, *score.aliases)}
        self._averages = averages
        self.names = {str(name): name for name in self._every_name()}

    def _every_name(self) -> Iterator[Name]:
        for spelling, score in self._scores.items():
            averages = self._averages if score.kind == "per_class" else ()
            for average in (None, *averages):
                yield Name(score, spelling, average)
                if score.kind != "setting":
                    yield Name(score, spelling, average, is_group_mean=True)
            for average in averages:
                yield Name(score, spelling, is_group_mean=True).averaged(average)

    def __contains__(self, name: str) -> bool:
        """Whether a full name asks for one of these scores. Its class or group may not exist."""
        return self._starts_with_score(str(name)) or bool(self.split_group(str(name)))

    def _starts_with_score(self, name: str) -> bool:
        first, _, rest = name.replace(_GROUP_MEAN, "", 1).partition("/")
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
        first, slash, rest = name.removeprefix(_GROUP_MEAN).partition("/")
        if slash and first in self._scores and self._scores[first].kind != "overall":
            return name.removesuffix(slash + rest), rest
        return name, None

    def parse(self, name: str) -> Name:
        """A plain name, or an error that says what is wrong with it."""
        if (found := self.names.get(name := str(name))) is not None:
            return found
        if name.startswith(_GROUP_MEAN) and (plain := name[len(_GROUP_MEAN) :]) in self._scores:
            raise ValueError(f"There is no mean over groups here; expected {plain!r} alone.")
        if self.split_class(name)[1] is not None or self.split_group(name):
            raise ValueError(
                f"{name!r} names one class or group; expected the score alone. "
                "Narrow the result with select() or groups[...]."
            )
        if name.endswith(".csv"):
            raise ValueError(f"Got {name!r} as a score. Write Path({name!r}).write_text(to_csv()).")
        if lacking := [part for part in name.split("/") if part in self._lacking]:
            raise ValueError(f"{lacking[0]!r} {self._lacking[lacking[0]]}")
        raise ValueError(f"There is no score {name!r}. {self._suggest(name)}")

    def _suggest(self, name: str) -> str:
        if (in_front := _GROUP_MEAN + name.replace(_GROUP_MEAN, "")) in self.names:
            return f"Did you mean {in_front!r}?"
        renamed = "/".join(_KNOWN_AS.get(part.lower(), part) for part in name.split("/"))
        if renamed != name and renamed in self:
            return f"Did you mean {renamed!r}?"
        if len(self._scores) <= _FEW:
            return f"Expected one of {', '.join(self._scores)}."
        pooled = (text for text, known in self.names.items() if not known.is_group_mean)
        by_words = {_words(text): text for text in pooled}
        nearest = difflib.get_close_matches(_words(name), by_words, 3, 0.7)
        if not nearest:  # the rest may be a class, as in "recal/cat"
            nearest = difflib.get_close_matches(_words(name.partition("/")[0]), by_words, 3, 0.7)
        if nearest:
            return f"Did you mean {' or '.join(repr(by_words[words]) for words in nearest)}?"
        first, second, *_ = dict.fromkeys(score.name for score in self._scores.values())
        examples = [first, second, *(f"{average}/{first}" for average in self._averages[:1])]
        return f"Expected a name such as {' or '.join(map(repr, examples))}."

    def per_class(self, name: str) -> Name:
        """A plain name that must have one value per class."""
        return self.parse(name).check_per_class()


def _words(name: str) -> str:
    """The same for "macro/f1" and scikit-learn's "f1_macro", and for "f1" and "f1_score"."""
    return " ".join(sorted(set(re.split("[^a-z0-9]+", name.lower())) - {"score"}))


CATALOGUE = Catalogue(SCORES)
