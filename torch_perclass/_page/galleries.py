"""Which confusions and samples the page lists, and which of those it reads from the data set."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sized
from typing import Any

from .._calls.entity_mistakes import EntityMistake
from .._confusion.scores import Scores
from .._samples import checks, samples
from .._samples.samples import Row, Samples
from .._schema.checks import as_name
from .._schema.classes import Classes
from .._schema.frames import check_in_order
from .._table.cells import amount, decimals, labels, listing, printable
from .._table.table import Request, Section, Table
from .content import scores_of_row

_MAX_MISTAKES, _MAX_PAIRS, _HARDEST = 150_000, 50_000, 12
_SCREENFUL = 24  # samples that one confusion gets before the next has its turn
_BATCH = 64  # items that are held at their full size at a time


class Galleries:
    """The mistakes of samples or of entities, and the hardest rows or groups. All on the CPU."""

    def __init__(
        self,
        scores: Scores | None,
        samples: Samples | None,
        entities: list[EntityMistake] | None,
        since: Samples | None,
    ) -> None:
        if since is not None and samples is None:
            raise TypeError("Got since without Samples; pass the new model's Samples too.")
        self.scores, self.samples, self.entities = scores, samples, entities
        types = sorted({name for x in entities or () for name in (x.true, x.predicted)})
        axis = Classes(range(len(types)), tuple(types))
        axis = axis if scores is None else scores._with(selection=None)._axis
        self.names = labels(axis, axis.indices, None)

        # What is known of each mistake beside its row: whether it is new, or an entity's text.
        self.rows: list[Row] = []
        self.details: dict[str, list[Any]] = {}
        self.since: dict[str, int] = {}
        cells: list[tuple[int, int]] = []
        if samples is not None:
            wrong = samples._wrong()
            self.rows = samples._most_confident(wrong, _MAX_MISTAKES)
            true, predicted = (side[wrong].tolist() for side in samples._true_and_predicted())
            cells = list(zip(true, predicted, strict=True))
            if since is not None:
                new, old = samples._wrong(since=since), since._on_cpu._with(selection=None)
                fixed = old._wrong() & samples._shown() & ~wrong
                self.since = {"new": int(new.sum()), "fixed": int(fixed.sum())}
                self.details["isNew"] = new[[row.sample for row in self.rows]].int().tolist()
        elif entities is not None:
            cells = [(axis.names.index(x.true), axis.names.index(x.predicted)) for x in entities]
            listed = entities[:_MAX_MISTAKES]
            self.rows = [Row(x.sentence, *at, None) for x, at in zip(listed, cells, strict=False)]
            self.details["text"] = [
                printable(x.text or f"tokens {x.start}:{x.end}") for x in listed
            ]
            self.details["start"] = [x.start for x in listed]
        self.total = len(cells)

        pairs: list[Any]
        if scores is not None and scores._has_pairs:
            pairs, self.has_pairs = scores._most_confused(_MAX_PAIRS + 1), True
        else:
            pairs = [(*cell, n) for cell, n in Counter(sorted(cells)).most_common()]
            self.has_pairs = samples is not None or entities is not None
        self.has_all_pairs = len(pairs) <= _MAX_PAIRS
        self.pairs = [(true, predicted, amount(n)) for true, predicted, n in pairs[:_MAX_PAIRS]]

        self.hardest = _hardest(scores)

    @property
    def mistakes(self) -> dict[str, list[Any]] | None:
        """By column, which takes fewer bytes."""
        if self.samples is None and self.entities is None:
            return None
        fields = {"index": 0, "true": 1, "predicted": 2}
        margins = ["" if x.margin is None else decimals(x.margin, 4) for x in self.rows]
        columns = {name: [row[at] for row in self.rows] for name, at in fields.items()}
        return {**columns, "margin": margins, **self.details}

    @property
    def table(self) -> Table:
        """The first mistakes, for a reader without scripts."""
        if self.samples is not None:
            return samples.report(self.samples, Request("html", 4, _SCREENFUL))
        texts = zip(self.details["text"][:_SCREENFUL], self.rows, strict=False)
        rows = [
            (x, row.sample, self.names[row.true], self.names[row.predicted]) for x, row in texts
        ]
        omitted = f"... {self.total - len(rows):,} more" if self.total > len(rows) else ""
        return Table(["entity", "sentence", "true", "predicted"], [Section(rows, omitted)])

    @property
    def masks(self) -> Scores | None:
        """The scores whose classes an integer image may hold, if they may be those of pixels."""
        if self.scores is None or self.samples is not None or self.entities is not None:
            return None
        return None if self.scores._options.task.multilabel else self.scores

    def wrong_labels(self, key: Any) -> dict[str, list[str]]:
        """Those of a multilabel row. A group's stay out, as its name may be a patient's."""
        if not self.scores or not self.scores._options.task.multilabel or self.scores._has_groups:
            return {}
        own = scores_of_row(self.scores, key)._with(selection=self.scores._selection)
        sides = {"Missed": own.fn, "Wrongly added": own.fp}
        return {
            x: listing(own._classes, y.nonzero()[:, 0].tolist(), None) for x, y in sides.items()
        }

    def read(self, data: Any, most: int) -> Iterator[tuple[Any, Any]]:
        """Up to so many items of the data set with their keys, the most wanted first."""
        hardest, rows = [key for key, _ in self.hardest or ()], self._by_priority(most)[:most]
        check_in_order("data", data)
        if self.samples is not None:
            checks.check_length(self.samples, data)
            for start in range(0, len(rows), _BATCH):
                batch = rows[start : start + _BATCH]
                items = {row.sample: _item(data, row.sample) for row in batch}
                checks.check_labels(self.samples, batch, list(items.values()))
                yield from items.items()
        elif self.scores is not None and self.scores._has_groups:
            yield from _groups_in(data, self.scores.group_names, hardest[:most])
        else:
            self._check_rows(data)
            keys = list(dict.fromkeys([*hardest, *(row.sample for row in rows)]))
            yield from ((key, _item(data, key)) for key in keys[:most])

    def _by_priority(self, most: int) -> list[Row]:
        """A few of the most confident, then a screenful of each confusion in turn."""
        order = {(true, predicted): at for at, (true, predicted, _) in enumerate(self.pairs)}
        seen: Counter[tuple[int, int]] = Counter()

        def turn(row: Row) -> tuple[int, int]:
            seen[cell := (row.true, row.predicted)] += 1
            return (seen[cell] - 1) // _SCREENFUL, order.get(cell, len(order))

        return [*self.rows[: most // 100], *sorted(self.rows[most // 100 :], key=turn)]

    def _check_rows(self, data: Any) -> None:
        rows = None if self.scores is None else self.scores._rows
        if self.entities is None and (rows is None or self.hardest is None):
            raise ValueError(
                "Got data, but no result tells which samples to show. Pass the Samples of a "
                "PerClassSamples too, or for masks, multilabel rows and sentences the Scores "
                "of evaluate. Or leave out data."
            )
        checks.check_is_data_set(data)
        keys = [x.sentence for x in self.entities or ()] if rows is None else rows.keys.tolist()
        least, is_whole = max(keys, default=-1) + 1, rows is not None and rows.positions is None
        if isinstance(data, Sized) and not isinstance(data, Mapping):
            if len(data) < least or (is_whole and len(data) > least):
                raise ValueError(
                    f"data has {len(data):,} items; expected {'at least ' * (not is_whole)}"
                    f"{least:,}. Pass the data set that was counted, with an item for each row."
                )


def _hardest(scores: Scores | None) -> list[tuple[Any, float]] | None:
    """Those with a mistake. None if there are no rows or groups to rank."""
    try:
        return None if scores is None else [x for x in scores.hardest(_HARDEST) if x[1] < 1]
    except ValueError:
        return None


def _item(data: Any, key: Any) -> Any:
    if hasattr(data, "keys") and key not in data.keys():
        raise ValueError(f"data lacks {key!r:.40}; expected an item under each sample's index.")
    return data[key]


def _groups_in(data: Any, every: tuple[str, ...], names: list[str]) -> Iterator[tuple[str, Any]]:
    keys = {as_name(key): key for key in data.keys()} if hasattr(data, "keys") else None
    if keys is None and isinstance(data, Sized) and len(data) == len(every):
        checks.check_is_data_set(data)
        keys = {str(index): index for index in range(len(data))}  # the groups may be its indices
        keys = keys if keys.keys() == set(every) else None
    if keys is None or (lacking := [name for name in names if name not in keys]):
        found = f"is a {type(data).__name__}" if keys is None else f"lacks {lacking[0]!r:.40}"
        raise ValueError(
            f"data {found}; expected a dict with a sample for each group's name, since these "
            "scores were counted in groups. To show single rows, pass scores without groups."
        )
    return ((name, data[keys[name]]) for name in names)
