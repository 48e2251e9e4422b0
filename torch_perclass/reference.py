"""A slow and obvious mirror of the metric in NumPy, to test against.

It shares no code with the rest, counts sample by sample, and follows the definitions. It takes
valid input only, as arrays, lists or tensors on any device.

>>> matrix = confusion_matrix([0, 1, 1], [0, 0, 1], 2)
>>> matrix.tolist(), scores(matrix)["recall"].tolist()
([[1, 1], [0, 1]], [0.5, 1.0])
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from fractions import Fraction
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = [
    "auroc",
    "average_precision",
    "confusion_matrix",
    "entity_matrix",
    "exact_match",
    "mcnemar",
    "mistakes",
    "scores",
    "tango_interval",
]

_Array = NDArray[Any]


def confusion_matrix(
    preds: ArrayLike,
    target: ArrayLike,
    num_classes: int,
    *,
    task: str = "multiclass",
    ignore_index: int | None = None,
    class_dim: int = 1,
    top_k: int = 1,
    threshold: float | Sequence[float] = 0.5,
    from_logits: bool = False,
    mask: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    group: ArrayLike | None = None,
    num_groups: int | None = None,
) -> _Array:
    """The matrix, (C, C) or for multilabel (C, 2, 2); with `num_groups`, one for each group.

    The arguments mean what they do for `PerClassMetrics`. Float multiclass `preds` with more
    than one axis are scores.
    """
    preds, target = _array(preds), _array(target)
    mask, sample_weight, group = _on_host(mask), _on_host(sample_weight), _on_host(group)
    threshold = _on_host(threshold)
    floats = preds.dtype.kind == "f"
    ranked = task == "multiclass" and floats and preds.ndim > 1
    if ranked:
        if target.shape == preds.shape:
            target = target.argmax(class_dim)
        preds = np.moveaxis(preds, class_dim, -1)
        target = target.reshape(preds.shape[:-1])
    shape = (num_classes, 2, 2) if task == "multilabel" else (num_classes, num_classes)
    matrix = np.zeros((num_groups or 1, *shape), np.int64 if sample_weight is None else np.float64)

    for at in np.ndindex(target.shape):
        if not _value(mask, at, True) or target[at].item() == ignore_index:
            continue
        row, label = at, at[:0]
        if task == "multilabel":
            axis = class_dim % len(at)
            row, label = at[:axis] + at[axis + 1 :], (at[axis],)
        true = _label(target[at], shape[-1])
        if ranked:
            ranking = _ranking(preds[at])
            predicted = true if true in ranking[:top_k] else ranking[0]
        elif floats and task != "multiclass":
            predicted = _is_positive(preds[at], _value(threshold, label, None), from_logits)
        else:
            predicted = _label(preds[at], shape[-1])
        cell = (_label(_value(group, row, 0), len(matrix)), *label, true, predicted)
        matrix[cell] += _value(sample_weight, row, 1)
    return matrix if num_groups else matrix.reshape(shape)


def exact_match(
    preds: ArrayLike, target: ArrayLike, *, sample_weight: ArrayLike | None = None, **options: Any
) -> float:
    """Multilabel accuracy, which no matrix tells: the share of rows right in every label.

    It takes the keywords of `confusion_matrix`, but for the task and the groups.
    """
    shape, sample_weight = list(_array(target).shape), _on_host(sample_weight)
    labels = shape.pop(options.get("class_dim", 1))
    rows = np.arange(math.prod(shape)).reshape(shape)  # each row as a group of its own
    matrices = confusion_matrix(
        preds, target, labels, task="multilabel", group=rows, num_groups=rows.size, **options
    )
    right = total = 0.0
    for row, matrix in zip(np.ndindex(rows.shape), matrices, strict=False):
        if matrix.any():
            total += _value(sample_weight, row, 1)
            if not matrix[:, 0, 1].any() and not matrix[:, 1, 0].any():
                right += _value(sample_weight, row, 1)
    return _divide(right, total)


def entity_matrix(
    preds: Sequence[Sequence[str]],
    target: Sequence[Sequence[str]],
    types: Sequence[str],
    *,
    scheme: str | None = None,
) -> _Array:
    """The matrix of `task="entities"`, from sentences of tags that are spelled as "B-PER".

    After the types come a row and a column for other bounds, and then those for no entity.

    >>> entity_matrix([["B-X", "O", "B-X"]], [["B-X", "I-X", "B-X"]], ["X"]).tolist()
    [[1, 1, 0], [1, 0, 0], [0, 0, 0]]
    """
    matrix = np.zeros((len(types) + 2, len(types) + 2), np.int64)

    def in_place_of_a_type(tags: Sequence[str]) -> int:
        return len(types) + all(tag == "O" for tag in tags)

    for predicted_tags, true_tags in zip(preds, target, strict=True):
        predicted, true = _entities(predicted_tags, scheme), _entities(true_tags, scheme)
        for (start, stop), name in true.items():
            if (start, stop) in predicted:
                column = types.index(predicted[start, stop])
            else:
                column = in_place_of_a_type(predicted_tags[start:stop])
            matrix[types.index(name), column] += 1
        for (start, stop), name in predicted.items():
            if (start, stop) not in true:
                matrix[in_place_of_a_type(true_tags[start:stop]), types.index(name)] += 1
    return matrix


def mcnemar(gained: Sequence[int], lost: Sequence[int]) -> list[float]:
    """McNemar's exact p-value of each class, after the discrete step-down Bonferroni adjustment.

    >>> mcnemar([0], [6])
    [0.03125]
    """

    def p_value(heads: int, tosses: int) -> Fraction:
        tail = sum(math.comb(tosses, k) for k in range(min(heads, tosses - heads) + 1))
        return min(Fraction(1), Fraction(2 * tail, 2**tosses))

    def chance_of_at_most(p: Fraction, tosses: int) -> Fraction:
        ways = sum(math.comb(tosses, k) for k in range(tosses + 1) if p_value(k, tosses) <= p)
        return Fraction(ways, 2**tosses)

    tosses = [int(a) + int(b) for a, b in zip(gained, lost, strict=True)]
    raw = [p_value(int(heads), n) for heads, n in zip(gained, tosses, strict=True)]
    order = sorted(range(len(raw)), key=raw.__getitem__)
    adjusted, so_far = [1.0] * len(raw), Fraction(0)
    for step, index in enumerate(order):
        total = sum(chance_of_at_most(raw[index], tosses[other]) for other in order[step:])
        so_far = max(so_far, Fraction(total))
        adjusted[index] = min(1.0, float(so_far))
    return adjusted


def tango_interval(
    gained: int, lost: int, samples: int, level: float = 0.95
) -> tuple[float, float]:
    """Tango's score interval for the change (gained - lost) / samples in a paired proportion.

    >>> [round(bound, 3) for bound in tango_interval(0, 8, 50)]
    [-0.285, -0.077]
    """
    z = NormalDist().inv_cdf((1 + level) / 2)

    def is_rejected(change: float) -> bool:
        a, b = 2 * samples, (2 * samples - gained + lost) * change - gained - lost
        c = -lost * change * (1 - change)
        share_lost = (math.sqrt(max(0, b * b - 4 * a * c)) - b) / (2 * a)
        variance = samples * (2 * share_lost + change * (1 - change))
        return (gained - lost - samples * change) ** 2 > z * z * variance

    def edge(outside: float) -> float:
        inside = (gained - lost) / samples
        while abs(outside - inside) > 1e-13:
            middle = (inside + outside) / 2
            inside, outside = (inside, middle) if is_rejected(middle) else (middle, outside)
        return outside

    return edge(-1), edge(1)


def _entities(tags: Sequence[str], scheme: str | None) -> dict[tuple[int, int], str]:
    """The type of each entity in a sentence, by its start and its stop."""
    well_formed = {
        None: ".*",
        "IOB2": "BI*",
        "IOE2": "I*E",
        "IOBES": "S|BI*E",
        "BILOU": "U|BI*L",
        "BMES": "S|BM*E",
    }[scheme]
    found, start = {}, 0
    for stop in range(1, len(tags) + 1):
        tag, following = tags[stop - 1], tags[stop] if stop < len(tags) else "O"
        if tag[0] in "BIM" and following[0] in "IMEL" and tag[2:] == following[2:]:
            continue
        letters = "".join(each[0] for each in tags[start:stop])
        if tag != "O" and re.fullmatch(well_formed, letters):
            found[start, stop] = tag[2:]
        start = stop
    return found


def mistakes(
    preds: ArrayLike,
    target: ArrayLike,
    num_classes: int,
    *,
    index: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    **options: Any,
) -> list[tuple[int, int, int, float | None]]:
    """All of `Samples.mistakes`, as (index, true, predicted, margin) with the classes by index.

    It takes one row of scores, or one score or label, for each sample, and the options of
    `confusion_matrix`. Of the rows that share an index, that with the largest margin counts.

    >>> mistakes([[0.25, 0.75], [1.0, 0.0]], [0, 0], 2, index=[7, 3])
    [(7, 0, 1, 0.5)]
    """
    preds, target, mask, index = _array(preds), _array(target), _on_host(mask), _on_host(index)
    rows: dict[int, list[tuple[Any, int, int]]] = {}
    for row in range(len(preds)):
        matrix = confusion_matrix(preds[[row]], target[[row]], num_classes, **options)
        if _value(mask, (row,), True) and matrix.any():
            true, predicted = np.argwhere(matrix)[0].tolist()
            margin = _margin(preds[row], true, options)
            rows.setdefault(int(_value(index, (row,), row)), []).append((margin, true, predicted))
    kept = {sample: max(seen) for sample, seen in rows.items()}
    wrong = [(i, true, pred, margin) for i, (margin, true, pred) in kept.items() if true != pred]
    return sorted(wrong, key=lambda mistake: (-(mistake[3] or 0), mistake[0]))


def _margin(score: _Array, true: int, options: dict[str, Any]) -> float | None:
    """It is worked out in the scores' precision, but at least in float32, and kept in float32."""
    binary = options.get("task") == "binary"
    if score.dtype.kind != "f" or not (binary or score.ndim):
        return None
    precision = np.float64 if score.dtype == np.float64 else np.float32
    if binary:
        cutoff = _cutoff(options.get("threshold", 0.5), options.get("from_logits", False))
        first, second = precision(score.item()), precision(cutoff)
    else:
        first, second = precision(score.max()), precision(score[true])
    with np.errstate(over="ignore"):
        return 0.0 if first == second else float(np.float32(abs(first - second)))


def auroc(preds: ArrayLike, target: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """The chance that a positive sample outscores a negative one, where a tie counts half.

    It takes one class's raw scores, and a target that is 1 for its samples and else 0.

    >>> auroc([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1])
    0.75
    """
    score, positive, negative = _weights(preds, target, sample_weight)
    won = sum(
        positive[i] * (negative[score < score[i]].sum() + negative[score == score[i]].sum() / 2)
        for i in np.flatnonzero(positive)
    )
    return _divide(won, positive.sum() * negative.sum())


def average_precision(
    preds: ArrayLike, target: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The mean, over the positive samples, of the precision among those that score as high.

    It takes what `auroc` takes.

    >>> round(average_precision([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1]), 3)
    0.833
    """
    score, positive, negative = _weights(preds, target, sample_weight)
    total = 0.0
    for i in np.flatnonzero(positive):
        hits, misses = positive[score >= score[i]].sum(), negative[score >= score[i]].sum()
        total += positive[i] * hits / (hits + misses)
    return _divide(total, positive.sum())


def _on_host(values: Any) -> Any:
    """Arrays in place of tensors, also inside lists. NumPy has no bfloat16."""
    if isinstance(values, list | tuple):
        return [_on_host(item) for item in values]
    if not hasattr(values, "detach"):
        return values
    tensor = values.detach().cpu()
    return (tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor).numpy()[()]


def _array(values: ArrayLike) -> _Array:
    return np.asarray(_on_host(values))


def _weights(preds: ArrayLike, target: ArrayLike, weight: ArrayLike | None) -> tuple[_Array, ...]:
    """The flat scores, and each sample's weight as a positive and as a negative."""
    score, true = _array(preds), _array(target)
    if score.shape != true.shape or np.isnan(score).any() or not np.isin(true, (0, 1)).all():
        raise ValueError("Expected scores without NaN, and a target of 0 and 1 in the same shape.")
    weights = np.ones(true.shape) if weight is None else _array(weight).astype(float)
    return score.ravel(), (weights * (true == 1)).ravel(), (weights * (true == 0)).ravel()


def _value(values: ArrayLike | None, at: tuple[int, ...], default: Any) -> Any:
    """One sample's value, from an array that may have the leading axes only."""
    return default if values is None else np.asarray(values)[at[: np.ndim(values)]].item()


def _label(value: Any, limit: int) -> int:
    if not 0 <= float(value) < limit or value != int(value):
        raise ValueError(f"Got the label {value}; expected a whole number from 0 to {limit - 1}.")
    return int(value)


def _ranking(row: _Array) -> list[int]:
    if np.isnan(row).any():
        raise ValueError(f"Got the scores {row}; expected no NaN.")
    return sorted(range(len(row)), key=lambda index: (-row[index], index))


def _is_positive(score: Any, threshold: float, from_logits: bool) -> int:
    if not (-math.inf <= score if from_logits else -0.001 <= score <= 1.001):
        raise ValueError(f"Got the score {score}; expected a probability, or else from_logits.")
    precision = np.float64 if score.dtype == np.float64 else np.float32
    score = score if from_logits else min(score, 1)
    return int(precision(score) > precision(_cutoff(threshold, from_logits)))


def _cutoff(threshold: float, from_logits: bool) -> float:
    if not from_logits:
        return threshold
    with np.errstate(divide="ignore"):
        return float(np.log(np.float64(threshold) / (1 - threshold if threshold < 1 else 0)))


def scores(
    matrix: ArrayLike,
    *,
    zero_division: float | None = None,
    ignore_index: int | None = None,
    classes: Sequence[int] | None = None,
    beta: float = 1.0,
) -> dict[str, _Array]:
    """Every score of one matrix, under names such as "recall", "macro/f1" and "mcc".

    `classes` acts as `Scores.select`, and `beta` is that of "fbeta". The weighted kappas are
    "linear_kappa" and "quadratic_kappa".
    """
    matrix, classes = _array(matrix), _on_host(classes)
    multilabel = matrix.ndim == 3
    shown = range(len(matrix)) if classes is None else classes
    tables = np.array([_table(matrix, index) for index in shown])
    result = dict(zip(("tp", "fp", "fn", "tn"), tables.T, strict=True))
    result["support"] = support = result["tp"] + result["fn"]

    averaged = [
        i
        for i, index in enumerate(shown)
        if multilabel or (index != ignore_index and (classes is not None or tables[i, :3].any()))
    ]
    each = [_ratios(table, beta) for table in tables.astype(float)]
    pooled = _ratios(tables[averaged].astype(float).sum(0), beta)
    for name in pooled:
        alone, in_average = (math.nan, 0.0) if zero_division is None else (zero_division,) * 2
        if name in ("fpr", "fnr"):
            alone, in_average = 1 - alone, 1 - in_average
        if not matrix.any():
            alone = in_average = math.nan
        values = np.array([ratios[name] for ratios in each])
        filled = np.where(np.isnan(values), in_average, values)[averaged]
        if zero_division is None and name in ("precision", "ppv", "npv"):
            missed = result["fp" if name == "npv" else "fn"] > 0  # and never predicted
            values = np.where(np.isnan(values) & missed, 0, values)
        if zero_division is None and multilabel and classes is None:
            is_moot = np.isnan(values) & ~tables[:, :3].any(1)
            filled = filled if is_moot.all() else np.where(is_moot, math.nan, filled)
        result[name] = np.where(np.isnan(values), alone, values)
        result[f"macro/{name}"] = _mean(filled, np.ones(len(filled)))
        result[f"weighted/{name}"] = _mean(filled, support[averaged])
        result[f"micro/{name}"] = np.array(in_average if math.isnan(pooled[name]) else pooled[name])
    if not multilabel:
        result |= {name: np.array(value) for name, value in _overall(matrix.astype(float)).items()}
    return result


def _table(matrix: _Array, index: int) -> tuple[Any, Any, Any, Any]:
    """TP, FP, FN and TN of one class."""
    if matrix.ndim == 3:
        (tn, fp), (fn, tp) = matrix[index]
        return tp, fp, fn, tn
    others = np.arange(len(matrix)) != index
    fp, fn = matrix[others, index].sum(), matrix[index, others].sum()
    return matrix[index, index], fp, fn, matrix[others][:, others].sum()


def _divide(a: float, b: float) -> float:
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.float64(a) / b)


def _ratios(table: _Array, beta: float) -> dict[str, float]:
    tp, fp, fn, tn = table
    recall, specificity = _divide(tp, tp + fn), _divide(tn, tn + fp)
    fnr, fpr = _divide(fn, tp + fn), _divide(fp, tn + fp)
    f1, iou = _divide(2 * tp, 2 * tp + fp + fn), _divide(tp, tp + fp + fn)
    return {
        "precision": _divide(tp, tp + fp),
        "ppv": _divide(tp, tp + fp),
        "binary_accuracy": _divide(tp + tn, tp + fp + fn + tn),
        "recall": recall,
        "sensitivity": recall,
        "specificity": specificity,
        "npv": _divide(tn, tn + fn),
        "fpr": fpr,
        "fnr": fnr,
        "f1": f1,
        "dice": f1,
        "f2": _divide(5 * tp, 5 * tp + 4 * fn + fp),
        "f0.5": _divide(5 * tp, 5 * tp + fn + 4 * fp),
        "fbeta": _divide((1 + beta**2) * tp, (1 + beta**2) * tp + beta**2 * fn + fp),
        "iou": iou,
        "jaccard": iou,
        "informedness": recall + specificity - 1,
        "gmean": math.sqrt(recall * specificity),
        "lr_positive": _divide(recall, fpr),
        "lr_negative": _divide(fnr, specificity),
    }


def _mean(values: _Array, weights: _Array) -> _Array:
    """The weighted mean of what is not NaN; the plain one if that has no weight."""
    values, weights = values[~np.isnan(values)], weights[~np.isnan(values)]
    if not weights.any():
        weights = np.ones(len(values))
    used = weights > 0
    return np.array(_divide((values[used] * weights[used]).sum(), weights.sum()))


def _overall(matrix: _Array) -> dict[str, float]:
    total, true, predicted = matrix.sum(), matrix.sum(1), matrix.sum(0)
    chance = np.outer(true, predicted)
    distance = abs(np.subtract.outer(np.arange(len(matrix)), np.arange(len(matrix))))
    off = distance > 0

    def kappa(cost: _Array) -> float:
        return 1 - _divide(total * (cost * matrix).sum(), (cost * chance).sum())

    covariance = chance[off].sum() - total * matrix[off].sum()
    variances = np.outer(true, true)[off].sum() * np.outer(predicted, predicted)[off].sum()
    recalls = [matrix[i, i] / true[i] for i in range(len(matrix)) if true[i]]
    return {
        "accuracy": _divide(matrix.trace(), total),
        "balanced_accuracy": _divide(sum(recalls), len(recalls)),
        "mcc": 0.0 if total and not variances else _divide(covariance, math.sqrt(variances)),
        "kappa": kappa(off),
        "linear_kappa": kappa(distance),
        "quadratic_kappa": kappa(distance**2),
    }
