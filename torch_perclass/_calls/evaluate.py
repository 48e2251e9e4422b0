"""The scores of one model, and the comparison of two or more, from whole arrays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, overload

from .._base.grouped import Grouped
from .._comparison.comparison import Comparison, of_groups, of_units
from .._comparison.leaderboard import Leaderboard
from .._confusion.scores import Scores
from .._curves.curves import Curves
from .._samples import checks, rows
from .._samples.samples import Samples
from .._schema.checks import explaining
from .._schema.classes import check_names
from .._slices.slices import Slices, compared
from .._statistics.sets import Resampling
from .counting import Counter, WholeArrays

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._schema.annotations import (
        AnyResult,
        ArrayOptions,
        Binned,
        Compared,
        Data,
        Evaluated,
        SliceBy,
    )

No = Literal[False]
Yes = Literal[True]


@overload
def evaluate(
    *, curves: No = False, slice_by: None = None, **given: Unpack[Evaluated]
) -> Scores: ...
@overload
def evaluate(
    *, curves: No = False, slice_by: SliceBy, **given: Unpack[Evaluated]
) -> Slices[Scores]: ...
@overload
def evaluate(*, curves: Yes, slice_by: None = None, **given: Unpack[Binned]) -> Curves: ...
@overload
def evaluate(*, curves: Yes, slice_by: SliceBy, **given: Unpack[Binned]) -> Slices[Curves]: ...
def evaluate(
    *,
    preds: Data,
    target: Data,
    mask: Data | None = None,
    sample_weight: Data | None = None,
    group: Data | None = None,
    slice_by: SliceBy | None = None,
    curves: bool = False,
    **options: Unpack[ArrayOptions],
) -> Scores | Curves | Slices[Scores] | Slices[Curves]:
    """The `Scores` or `Curves` of whole arrays in one call, never summed over ranks.

    Unless told, it takes the classes from the class axis of the scores, or else from the labels
    that occur, and the groups likewise. They are sorted, unless ordered categories or the column
    names of a DataFrame give them an order. Against a target of strings, unnamed scores and the
    binary task need `labels`. The arguments are keywords, since scikit-learn has them the other way
    round. With `task="entities"` it takes a list of tags for each sentence.

    >>> scores = evaluate(preds=["cat", "dog", "dog"], target=["cat", "cat", "dog"])
    >>> scores.class_names, scores.sensitivity.tolist(), scores.specificity.tolist()
    (('cat', 'dog'), [0.5, 1.0], [1.0, 0.5])

    Args:
        preds: As for `PerClassMetrics.update`, like the next four.
        slice_by: A column with a value for each row, such as its site, or a DataFrame or dict of
            such columns. The result is then `Slices`, with the result of each value.
        curves: Give `Curves`. For the binary task their bins are fitted to the scores, so the AUROC
            is exact for up to 2,048 distinct scores in the rarer class and 1,024 groups.
        **options: Those of `PerClassMetrics`, or with `curves=True` those of `PerClassCurves`,
            except the two about ranks.
    """
    models = {"preds": preds}
    arrays = WholeArrays.read(
        "evaluate", models, target, mask, sample_weight, group, options, curves
    )
    [whole], parts = Counter.of(arrays).results(slice_by)
    return whole if parts is None else Slices(whole, parts.map(lambda own: own[0]))


@overload
def compare(*, slice_by: None = None, **arguments: Unpack[Compared]) -> Comparison: ...
@overload
def compare(*, slice_by: SliceBy, **arguments: Unpack[Compared]) -> Slices[Comparison]: ...
def compare(
    *,
    preds: Data,
    baseline: Data,
    target: Data,
    group: Data | None = None,
    slice_by: SliceBy | None = None,
    mask: Data | None = None,
    sample_weight: Data | None = None,
    curves: bool = False,
    level: float = 0.95,
    draws: int = 2000,
    seed: int = 0,
    **options: Unpack[ArrayOptions],
) -> Comparison | Slices[Comparison]:
    """Test whether a new model is better than an old one, from their predictions as whole arrays.

    The arguments are read as `evaluate` reads them. The rows are taken to be independent, unless
    `group` says which belong together. No result depends on their order.

    >>> target = [0, 1] * 20
    >>> comparison = compare(preds=[0, 0] * 10 + [0, 1] * 10, baseline=target, target=target)
    >>> comparison.regressed("recall")
    ['1']

    Args:
        preds: The new model's predictions.
        baseline: The old model's, for the same samples in the same order.
        group: Each sample's patient, image or document, if samples are not independent.
        slice_by: As in `evaluate`. The result is then `Slices`, with a comparison for each value.
        curves: Compare AUROC and average precision, and not decisions. It needs float scores, or
            integer ratings and their `score_range`.
        level: As in `Scores.compare`, like `draws` and `seed`.
        **options: Those of `PerClassMetrics`, or with `curves=True` those of `PerClassCurves`.
    """
    models = {"preds": preds, "baseline": baseline}
    resampling = Resampling.checked(level, draws, seed)
    arrays = WholeArrays.read(
        "compare", models, target, mask, sample_weight, group, options, curves
    )
    counter = Counter.of(arrays)
    return compared(*counter.results(slice_by), resampling, counter.options.on_invalid == "skip")


_MOST_MODELS = 10


def leaderboard(
    results: Mapping[Any, AnyResult] | None = None,
    *,
    preds: Mapping[Any, Data] | None = None,
    target: Data | None = None,
    by: str | None = None,
    group: Data | None = None,
    mask: Data | None = None,
    sample_weight: Data | None = None,
    curves: bool = False,
    level: float = 0.95,
    draws: int = 2000,
    seed: int = 0,
    **options: Unpack[ArrayOptions],
) -> Leaderboard:
    """Rank 2 to 10 models on the same samples, and test all pairs under one adjustment.

    >>> target = [0, 1] * 20
    >>> leaderboard(preds={"new": target, "old": [0] * 40}, target=target).contenders
    ['new']

    Args:
        results: Each model's result by its name: `Samples`, or `Scores` or `Curves` with the same
            groups. `Samples` also take `group`.
        preds: In place of those, each model's predictions by its name, with their `target`.
        by: The name of one number. Choose it before you look. None is the score that decides the
            verdict of a comparison. The other arguments are those of `compare`, which alone
            has `slice_by`.
    """
    resampling = Resampling.checked(level, draws, seed)
    given: Any = results if preds is None else preds
    if hasattr(given, "columns"):  # a DataFrame with a column for each model
        given = {name: given[name] for name in given.columns}
    if not isinstance(given, Mapping) or (preds is not None and (results or target is None)):
        raise TypeError(
            "Expected a dict from each model's name to its result, or the keywords preds, with a "
            "dict from each name to its predictions, and target."
        )
    names = check_names("The list of models", list(given))
    if not 2 <= len(set(names)) == len(names) <= _MOST_MODELS:
        raise ValueError(
            f"Got the {len(names):,} models {list(names)!r:.80}; expected 2 to {_MOST_MODELS} with "
            "different names. Among more, tests could soon find nothing, so pick the candidates on "
            "other data first."
        )
    if target is None:
        unused = {"mask": mask, "sample_weight": sample_weight, "curves": curves or None, **options}
        counted = _paired(dict(zip(names, given.values(), strict=True)), group, unused, resampling)
    else:
        models = {f"preds[{name!r}]": x for name, x in zip(names, given.values(), strict=True)}
        arrays = WholeArrays.read(
            "leaderboard", models, target, mask, sample_weight, group, options, curves
        )
        counted, _ = (counter := Counter.of(arrays)).results(None)
        for other in counted[1:]:
            of_units(counted[0], other, resampling, may_differ=counter.options.on_invalid == "skip")
    return Leaderboard(dict(zip(names, counted, strict=True)), by, resampling)


def _paired(
    results: dict[str, Any], group: Any, unused: dict[str, Any], resampling: Resampling
) -> list[Any]:
    """Results with the same units, or an error that names the model which does not fit."""
    (first_name, first), *others = results.items()
    if len(set(map(type, results.values()))) > 1 or not isinstance(first, Samples | Grouped):
        kinds = ", ".join(dict.fromkeys(type(each).__name__ for each in results.values()))
        raise TypeError(
            f"The dict holds {kinds}; expected only Samples, only Scores or only Curves. Pass "
            "predictions as preds=, with target=."
        )
    unused |= {} if isinstance(first, Samples) else {"group": group}
    if extra := [name for name, value in unused.items() if value is not None]:
        raise TypeError(f"Got {extra[0]} with results, which are counted already. Leave it out.")
    for name, other in others:
        with explaining(f"With the models {first_name!r} and {name!r}: "):
            if isinstance(first, Samples):
                checks.check_same_samples(first._on_cpu, other._on_cpu, repr(name))
            else:
                of_groups(first, other, resampling)
    every = list(results.values())
    return rows.results(every, group, None)[0] if isinstance(first, Samples) else every
