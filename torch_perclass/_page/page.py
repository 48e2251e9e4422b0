"""An evaluation as one HTML file."""

from __future__ import annotations

import base64
import hashlib
import os
import uuid
from collections import Counter
from collections.abc import Sequence
from importlib import resources
from itertools import combinations
from pathlib import Path
from typing import Any, TypeAlias

from .._calls.entity_mistakes import EntityMistake
from .._comparison.comparison import Comparison
from .._comparison.gate import Gate, Traces, all_names, traces_of
from .._comparison.leaderboard import Leaderboard
from .._confusion.scores import Scores
from .._curves.curves import Curves
from .._curves.point import OperatingPoint
from .._kinds.entities import NO_PARTNER
from .._samples.samples import Samples
from .._schema.checks import check_int
from .._slices.slices import Slices
from .._table import cells
from .._table.table import Request
from . import content, numbers
from .galleries import Galleries

_MAX_BYTES = 9_900_000  # so that it passes as a mail's attachment
_MAX_ROWS = 200  # of a table that is not that of the classes
_TABLES = (OperatingPoint, Slices, Comparison, Gate, Leaderboard)  # a page may have several of each
_SINGLE = (Scores, Samples, Curves, list)
_OfOneModel: TypeAlias = Scores | Samples | Curves | OperatingPoint | list[EntityMistake]


def write_page(
    path: str | os.PathLike[str],
    *results: _OfOneModel | Slices[Any] | Comparison | Gate | Leaderboard,
    data: Any = None,
    since: Samples | None = None,
    title: str = "Model evaluation",
    max_samples: int = 2500,
) -> Path:
    """Write results as one HTML file to click through, and return its path.

    The file makes no request. Without `data` it holds no sample's content, only indices, the names
    of groups and the entity mistakes that were passed.

    >>> samples = PerClassSamples(2, num_samples=3)([1, 0, 1], [0, 0, 1])
    >>> write_page("report.html", samples, data=["Dull.", "Too long.", "A joy."]).name
    'report.html'

    Args:
        path: The file. An existing one is replaced only once the new one is complete.
        *results: One model's, in any order, each for a section. `Samples` and `Slices` bring
            their scores.
        data: `data[index]` is a sample: an image as `Samples.plot` takes it, a string, a tuple of
            those, or a dict with an image or else a "text", "sentence" or "tokens". Beside scores
            of pixels, an integer mask is drawn in the classes' colours. For groups without
            `Samples`, it goes by their names. Images need the [plot] extra.
        since: An older model's `Samples`. The mistakes that it did not make are marked as new.
        title: The page's heading.
        max_samples: How many samples to read from `data` at most. Those of the commonest
            confusions come first, and the page holds as many as fit into 10 MB.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(
            f"path is {type(path).__name__}; expected the file's name first, as in "
            "write_page('report.html', scores)."
        )
    if Path(path).is_dir():
        raise ValueError(f"path is the folder {str(path)!r}; expected a file, as 'report.html'.")
    max_samples = check_int("max_samples", max_samples, 0)
    scores, samples, curves, entities = _of_one_model(results)
    galleries = Galleries(scores, samples, entities, since)
    count = min(max_samples, len(galleries.rows) + len(galleries.hardest or ()))
    parts = {} if data is None else content.of(galleries.read(data, count), count, galleries.masks)

    view = {
        "title": cells.printable(str(title)),
        "scores": scores and numbers.of_scores(scores),
        "curves": curves and numbers.of_curves(curves, scores),
        "galleries": galleries,
        "has_data": data is not None,
        "tables": [_table(each) for kind in _TABLES for each in results if isinstance(each, kind)],
    }
    room = _MAX_BYTES - len(_render(view, {})) if parts else 0
    return _replace(Path(path), _render(view, content.within(parts, room)))


def _of_one_model(results: Sequence[Any]) -> tuple[Any, ...]:
    """The scores, samples and curves on the CPU, and the entity mistakes. Any may be None."""
    _check_types(results)
    wholes = [each.overall for each in results if isinstance(each, Slices)]
    given: list[Any] = [getattr(each, "_on_cpu", each) for each in (*results, *wholes)]
    found: list[Any] = [next((x for x in given if isinstance(x, kind)), None) for kind in _SINGLE]
    scores, samples, curves, entities = found
    if samples is not None and entities is not None:
        raise ValueError("Got Samples and entity mistakes; expected one. Write two pages.")
    _check_one_model(results, entities)
    if samples is not None:
        scores = samples.scores() if scores is None else scores
        if scores._selection and samples._selection and scores.class_names != samples.class_names:
            raise ValueError(
                f"The scores and the samples show the classes {scores.class_names!r:.60} and "
                f"{samples.class_names!r:.60}; expected the same. Select or exclude on only one."
            )
        selection = scores._selection or samples._selection
        scores, samples = (each._with(selection=selection) for each in (scores, samples))
    return scores, samples, curves, entities


def _check_types(results: Sequence[Any]) -> None:
    expected = (
        "expected results: Scores, Samples, Curves, OperatingPoint, Slices, Comparison, Gate, "
        "Leaderboard, or the list of entity_mistakes"
    )
    if not results:
        raise TypeError(f"Got only a path; {expected}.")
    for each in results:
        is_other_list = isinstance(each, list) and {*map(type, each)} - {EntityMistake}
        if is_other_list or not isinstance(each, _SINGLE + _TABLES):
            fix = "Pass each on its own, and a data set as data=."
            fix = "Pass its compute()." if hasattr(each, "compute") else fix
            raise TypeError(f"Got a {type(each).__name__}; {expected}. {fix}")
    for kind in _SINGLE:
        if (count := sum(isinstance(each, kind) for each in results)) > 1:
            raise ValueError(
                f"Got {count} of {kind.__name__}; expected one, since a page describes one model. "
                "To show another beside it, pass their comparison, or its Samples as since=."
            )


def _check_one_model(results: Sequence[Any], entities: list[EntityMistake] | None) -> None:
    """Otherwise a verdict would stand over the numbers of a model that it did not judge."""
    known = [(type(x).__name__, *_origin(x)) for x in results if x is not entities]
    known = [each for each in known if each[1] is not None]
    if known and entities is not None:
        names = known[0][1]
        sides = Counter(x.predicted for x in entities), Counter(x.true for x in entities)
        fp, fn = ([[float(side[name]) for name in names]] * 2 for side in sides)
        others = sorted({*sides[0], *sides[1]} - {*names, *NO_PARTNER})
        known.append(("entity mistakes", (*names, *others), {"fp": fp, "fn": fn}))
    for (first, names, ours), (second, other_names, theirs) in combinations(known, 2):
        if names != other_names:
            raise ValueError(
                f"One result has the classes {names!r:.60}, and another {other_names!r:.60}; "
                "expected the same. Give all the same labels or class_names, or write two pages."
            )
        for name in filter(theirs.__contains__, ours):
            # From the last class on, since binary curves have only the positive one.
            ends = zip(*map(reversed, ours[name] + theirs[name]), strict=False)
            if any(low > top or bottom > high for low, high, bottom, top in ends):
                raise ValueError(
                    f"The {first} and the {second} differ in their {name}; expected results of "
                    "one model on the same samples, with the same threshold and top_k. In a "
                    "comparison that model is the new one, as in new.compare(old). Write a page "
                    "for each model or data set."
                )


def _origin(result: Any) -> tuple[Any, Traces]:
    """The names of all its classes, and the numbers that the other results must share."""
    if isinstance(result, Gate):
        return result._class_names, result._traces or {}
    may_differ = isinstance(result, OperatingPoint | Leaderboard)  # other data, or other models
    scored = result._on_cpu.scores() if isinstance(result, Samples) else _scored(result)
    return all_names(scored), {} if may_differ else traces_of(scored)


def _scored(result: Any) -> Any:
    """The scores or curves behind slices, a comparison or a leaderboard. Any other stays."""
    if isinstance(result, Leaderboard):
        return result._result
    if isinstance(result, Slices):
        return result._result(None)
    return result._new if isinstance(result, Comparison) else result


def _table(result: Any) -> dict[str, Any]:
    if isinstance(result, OperatingPoint):
        return {"kind": "point", "table": numbers.classes_of(result._on_cpu)}
    digits = getattr(_scored(result), "_digits", 3)
    table = result._table(Request("html", digits, _MAX_ROWS, numbers.LEVEL))
    view: dict[str, Any] = {"kind": type(result).__name__.lower(), "table": table}
    if isinstance(result, Gate):
        listed = result._with_verdict("fail") + result._with_verdict("undecided")
        view |= {"verdict": result.verdict, "gated": [x.score or result._score for x in listed]}
    elif isinstance(result, Comparison):
        pair, name = result._pair.verdicts()[0]
        pick = pair.new._pick(str(name))
        gain = float(pick.of(pair.tested(pick.name).found))
        view["verdict"] = "better" if gain > 0 else "worse" if gain < 0 else ""
    elif isinstance(result, Slices) and not result._is_comparison:
        view["weakest"] = numbers.weakest_slice(table)
    return view


def _render(view: dict[str, Any], parts: content.Parts) -> bytes:
    import jinja2

    template, script, styles = (
        (resources.files(__package__) / f"page.{kind}").read_text(encoding="utf-8")
        for kind in ("html", "js", "css")
    )
    jinja = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    jinja.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    jinja.filters |= {
        "amount": cells.amount,
        "decimals": cells.decimals,
        "printable": cells.printable,
        "label": lambda x: cells.fitted([x], None)[0],
    }
    jinja.tests["number_cell"] = lambda cell: isinstance(cell, cells.Number)
    jinja.tests["label"] = lambda cell: isinstance(cell, cells.Label)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    files = {"script": script, "digest": digest, "styles": styles}
    return jinja.from_string(template).render(view | files, parts=parts).encode()


def _replace(path: Path, page: bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.html")
    try:
        draft.write_bytes(page)
        return draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
