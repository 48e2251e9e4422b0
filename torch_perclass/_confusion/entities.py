"""How the `Scores` of entities differ: they have no true negatives, and more kinds of miss."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch

from .._kinds.entities import NO_PARTNER
from .._schema.checks import warn
from .._schema.classes import Classes
from .._schema.counts import Counts
from .._scoring.formulas import SCORES, Score
from .._scoring.names import Catalogue
from .._table.table import Note

if TYPE_CHECKING:
    from .scores import Scores

_NO_NEGATIVES = (
    "has no meaning for entities, which have no true negatives: nothing counts the entities that "
    "were rightly not found. Use precision, recall or F1, as in 'micro/f1'. For the scores of "
    "single tokens, count with task='multiclass'."
)


def _is_meaningful(score: Score) -> bool:
    """Whether it has a value though TN is not known."""
    counts = Counts(*torch.tensor([[1], [1], [1], [torch.nan]], device="cpu"))
    return score.kind != "overall" and not score.formula(counts).isnan().any()


_LACKING = [score for score in SCORES if not _is_meaningful(score)]
CATALOGUE = Catalogue([x for x in SCORES if x not in _LACKING], lacking=_LACKING, why=_NO_NEGATIVES)


def check_meaningful(score: Score) -> None:
    if not _is_meaningful(score):
        raise ValueError(f"{score.name!r} {_NO_NEGATIVES}")


def axis(scores: Scores) -> Classes:
    types, names = scores._options.num_classes, scores._options.class_names or ()
    return Classes((*scores._classes.indices, types, types + 1), (*names, *NO_PARTNER))


def notes(scores: Scores) -> list[Note]:
    types, missed, malformed = scores._options.num_classes, int(scores.fn.sum()), _malformed(scores)
    columns = scores._whole_matrix()[list(scores._classes.indices)].sum(0)
    other_bounds, overlooked = columns[types:].tolist()
    or_malformed = "" if scores._options.scheme is None else " or malformed tags"
    misses = [
        f"{missed - other_bounds - overlooked:,} with another type",
        f"{other_bounds:,} with other bounds{or_malformed}",
        f"{overlooked:,} overlooked",
    ]
    true, tokens = int(scores.support.sum()), int(scores.num_samples)
    dropped = [f"{malformed:,} in the target"] if malformed else []
    return [
        ("True entities", [f"{true:,} in {tokens:,} {'token' if tokens == 1 else 'tokens'}"]),
        (f"Missed {missed:,}", misses if missed else []),
        ("Runs of tags that the scheme dropped", dropped),
    ]


def _malformed(scores: Scores) -> int:
    """How many runs of tags in the target the scheme dropped."""
    if scores._options.scheme is None or scores._is_meta:
        return 0
    return int(scores._on_cpu._snapshot.cells["malformed"])


def warn_of_malformed(scores: Scores) -> None:
    if malformed := _malformed(scores):
        warn(
            f"The target has {malformed:,} run(s) of tags that break the rules of scheme="
            f"{scores._options.scheme!r}. They count as no entity, so a model that finds them "
            "gains nothing. If the data uses another scheme, pass that one, or leave out "
            "scheme to count every run. If this is meant, silence it with "
            "warnings.filterwarnings('ignore', 'The target has')."
        )
