"""The result of `leaderboard`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, final

from .._schema.checks import as_name
from .._schema.classes import Selection
from .._scoring.names import Pick
from .._statistics.sets import Resampling
from .._table.cells import Cell, Number, first_few, labels_for, title_of
from .._table.table import Exported, Format, Request, Section, Table
from . import report
from .change import Change
from .comparison import Comparison
from .pair import Pair, changes
from .protocol import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Standing(NamedTuple):
    """One model's row."""

    number: Number
    change: Change | None  # from the best
    beaten_by: list[str]


@final
class Leaderboard(Exported):
    """Several models on the same samples, with all pairs tested together. It is immutable.

    Its rows have each model's `value`, its `change` from the best, and `beaten_by`.

    >>> target = [0, 1] * 20
    >>> board = leaderboard(preds={"a": target, "b": target, "c": [0] * 40}, target=target)
    >>> board.contenders, board.beaten_by("c")
    (['a', 'b'], ['a', 'b'])
    """

    _models: dict[str, Result]
    _by: str | None
    _resampling: Resampling
    _scored: dict[str, Result]  # on the CPU, all with the same classes and rules, the best first
    _pick: Pick

    def __init__(
        self, _models: dict[str, Result], _by: str | None, _resampling: Resampling, /
    ) -> None:
        vars(self).update(_models=_models, _by=_by, _resampling=_resampling)
        first, *others = _models.values()
        pairs = [Pair(first, other, _resampling) for other in others]
        if _by is None:  # a class that any model only predicts changes the score for all
            pair, name = max(pairs, key=lambda each: len(each.only_predicted)).verdicts()[0]
            pairs, _by = [Pair(pair.new, other, _resampling) for other in others], str(name)
        Comparison(first, others[0], _resampling)._pick(_by)  # for its refusals
        pairs[0].check_testable((pick := first._pick_one(_by)).name)
        scored = dict(zip(_models, [pairs[0].new, *(pair.old for pair in pairs)], strict=True))
        merit = {x: pick.name.sign * pick.of(y._value(pick.name)).item() for x, y in scored.items()}
        order = sorted(scored, key=lambda x: (merit[x] != merit[x], -merit[x]))
        vars(self).update(_pick=pick, _scored={name: scored[name] for name in order})

    @cached_property
    def _changes(self) -> dict[tuple[str, str], Change]:
        """For each pair, from the better model to the worse."""
        keys, scored = list(itertools.combinations(self._scored, 2)), self._scored
        if self._pick.position is not None:  # the other classes need no share of the level
            index = self._result._classes.indices[self._pick.position]
            scored = {name: x._with(selection=Selection((index,))) for name, x in scored.items()}
        pairs = [Pair(scored[worse], scored[better], self._resampling) for better, worse in keys]
        return dict(zip(keys, changes(pairs, [self._pick.name])[0], strict=True))

    @cached_property
    def _standings(self) -> dict[str, Standing]:
        name, level, found = self._pick.name, self._resampling.level, {}
        best = next(iter(self._scored))
        for model, result in self._scored.items():
            number = result._numbers([name], level)[name][self._pick.position or 0]
            beaten_by = [
                x for (x, y), change in self._changes.items() if y == model and change.found < 0
            ]
            found[model] = Standing(number, self._changes.get((best, model)), beaten_by)
        return found

    @property
    def _result(self) -> Result:
        return next(iter(self._scored.values()))

    @property
    def contenders(self) -> list[str]:
        """The models that no other beats beyond chance, the best first."""
        return [model for model, standing in self._standings.items() if not standing.beaten_by]

    def beaten_by(self, name: Any) -> list[str]:
        """The models that beat this one beyond chance, the best first."""
        return list(self._standings[self._key(name)].beaten_by)

    def __getitem__(self, names: tuple[Any, Any]) -> Comparison:
        """`board[new, old]` compares two models. Its p-values do not allow for the other pairs."""
        if not isinstance(names, tuple) or len(names) != 2:
            raise KeyError(f"Got {names!r:.60}; expected two models' names, as in board[new, old].")
        new, old = (self._models[self._key(name)] for name in names)
        return Comparison(new, old, self._resampling)

    def __iter__(self) -> Iterator[str]:
        """The names of the models, the best first."""
        return iter(self._scored)

    def _key(self, given: Any) -> str:
        if (name := as_name(given)) not in self._models:
            raise KeyError(f"There is no model {given!r}; expected one of {list(self._models)}.")
        return name

    def report(self, *, digits: int | None = None, format: Format = "text") -> str:
        """A verdict in words, and a row for each model, the best first."""
        digits = self._result._digits if digits is None else digits
        return self._table(Request.checked(format, digits, None)).render(format)

    def _table(self, request: Request) -> Table:
        result, (first, *others) = self._result, self._scored.values()
        names = dict(zip(self._scored, labels_for(list(self._scored), request.room), strict=True))
        rows: list[list[Cell]] = []
        for model, (number, change, beaten_by) in self._standings.items():
            behind = [None, None] if change is None else report.cells_of(change, _only(change))[2:4]
            rows.append(
                [names[model], number, *behind, ", ".join(map(names.__getitem__, beaten_by))]
            )
        title = title_of(self._pick, result._classes, request.room)
        pair = Pair(first, others[0], self._resampling)
        entries = [(x.change, _only(x.change)) for x in self._standings.values() if x.change]
        marks, _, paired = report.notes_on(pair, entries)
        unlike = [
            f"{names[x]}: {text}" for x, y in self._models.items() if (text := first._unlike(y))
        ]
        notes = [
            marks,
            ("Counted differently from the best", unlike),
            paired,
            ("Adjusted for the number of pairs", ["the tests", "not the intervals"]),
            ("Methods", report.methods_of(self._changes.values())),
        ]
        level = f"{100 * self._resampling.level:g}% interval"
        header = ["model", title, "from the best", level, "beaten by"]
        return Table(header, [Section(rows)], self._verdict(names, title), notes, request.digits)

    def _verdict(self, names: Mapping[str, str], title: str) -> list[str]:
        *rest, last = (names[model] for model in self.contenders)
        lines = [f"The best model by {title} is {last}: every other one is beaten beyond chance."]
        if rest:
            lines = [f"No clear winner by {title}: {', '.join(rest)} and {last} remain unbeaten."]
        too_few = f"too few {self._result._units.noun}s differ for so many tests"
        causes: dict[str, Callable[[Change], Any]] = {
            too_few: lambda x: x.test.best_p > x.alpha and x.size.abs() > 0,
            "the average covers other classes or groups in each": lambda x: x.is_misleading,
            "one has no value": lambda x: x.size.isnan(),
        }
        for cause, applies in causes.items():
            pairs = [pair for pair, change in self._changes.items() if applies(change)]
            if texts := first_few([f"{names[better]} from {names[x]}" for better, x in pairs]):
                lines.append(f"Cannot tell {', '.join(texts)}: {cause}.")
        usual = self._result._verdicts[0], next(iter(self._models.values()))._selection
        if self._by is None and (self._pick.text, self._result._selection) != usual:
            lines.append("That score leaves out the classes that are only predicted.")
        return lines

    def _export(self) -> Table:
        header, rows = ["model", "score", "value", "low", "high"], []
        header += ["change", "change_low", "change_high", "p_value", "beaten_by"]
        for model, (number, change, beaten_by) in self._standings.items():
            behind = [0.0, math.nan, math.nan, math.nan]
            if change is not None:
                behind = [x.item() for x in (change.size, *change.interval, change.p)]
            value = number.value, *(number.bounds or [math.nan] * 2)
            rows.append((model, self._pick.text, *value, *behind, ", ".join(beaten_by)))
        return Table(header, [Section(rows)])

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """Draw each model's value with its interval, and mark the contenders. As `Scores.plot`."""
        from .plot import plot_board

        title = title_of(self._pick, self._result._classes, Request().room)
        return plot_board(self._standings, title, self._resampling.level, ax)

    def __getstate__(self) -> dict[str, Any]:
        return {"models": self._models, "by": self._by, "resampling": self._resampling._asdict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Leaderboard.__init__(self, state["models"], state["by"], Resampling(**state["resampling"]))

    def __repr__(self) -> str:
        return f"<Leaderboard of {len(self._models)} models by {self._pick.text}>"


def _only(change: Change) -> int | None:
    """The position of its one value."""
    return None if change.name.is_single else 0
