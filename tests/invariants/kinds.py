"""One small problem for each kind of result, and every name that its result knows."""

import functools
from dataclasses import dataclass, field

import numpy as np

from tests.support.helpers import close
from tests.support.public_api import members
from torch_perclass import PerClassCurves, PerClassMetrics, PerClassSamples

ROWS, GROUPS = 120, 10
EVERY_ROW = np.arange(ROWS)
NAMES = ["a", "b", "c"]
AVERAGES = ("macro", "micro", "weighted")
COUNTS = ("tp", "fp", "fn", "tn", "support")

_rng = np.random.default_rng(0)
GROUP = _rng.permutation(EVERY_ROW % GROUPS)
COARSE = {group: "xyz"[group % 3] for group in range(GROUPS)}
SITE = np.array([COARSE[group] for group in GROUP])
WEIGHT = _rng.integers(1, 9, ROWS) / 4  # their sums are exact in any order


def _probabilities(hot):
    """Of a new and an old model. Some classes are harder, so the averages differ."""
    logits = _rng.normal(size=(2, *hot.shape)) + hot * [3, 1.5, 0.5]
    return np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)


def _multiclass(*shape):
    target = _rng.choice(3, (ROWS, *shape), p=[0.6, 0.25, 0.15])
    return (*np.moveaxis(_probabilities(np.eye(3)[target]), -1, 2), target)


_labels = (_rng.random((ROWS, 3)) < [0.6, 0.3, 0.2]).astype(int)
MULTICLASS, IMAGES, _tokens = _multiclass(), _multiclass(4, 4), _multiclass(6)
MULTILABEL = (*_probabilities(_labels), _labels)
BINARY = tuple(array[:, 0] for array in MULTILABEL)
SENTENCES = (_tokens[0].argmax(1), _tokens[1].argmax(1), _tokens[2])


@dataclass(frozen=True, eq=False)
class Kind:
    accumulator: type
    arrays: tuple  # the new model's predictions, the old model's, and the target
    options: dict = field(default_factory=lambda: {"class_names": NAMES})

    @property
    def has_groups(self):
        return self.accumulator is not PerClassSamples

    @property
    def needs_groups(self):
        """Whether it has no interval over samples at all."""
        return self.options.get("use_weights") or self.options.get("task") == "entities"

    def metric(self, **options):
        size = {"num_groups": GROUPS} if self.has_groups else {"num_samples": ROWS}
        return self.accumulator(**size | self.options | options)

    def batch(self, rows=EVERY_ROW, old=False, group=GROUP):
        batch = {"preds": self.arrays[old], "target": self.arrays[2]}
        batch |= {"group": group} if self.has_groups else {"index": EVERY_ROW}
        if self.options.get("use_weights"):
            batch["sample_weight"] = WEIGHT
        return {name: array[rows] for name, array in batch.items()}

    def result(self, rows=EVERY_ROW, old=False, group=GROUP, **options):
        return self.metric(**options)(**self.batch(rows, old, group))

    def comparison(self, **how):
        return self.result(**how).compare(self.result(old=True, **how), draws=200)

    def slices(self, rows=EVERY_ROW, old=False):
        result = self.result(rows, old)
        return result.slice_by(COARSE) if self.has_groups else result.scores(GROUP, slice_by=SITE)

    @functools.cached_property
    def names(self):
        """Each plain name, such as "recall", "macro/f1" and "group_mean/accuracy"."""
        result = scored(self.result())
        plain = [f"{x}{name}" for name in without_aliases(result) for x in ("", *_PREFIXES)]
        means = [f"group_mean/{name}" for name in plain]
        means += [name.replace("/", "/group_mean/") for name in plain if "/" in name]
        return known(result, plain + means)

    @property
    def some_names(self):
        """For slow checks: a ninth of the names with intervals, and another for each kind."""
        return with_interval(self.names)[list(KINDS.values()).index(self) % 9 :: 9]


_PREFIXES = [f"{average}/" for average in AVERAGES]
_THREE, _FEW_BINS = {"class_names": NAMES}, {"bins": 512}
_MULTILABEL, _WEIGHTED = _THREE | {"task": "multilabel"}, _THREE | {"use_weights": True}
SCORES = {
    "multiclass": Kind(PerClassMetrics, MULTICLASS),
    "no matrix": Kind(PerClassMetrics, MULTICLASS, _THREE | {"keep_matrix": False}),
    "top 2": Kind(PerClassMetrics, MULTICLASS, _THREE | {"top_k": 2}),
    "ignored class": Kind(PerClassMetrics, MULTICLASS, _THREE | {"ignore_index": 2}),
    "weights": Kind(PerClassMetrics, MULTICLASS, _WEIGHTED),
    "images": Kind(PerClassMetrics, IMAGES),
    "binary": Kind(PerClassMetrics, BINARY, {"task": "binary"}),
    "multilabel": Kind(PerClassMetrics, MULTILABEL, _MULTILABEL),
    "entities": Kind(
        PerClassMetrics, SENTENCES, {"task": "entities", "class_names": ["O", "B-X", "B-Y"]}
    ),
}
CURVES = {
    "curves": Kind(PerClassCurves, MULTICLASS, _THREE | _FEW_BINS),
    "weighted curves": Kind(PerClassCurves, MULTICLASS, _WEIGHTED | _FEW_BINS),
    "binary curves": Kind(PerClassCurves, BINARY, {"task": "binary"} | _FEW_BINS),
    "multilabel curves": Kind(PerClassCurves, MULTILABEL, _MULTILABEL | _FEW_BINS),
}
SAMPLES = {
    "samples": Kind(PerClassSamples, MULTICLASS),
    "binary samples": Kind(PerClassSamples, BINARY, {"task": "binary"}),
}
GROUPED = SCORES | CURVES
KINDS = GROUPED | SAMPLES


def scored(result):
    """The result itself, or the scores of samples."""
    return result.scores(GROUP) if hasattr(result, "mistakes") else result


def without_aliases(result):
    found = members(type(result)).items()
    return [name for name, member in found if not member.__doc__.startswith("Another name")]


def known(result, candidates):
    names = []
    for name in candidates:
        try:
            result[name]
        except ValueError:
            continue
        names.append(name)
    return names


def pooled(names):
    return [name for name in names if "group_mean/" not in name]


def with_interval(names):
    without = (*COUNTS, "brier", "calibration_error", "threshold", "cutoff")
    return [name for name in names if name.rpartition("/")[2] not in without]


def same_values(first, second, names):
    first, second = scored(first), scored(second)
    assert first.class_names == second.class_names
    for name in names:
        close(first[name], second[name], name=name)
