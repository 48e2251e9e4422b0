"""The view behind the `Scores` of entities, which have no true negatives."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import NoReturn, final

from torch import Tensor

from .._kinds.entities import NO_PARTNER
from .._schema.ambiguity import warn
from .._schema.classes import Classes
from .._scoring.formulas import SCORES, Score
from .._scoring.names import Catalogue, Name
from .._uncertainty.grouped import Resampling
from .._uncertainty.grouped_scores import GroupedScores
from .scores import ScoresView

_COUNTS = {"tp", "fp", "fn", "support"}
_MEANINGFUL = {"precision", "recall", "fnr", "f1", "f2", "f0.5", "fbeta", "iou", *_COUNTS}
_NO_NEGATIVES = (
    "has no meaning for entities, which have no true negatives: nothing counts the entities that "
    "were rightly not found. Use precision, recall or F1, as in 'micro/f1'. For the scores of "
    "single tokens, count with task='multiclass'."
)


@final
class EntitiesView(ScoresView):
    catalogue = Catalogue(
        [score for score in SCORES if score.name in _MEANINGFUL],
        lacking=[score for score in SCORES if score.name not in _MEANINGFUL],
        why=_NO_NEGATIVES,
    )
    usual_average, summary, always_logged = "micro", "micro/f1", ()
    logged_first = ("micro/f1", "micro/precision", "micro/recall")

    @property
    def verdicts(self) -> list[str]:
        return ["micro/f1", "macro/f1"]

    @property
    def averages(self) -> list[str]:
        return ["micro", "macro", "weighted"] if len(self.classes.indices) > 1 else []

    @property
    def remark(self) -> str:
        return "" if self.options.scheme is None else f"strict {self.options.scheme}"

    @property
    def summary_title(self) -> str:
        return "Micro F1"

    def facts(self) -> dict[str, list[str]]:
        types, missed = self.options.num_classes, int(self["fn"].sum())
        columns = self.whole_matrix()[list(self.classes.indices)].sum(0)
        other_bounds, overlooked = columns[types:].tolist()
        or_malformed = "" if self.options.scheme is None else " or malformed tags"
        misses = [
            f"{missed - other_bounds - overlooked:,} with another type",
            f"{other_bounds:,} with other bounds{or_malformed}",
            f"{overlooked:,} overlooked",
        ]
        true, tokens = int(self["support"].sum()), int(self.num_samples or 0)
        dropped = [f"{self.malformed:,} in the target"]
        return {
            "True entities": [f"{true:,} in {tokens:,} {'token' if tokens == 1 else 'tokens'}"],
            f"Missed {missed:,}": misses if missed else [],
            "Runs of tags that the scheme dropped": dropped if self.malformed else [],
        }

    def evaluate(self, score: Score, average: str | None) -> Tensor:
        if score.name not in _MEANINGFUL:
            raise ValueError(f"{score.name!r} {_NO_NEGATIVES}")
        return super().evaluate(score, average)

    # The matrix

    @property
    def axis(self) -> Classes:
        types, names = self.options.num_classes, self.options.class_names or ()
        return Classes((*self.classes.indices, types, types + 1), (*names, *NO_PARTNER))

    @property
    def malformed(self) -> int:
        """How many runs of tags in the target the scheme dropped."""
        return 0 if self.options.scheme is None else int(self.on_cpu.snapshot.cells["malformed"])

    def warn_after_compute(self) -> None:
        if not self.is_meta and self.malformed:
            warn(
                f"The target has {self.malformed:,} run(s) of tags that break the rules of scheme="
                f"{self.options.scheme!r}. They count as no entity, so a model that finds them "
                "gains nothing. If the data uses another scheme, pass that one, or leave out "
                "scheme to count every run. If this is meant, silence it with "
                "warnings.filterwarnings('ignore', 'The target has')."
            )

    def check_mergeable(self) -> NoReturn:
        raise ValueError(
            "Entity types cannot be merged afterwards, because neighbouring tags of two types "
            "might then form one entity. Give their tags the same names, in class_names or in the "
            "sentences, and count again."
        )

    # Groups and intervals

    @cached_property
    def grouped(self) -> GroupedScores:
        return replace(super().grouped, has_negatives=False)

    def _has_interval_over_samples(self, name: Name) -> bool:
        return False

    def intervals_over_samples(self, names: list[Name], resampling: Resampling) -> NoReturn:
        raise ValueError(
            "The entities of one sentence are not independent, so an interval over samples would "
            f"be too narrow. {self.recipe_for_groups}"
        )
