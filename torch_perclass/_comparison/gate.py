"""The result of a release gate."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, Literal, NamedTuple, NoReturn, cast, final

import torch
from torch import Tensor

from .._scoring.names import Pick
from .._table.cells import (
    LISTED,
    Cell,
    Number,
    as_classes,
    count,
    decimals,
    labels_for,
    more,
    printable,
    signed,
)
from .._table.table import Exported, Format, Note, Request, Section, Table
from .protocol import Result

_REMARKS = {
    "loss": "Enough {units}, but the observed loss is the obstacle",
    "undefined": "The score is undefined in one of the models",
    "bins": "Too many scores share a bin, so pass logits, a score_range or more bins",
    "dropouts": "Some groups have the score in only one model, so gate it without group_mean/",
    "no value": "The score is undefined",
    "never": "Never predicted, so the score rests on no samples",
    "misses": "The value itself misses the level, though not beyond chance",
    "mean": "The mean over groups misses the level, so look at the worst groups",
    "empty": "Without samples, so add some, or leave these out with exclude() or from the data",
    "predicted": "Without samples, but now predicted more often, so look at those predictions",
}

EMPTY = ("empty", "predicted")  # the remarks on a class without samples

Traces = dict[str, list[list[float]]]  # by name, the lowest and the highest value of each class


def all_names(result: Result) -> tuple[str, ...]:
    options = result._options
    return options.class_names or tuple(map(str, range(options.num_classes)))


def traces_of(result: Result) -> Traces:
    """Numbers that all results of one model on one data set share, however they were counted."""
    whole, options = result._on_cpu._with(selection=None), result._options
    if (samples := whole._num_samples) is None:  # a weighted matrix from elsewhere
        return {}
    found = {"samples": (samples, samples)}
    for name in ["support"] if options.curves else ["support", "tp", "fp", "fn"]:
        value = whole[name].double()
        if not options.use_weights:
            found[name] = value, value
            continue
        found[f"weighted {name}"] = value * (1 - 1e-6), value * (1 + 1e-6)
        if name in ("fp", "fn") and not options.task.multilabel:
            # Without weights, each unit that has some counts once, and the other samples may.
            units = whole._units
            least = torch.from_numpy((units.linear(attrgetter(name)).table != 0).sum(0))
            found[name] = least, least + samples - int((units.sizes > 0).sum())
    if options.curves:  # other bins give another area, but within these bounds
        low, high = cast(Any, whole)._bounds(whole._catalogue.parse("auroc"))
        found["weighted " * options.use_weights + "auroc"] = low - 1e-6, high + 1e-6
    return {name: [end.reshape(-1).tolist() for end in ends] for name, ends in found.items()}


class Check(NamedTuple):
    """What the gate found for one class, or for a single score.

    Against a level, that level is `old`, the tolerance is 0, and `bound` is the worst value.
    """

    key: Any  # as `failed` and `undecided` list it
    label: str
    verdict: str  # "pass", "fail", "undecided", or "skipped" for a class that it cannot concern
    old: float
    new: float
    change: float
    bound: float  # the worst change that is not ruled out
    tolerance: float
    has: int  # the units that bear on the score
    needed: int | None  # for an undecided one, unless no number would do
    names: dict[str, str | None] | None = None  # what a row calls it, if not just a "class"
    remark: str | None = None  # what stands in its way, as a key of `_REMARKS`
    score: str | None = None  # if it is not that of the whole gate

    @staticmethod
    def all_of(
        result: Result, pick: Pick, outcomes: list[str], columns: list[Tensor]
    ) -> list[Check]:
        """From the position of each outcome, `needed`, `has`, and the fields from `old` on.

        An outcome is a verdict, or a remark on an undecided check, or "few" if it needs more units.
        """
        rows = torch.stack([column.double().reshape(-1) for column in columns], 1).tolist()
        keys, checks = result._classes.names if pick.is_per_class else [pick.text], []
        for key, (at, needed, has, old, new, *rest) in zip(keys, rows, strict=True):
            outcome, (change, bound, tolerance) = outcomes[int(at)], rest
            verdict = outcome if outcome in ("pass", "fail", "skipped") else "undecided"
            would_do = outcome in ("few", "loss") and math.isfinite(needed)
            enough = math.floor(needed) + 1 if would_do else None
            check = Check(key, key, verdict, old, new, change, bound, tolerance, int(has), enough)
            if not math.isnan(tolerance):  # a dict leaves this class out
                checks.append(check._replace(remark=outcome if outcome in _REMARKS else None))
        return checks


@final
class Gate(Exported):
    """Whether a new model can ship, against an old one or against a level. It is immutable.

    `print(gate)` gives the verdict in a sentence, and the classes that keep it from passing. Its
    rows have each class's `verdict`, `change` or `value`, and `bound`. An undecided class also has
    `needed`, which is for that class alone. The class that `ignore_index` names is "skipped".

    >>> target = [0, 1] * 100
    >>> gate = compare(preds=target, baseline=target, target=target).gate(tolerance=0.05)
    >>> assert gate.verdict == "pass", gate
    """

    _score: str
    _lower_is_better: bool
    _noun: str  # of the units
    _level: float
    _method: str
    _checks: list[Check]
    _left_out: tuple[str, ...] = ()  # the classes without samples, of a macro average
    _unlike = ""  # how the baseline was counted differently
    _is_floor = False
    # What it judged, so that a page can refuse another model's gate. Old pickles lack both.
    _class_names: tuple[str, ...] | None = None
    _traces: Traces | None = None

    def __init__(self, **_fields: Any) -> None:
        vars(self).update({f"_{name}": value for name, value in _fields.items()})

    @classmethod
    def _of(cls, result: Result, pick: Pick, checks: list[Check], **facts: Any) -> Gate:
        name, is_lower = pick.name, pick.name.score.lower_is_better
        score = str(name) if pick.position is None else printable(pick.text)
        facts |= {"class_names": all_names(result), "traces": traces_of(result)}
        return cls(score=score, lower_is_better=is_lower, checks=checks, **facts)

    def _fields(self, **changes: Any) -> dict[str, Any]:
        return {name[1:]: value for name, value in vars(self).items()} | changes

    @property
    def verdict(self) -> Literal["pass", "fail", "undecided"]:
        """It is "fail" if any class fails, else "undecided" if any is, and else "pass"."""
        verdicts = {check.verdict for check in self._checks}
        if "fail" in verdicts:
            return "fail"
        return "pass" if verdicts - {"skipped"} == {"pass"} else "undecided"

    @property
    def failed(self) -> list[Any]:
        """The classes that miss the tolerance or the level beyond chance, the worst first."""
        return [check.key for check in self._with_verdict("fail")]

    @property
    def undecided(self) -> list[Any]:
        """The classes that neither pass nor fail, the largest loss first."""
        return [check.key for check in self._with_verdict("undecided")]

    def _with_verdict(self, verdict: str) -> list[Check]:
        found = [check for check in self._checks if check.verdict == verdict]
        return sorted(found, key=lambda check: -self._loss(check.change))

    def _loss(self, change: float) -> float:
        """A change with the sign that makes worse positive. An undefined one is the worst."""
        if math.isnan(change):
            return math.inf
        return change if self._lower_is_better else -change

    def report(self, *, max_rows: int | None = 20, digits: int = 3, format: Format = "text") -> str:
        """The verdict and what stands in its way, for a CI log or a pull request."""
        return self._table(Request.checked(format, digits, max_rows)).render(format)

    def _table(self, request: Request) -> Table:
        undecided = self._with_verdict("undecided")
        blocking = self._with_verdict("fail") + undecided
        shown = blocking[: request.limit(len(blocking))]
        header = [self._score, "verdict", *self._numbers]
        header += [f"{self._noun}s", "needed"] if undecided else []
        names = labels_for([check.label for check in shown], request.room)
        rows = [self._row(*each)[: len(header)] for each in zip(names, shown, strict=True)]
        omitted = f"... and {len(blocking) - len(shown):,} more" if blocking != shown else ""
        notes, lead = self._notes(request), [self._sentence()]
        return Table(header if shown else [], [Section(rows, omitted)], lead, notes, request.digits)

    @property
    def _numbers(self) -> dict[str, str]:
        """The title of each column of numbers, and its field in `Check`."""
        if not self._is_floor:
            return {field: field for field in ("old", "new", "change", "bound", "tolerance")}
        limit = "at_most" if self._lower_is_better else "at_least"
        return {"value": "new", "bound": "bound", limit: "old"}

    def _row(self, name: str, check: Check) -> list[Cell]:
        *values, limit = (getattr(check, field) for field in self._numbers.values())
        cells: list[Cell] = [f"{name} ({check.score})" if check.score else name, check.verdict]
        cells += [*map(Number, values[:2]), *(Number(change, "change") for change in values[2:])]
        needed = None if check.verdict == "fail" else count(check.needed or math.nan)
        return [*cells, f"{limit:g}", count(check.has), needed]

    def _sentence(self) -> str:
        deciding = self._with_verdict(self.verdict)
        if not deciding:
            return "The gate is undecided: it has no class with samples to gate."
        score = " or ".join(dict.fromkeys(check.score or self._score for check in deciding))
        names, gated = self._checks[0].names or {"class": None}, self._num_gated()
        what = "classes" if "slice" not in names else "slices"
        what = "pairs of slice and class" if {"slice", "class"} <= names.keys() else what
        among = "" if gated == 1 else f" in {len(deciding):,} of {gated:,} {what}"
        if self._is_floor:
            verb = {"fail": "fails: {} misses", "pass": "passes: {} meets"}
            verb["undecided"] = "is undecided: {} may miss"
            return f"The gate {verb[self.verdict].format(score)} its level{among}."
        return {
            "fail": f"The gate fails: {score} got worse by at least the tolerance{among}.",
            "undecided": f"The gate is undecided: {score} may be worse by the tolerance{among}.",
            "pass": f"The gate passes: any loss in {score} is below the tolerance{among}.",
        }[self.verdict]

    def _num_gated(self) -> int:
        return sum(check.verdict != "skipped" for check in self._checks)

    def _notes(self, request: Request) -> list[Note]:
        def listing(names: Sequence[str]) -> list[str]:
            texts = labels_for(names[:LISTED], request.room)
            are_slices = any(check.names for check in self._checks[:1])
            return (texts if are_slices else as_classes(texts)) + more(names)

        units, closest = f"{self._noun}s", []
        model = "a model with this value" if self._is_floor else "an equally good model"
        needed = [f"about so many {units} would let {model} pass nine times in ten"]
        if self._num_gated() > 1:
            needed.append("in that row alone; passing every row at once takes more")
        if self.verdict == "pass" and self._is_floor:
            check = min(self._with_verdict("pass"), key=lambda x: abs(x.bound - x.old))
            bound = f"with the bound {decimals(check.bound, request.digits)}"
            closest = [*listing([check.label]), f"{bound} at a level of {check.old:g}"]
        elif self.verdict == "pass":
            check = min(self._with_verdict("pass"), key=lambda x: x.tolerance - self._loss(x.bound))
            bound = f"with the bound {signed(check.bound, request.digits)}"
            closest = [*listing([check.label]), f"{bound} at a tolerance of {check.tolerance:g}"]
        remarks = [
            (title.format(units=units), listing([x.label for x in self._checks if x.remark == key]))
            for key, title in _REMARKS.items()
        ]
        skipped = [check.label for check in self._with_verdict("skipped")]
        what, limit = ("value", "level") if self._is_floor else ("change", "tolerance")
        bound_is = [f"the worst {what} at {100 * self._level:g}% confidence", f"by {self._method}"]
        return [
            (f"Closest to its {limit}", closest),
            ("Needed", needed if any(check.needed for check in self._checks) else []),
            *remarks,
            ("Skipped, as they have no samples", listing(skipped)),
            ("Left out of the average, as they have no samples", listing(self._left_out)),
            ("The baseline was counted differently", [self._unlike] if self._unlike else []),
            ("Bound", bound_is),
        ]

    def _export(self) -> Table:
        fields = {"verdict": "verdict"} | self._numbers
        rows: list[dict[str, Any]] = [
            {**(check.names or {"class": check.label}), "score": check.score or self._score}
            | {title: getattr(check, field) for title, field in fields.items()}
            | {f"{self._noun}s": check.has, "needed": check.needed}
            for check in self._checks
        ]
        return Table.of_dicts(rows)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            'A gate has three verdicts, and is not true or false. Write gate.verdict == "pass".'
        )

    def __getstate__(self) -> dict[str, Any]:
        return self._fields(checks=[check._asdict() for check in self._checks])

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        Gate.__init__(self, **{**state, "checks": [Check(**check) for check in state["checks"]]})

    def __repr__(self) -> str:
        return self.report()  # a failed assert shows it
