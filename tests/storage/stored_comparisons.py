"""The comparisons in tests/stored/comparisons-0.3.pickle.xz, and the inputs behind them."""

from typing import NamedTuple

import numpy as np

from torch_perclass import PerClassCurves, PerClassMetrics, PerClassSamples, compare

NAMES = ["cat", "猫", "a|b"]
ROWS = 900  # more than the 256 blocks into which release 0.3 dealt rows and groups
INDEX = np.arange(ROWS)


def noise(seed, *shape):
    """Values from -1 to 1 in steps of 1/64. Integer arithmetic makes them alike everywhere."""
    numbers = np.arange(np.prod(shape), dtype=np.int64) + 1000 * seed
    return ((numbers**2 % 10007 * 7919 + numbers) % 129 / 64 - 1).reshape(shape)


def multiclass(*shape):
    """The new model is much worse in the first class."""
    target = np.round(noise(1, *shape) * 64).astype(np.int64) % 3
    hot = np.eye(3)[target]
    old = noise(2, *shape, 3) + hot
    new = old + noise(3, *shape, 3) / 4 - hot * [0.75, 0, 0]
    preds, baseline = (np.moveaxis(logits, -1, 1) for logits in (new, old))
    return {"preds": preds, "baseline": baseline, "target": target, "class_names": NAMES}


PLAIN, IMAGES, TOKENS = multiclass(ROWS), multiclass(300, 2, 2), multiclass(300, 6)
HOT = np.eye(3, dtype=np.int64)[PLAIN["target"]]
MULTILABEL = PLAIN | {"target": HOT, "task": "multilabel", "from_logits": True}
BINARY = {name: MULTILABEL[name][:, 0] for name in ("preds", "baseline", "target")}
BINARY |= {"task": "binary", "from_logits": True}
ENTITIES = {name: TOKENS[name].argmax(1) for name in ("preds", "baseline")}
ENTITIES |= {"target": TOKENS["target"], "task": "entities", "class_names": ["O", "B-X", "B-Y"]}
LOGITS = PLAIN | {"from_logits": True, "bins": 256}
WEIGHTS = {"sample_weight": 1.25 + noise(4, ROWS)}
FEW, MANY = {"group": INDEX // 30}, {"group": INDEX // 3}
NAMED = {"group": [f"site {index % 12}" for index in INDEX]}


class Case(NamedTuple):
    """`way` is the function or the result whose `compare` was called."""

    way: str
    arguments: dict
    curves: bool = False
    select: object = None
    exclude: object = None

    def _both(self, accumulator, options, batch):
        for model in ("preds", "baseline"):
            metric = accumulator(**options)
            result = metric(self.arguments[model], self.arguments["target"], **batch)
            if self.select is not None:
                result = result.select(self.select)
            yield result if self.exclude is None else result.exclude(self.exclude)

    def _split(self):
        arrays = ("preds", "baseline", "target", "group", "mask", "sample_weight")
        options = {name: value for name, value in self.arguments.items() if name not in arrays}
        batch = {name: self.arguments[name] for name in arrays[4:] if name in self.arguments}
        return options, batch

    def results(self, group=None):
        """The new and the old model's results."""
        options, batch = self._split()
        options["use_weights"] = "sample_weight" in batch
        if group is not None:
            options["num_groups"], batch["group"] = int(group.max()) + 1, group
        return self._both(PerClassCurves if self.curves else PerClassMetrics, options, batch)

    def comparison(self):
        group = self.arguments.get("group")
        if self.way == "arrays":
            return compare(**self.arguments, curves=self.curves)
        if self.way == "results":
            new, old = self.results(group)
            return new.compare(old)
        options, batch = self._split()
        new, old = self._both(PerClassSamples, options | {"num_samples": ROWS}, batch)
        return new.compare(old, group=group)


CASES = {
    "rows": Case("arrays", PLAIN),
    "masked rows": Case("arrays", PLAIN | {"mask": INDEX % 7 > 0}),
    "weighted rows": Case("arrays", PLAIN | WEIGHTS),
    "rows with top_k": Case("arrays", PLAIN | {"top_k": 2}),
    "rows with an ignored class": Case("arrays", PLAIN | {"ignore_index": 2, "zero_division": 1}),
    "rows without a matrix": Case("arrays", PLAIN | {"keep_matrix": False}),
    "binary rows": Case("arrays", BINARY),
    "multilabel rows": Case("arrays", MULTILABEL | {"threshold": [0.5, 0.6, 0.7]}),
    "images": Case("arrays", IMAGES),
    "sentences": Case("arrays", ENTITIES),
    "strict sentences": Case("arrays", ENTITIES | {"scheme": "IOB2"}),
    "few groups": Case("arrays", PLAIN | FEW),
    "named groups": Case("arrays", PLAIN | NAMED),
    "many groups": Case("arrays", PLAIN | MANY),
    "curves of rows": Case("arrays", LOGITS, curves=True),
    "curves of binary rows": Case("arrays", BINARY | {"bins": 256}, curves=True),
    "curves of weighted rows": Case("arrays", LOGITS | WEIGHTS, curves=True),
    "curves of multilabel rows": Case("arrays", MULTILABEL | {"bins": 256}, curves=True),
    "curves of images": Case("arrays", IMAGES | {"from_logits": True, "bins": 256}, curves=True),
    "curves of few groups": Case("arrays", LOGITS | FEW, curves=True),
    "curves of many groups": Case("arrays", LOGITS | MANY, curves=True),
    "samples": Case("samples", PLAIN),
    "masked samples": Case("samples", PLAIN | {"mask": INDEX % 4 == 0}),
    "binary samples": Case("samples", BINARY),
    "selected samples": Case("samples", PLAIN, select=[2, 0]),
    "samples without a class": Case("samples", PLAIN, exclude=1),
    "samples in named groups": Case("samples", PLAIN | NAMED),
    "samples in many groups": Case("samples", PLAIN | MANY),
    "scores": Case("results", PLAIN | FEW),
    "scores of many groups": Case("results", PLAIN | MANY),
    "weighted scores": Case("results", PLAIN | FEW | WEIGHTS),
    "selected scores": Case("results", PLAIN | FEW, select=[2, 0]),
    "scores without a class": Case("results", PLAIN | FEW, exclude=1),
    "multilabel scores": Case("results", MULTILABEL | FEW),
    "entities": Case("results", ENTITIES | {"group": np.arange(300) // 10}),
    "curves": Case("results", LOGITS | FEW, curves=True),
    "selected curves": Case("results", LOGITS | FEW, curves=True, select=[2, 0]),
    "curves without a class": Case("results", LOGITS | FEW, curves=True, exclude=1),
}
