"""Counting and reporting entities, beside seqeval's `classification_report`, on one thread."""

import argparse

import numpy as np
import torch
from measure import seconds, show_time
from seqeval.metrics import classification_report

from torch_perclass import evaluate

TAGS = ["O", *(f"{letter}-{name}" for name in ("PER", "ORG", "LOC", "MISC") for letter in "BI")]


def sentences(tokens, rng):
    """Padded ids like those of CoNLL-2003: 14 tokens a sentence, a sixth of them in entities."""
    lengths = rng.integers(3, 26, tokens // 14)
    shape = (len(lengths), lengths.max())
    target = np.where(rng.random(shape) < 0.12, 1 + 2 * rng.integers(4, size=shape), 0)
    goes_on = (target[:, :-1] > 0) & (rng.random(shape)[:, 1:] < 0.45)
    target[:, 1:][goes_on] = target[:, :-1][goes_on] + 1
    preds = np.where(rng.random(shape) < 0.02, rng.integers(len(TAGS), size=shape), target)
    return preds, np.where(np.arange(shape[1]) < lengths[:, None], target, -100), lengths


def measure(tokens, rounds):
    *ids, lengths = sentences(tokens, np.random.default_rng(0))
    preds, target = (
        [[TAGS[i] for i in row[:length]] for row, length in zip(side, lengths, strict=True)]
        for side in ids
    )
    tensors = dict(zip(("preds", "target"), map(torch.tensor, ids), strict=True))
    tensors |= {"class_names": TAGS, "ignore_index": -100}
    ours = evaluate(**tensors, task="entities").micro.f1
    theirs = classification_report(target, preds, output_dict=True)["micro avg"]["f1-score"]
    assert abs(ours - theirs) < 1e-12
    calls = [
        lambda: classification_report(target, preds),
        lambda: evaluate(**tensors, task="entities").report(),
        lambda: evaluate(preds=preds, target=target, task="entities").report(),
    ]
    peer, *own = seconds(calls, torch.device("cpu"), rounds)
    return [f"{tokens:,}", show_time(peer), *(f"{show_time(t)} ({peer / t:.1f}x)" for t in own)]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, nargs="+", default=[50_000, 500_000])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args(arguments)
    torch.set_num_threads(1)
    print("| Tokens | seqeval | Ours, from tensors | Ours, from lists of tags |")
    print("| --- | --- | --- | --- |")
    for tokens in arguments.tokens:
        print(f"| {' | '.join(measure(tokens, arguments.rounds))} |")


if __name__ == "__main__":
    main()
