"""Two models' predictions with a known change between them."""

import numpy as np

from torch_perclass import compare


def arrays_with(*changes):
    """A class for each (gained, lost, samples). A mistake goes to the next class."""
    target, new, old = [], [], []
    for index, (gained, lost, samples) in enumerate(changes):
        wrong, counts = (index + 1) % max(2, len(changes)), [gained, lost, samples - gained - lost]
        target.append(np.full(samples, index))
        new.append(np.repeat([index, wrong, index], counts))
        old.append(np.repeat([wrong, index, index], counts))
    arrays = {"preds": new, "baseline": old, "target": target}
    return {name: np.concatenate(parts) for name, parts in arrays.items()}


def comparison_with(*changes, **options):
    return compare(**arrays_with(*changes), num_classes=max(2, len(changes)), **options)


def noisy(rng, target, classes, share):
    return np.where(
        rng.random(target.shape) < share, rng.integers(classes, size=target.shape), target
    )


def of_every_kind(rows=600):
    """Arguments of `compare`, in which every array has the rows on its first axis."""
    rng = np.random.default_rng(0)

    def labels(shape, classes=4):
        target = rng.integers(classes, size=shape)
        old = noisy(rng, target, classes, 0.3)
        return {"preds": noisy(rng, old, classes, 0.1), "baseline": old, "target": target}

    def scores():
        target = rng.integers(3, size=rows)
        new, old = (rng.normal(skill * np.eye(3)[target]) for skill in (1.7, 2))
        return {"preds": new, "baseline": old, "target": target}

    tags = ["O", "B-A", "I-A", "B-B", "I-B"]
    return {
        "samples": labels(rows),
        "weights": labels(rows) | {"sample_weight": rng.integers(1, 9, rows) / 4},
        "mask": labels(rows) | {"mask": rng.random(rows) < 0.8},
        "ignored": labels(rows) | {"ignore_index": 0},
        "top_k": scores() | {"top_k": 2},
        "binary": labels(rows, 2) | {"task": "binary"},
        "multilabel": labels((rows, 3), 2) | {"task": "multilabel"},
        "unknown labels": labels((rows, 3), 2)
        | {"task": "multilabel", "mask": rng.random((rows, 3)) < 0.8},
        "images": labels((rows, 3, 3)),
        "sentences": labels((rows, 6), 5) | {"task": "entities", "class_names": tags},
        "groups": labels(rows) | {"group": rng.integers(rows // 2, size=rows)},
        "curves": scores() | {"curves": True, "from_logits": True, "bins": 512},
        "curves in groups": scores()
        | {"curves": True, "from_logits": True, "bins": 512, "group": np.arange(rows) // 2},
    }
