"""Names of one number, for the tables that have a row for each slice or group."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from .._schema.checks import listed
from .._schema.tasks import BINARY
from .._scoring.names import Name
from .curves import CurvesView
from .view import Resolved, View


class Column(NamedTuple):
    """The name of one number."""

    title: str  # as it was given
    name: Name
    position: int | None  # of its class among those shown, unless it is about all of them

    def of(self, view: View) -> Resolved:
        return Resolved(view, self.name, position=self.position)

    def is_alias_of(self, other: Column) -> bool:
        return self.name.is_alias_of(other.name) and self.position == other.position

    @property
    def has_interval(self) -> bool:
        return self.name.score.has_interval and self.name.score.kind != "count"

    @property
    def averages_classes(self) -> bool:
        """Whether each class that occurs counts alike, so that it matters which do."""
        return self.name.average == "macro" or self.name.score.name == "balanced_accuracy"

    @property
    def sign(self) -> int:
        """1 if higher is better, and else -1."""
        return -1 if self.name.score.lower_is_better else 1


def columns_for(view: View, texts: Iterable[str] | str | None) -> list[Column]:
    """The named numbers, or for None the usual ones."""
    return usual_columns(view) if texts is None else [column(view, x) for x in listed(texts)]


def column(view: View, text: str) -> Column:
    resolved, names = view.resolve(text), view.classes.names
    if resolved.scope:
        raise ValueError(
            f"{text!r} names one group; expected a score that every row of the table has."
        )
    if resolved.is_per_class and len(names) > 1:
        examples = [f"{text}/{names[-1]}"]
        if resolved.score.kind == "per_class":
            examples.append(str(resolved.name.averaged("macro")))
        raise ValueError(
            f"{text!r} has a value for each class; expected the name of one number, such as "
            f"{' or '.join(map(repr, examples))}."
        )
    return Column(str(text), resolved.name, 0 if resolved.is_per_class else resolved.position)


def usual_columns(view: View) -> list[Column]:
    """The columns of a table: those that decide, and beside accuracy the balanced accuracy."""
    deciding = deciding_columns(view)
    if deciding[0].title == "accuracy":
        return [*deciding, column(view, "balanced_accuracy")]
    return deciding


def deciding_columns(view: View) -> list[Column]:
    """Numbers that suit the task, and stay right in a part of the data that lacks most classes."""
    task, classes = view.options.task, view.classes
    if isinstance(view, CurvesView):
        texts = ["auroc" if len(classes.indices) == 1 else "macro/auroc"]
    elif task is BINARY:
        positive = max(classes.indices)
        position, of_class = classes.indices.index(positive), classes.name(positive)
        names = map(view.catalogue.parse, ("sensitivity", "specificity"))
        return [Column(f"{name}/{of_class}", name, position) for name in names]
    elif task.multilabel or task.sentences or view.selection is not None:
        texts = ["micro/f1"]  # accuracy would bring the classes that were left out back in
    else:
        texts = ["accuracy"]
    return [column(view, text) for text in texts]
