"""Seeded sentences of tags, well formed or not, with -100 in any place."""

from dataclasses import dataclass

import numpy as np
import torch

from torch_perclass import PerClassMetrics, reference

LETTERS = {None: "BIES", "IOB2": "BI", "IOE2": "IE", "IOBES": "BIES", "BILOU": "BILU"}
LETTERS["BMES"] = "BMES"
TYPES = ["LOC", "MISC-2", "PER"]


@dataclass
class Sentences:
    scheme: str | None
    tags: list
    preds: torch.Tensor
    target: torch.Tensor

    def metric(self, **options):
        usual = {"class_names": self.tags, "scheme": self.scheme, "ignore_index": -100}
        options = usual | {"class_dim": -1} | options
        return PerClassMetrics(task="entities", **options)

    def logits(self):
        return torch.nn.functional.one_hot(self.preds, len(self.tags)).float()

    def as_text(self, rows=slice(None)):
        """Predictions and target as seqeval takes them."""
        target = self.target[rows]
        return [
            [
                [self.tags[i] for i in row[true != -100]]
                for row, true in zip(ids, target, strict=True)
            ]
            for ids in (self.preds[rows], target)
        ]

    def matrix(self, rows=slice(None)):
        return reference.entity_matrix(*self.as_text(rows), TYPES, scheme=self.scheme)


def sentences(seed, rows=12):
    rng, scheme = np.random.default_rng(seed), list(LETTERS)[seed % len(LETTERS)]
    tags = ["O", *(f"{letter}-{name}" for name in TYPES for letter in LETTERS[scheme])]
    tags = rng.permutation(tags).tolist()
    shape = (rows, rng.integers(1, 15))
    # Each row favours a type, so that long entities occur.
    ids = np.array([[i for i, tag in enumerate(tags) if tag[2:] in (t, "")] for t in TYPES])
    favoured = ids[rng.integers(3, size=(rows, 1)), rng.integers(ids.shape[1], size=shape)]
    target = np.where(rng.random(shape) < 0.85, favoured, rng.integers(len(tags), size=shape))
    preds = np.where(rng.random(shape) < 0.75, target, rng.integers(len(tags), size=shape))
    target[rng.random(shape) < rng.choice([0, 0.2, 0.6])] = -100
    return Sentences(scheme, tags, torch.tensor(preds), torch.tensor(target))
