"""No result depends on the order of the independent units, or on how they are kept."""

import pickle
import re

import numpy as np
import pytest
import torch

from tests.comparison.changes import of_every_kind
from tests.support.helpers import close
from torch_perclass import AmbiguousInputWarning, compare, evaluate
from torch_perclass._slices import cutting

KINDS = of_every_kind()
OF_SCORES = [kind for kind in KINDS if "curves" not in kind]


def numbers(comparison, kind):
    names = ["auroc", "average_precision"] if "curves" in kind else ["recall", "precision", "f1"]
    if kind != "binary":
        names.append(f"macro/{names[-1]}")
    found = [(comparison.p_value(name), *comparison.interval(name)) for name in names]
    return torch.cat([values.reshape(-1) for each in found for values in each])


@pytest.mark.parametrize("few_groups", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_the_order_of_the_rows_and_the_numbers_of_the_groups_change_nothing(
    kind, few_groups, monkeypatch
):
    if few_groups:  # so that these units are dealt into sets, as very many would be
        monkeypatch.setattr(cutting, "_MOST_GROUPS", 10)
    rng, arguments = np.random.default_rng(1), KINDS[kind] | {"draws": 200}
    order = rng.permutation(600)
    shuffled = {k: x[order] if isinstance(x, np.ndarray) else x for k, x in arguments.items()}
    if "group" in shuffled:
        shuffled["group"] = rng.permutation(300)[shuffled["group"]]
    first, second = compare(**arguments), compare(**shuffled)
    close(numbers(first, kind), numbers(second, kind), 1e-9)
    assert first.gate(tolerance=0.05).report() == second.gate(tolerance=0.05).report()


@pytest.mark.parametrize("kind", OF_SCORES)
def test_units_that_are_kept_sparsely_give_what_groups_give(kind, monkeypatch):
    """With fewer units than sets, dealing them loses nothing."""
    arguments = of_every_kind(rows=9)[kind]
    arguments = arguments | {"group": arguments.get("group", np.arange(9))}
    models = arguments.pop("preds"), arguments.pop("baseline")
    new, old = (evaluate(preds=preds, **arguments) for preds in models)
    monkeypatch.setattr(cutting, "_MOST_GROUPS", 0)
    sparse = compare(preds=models[0], baseline=models[1], **arguments)
    close(numbers(sparse, kind), numbers(new.compare(old), kind), 1e-9)


def test_ragged_sentences_are_compared_as_padded_ones(monkeypatch):
    arguments, lengths = KINDS["sentences"], np.arange(600) % 6 + 1
    ragged = {
        name: [row[:length].tolist() for row, length in zip(arguments[name], lengths, strict=True)]
        for name in ("preds", "baseline", "target")
    }
    for most in (2**14, 0):
        monkeypatch.setattr(cutting, "_MOST_GROUPS", most)
        padded = compare(**arguments, mask=np.arange(6) < lengths[:, None])
        assert compare(**arguments | ragged).to_rows("f1") == padded.to_rows("f1")


@pytest.mark.parametrize("kind", KINDS)
def test_a_comparison_can_be_pickled(kind):
    comparison = compare(**KINDS[kind], draws=200)
    stored = pickle.dumps(comparison)
    assert str(pickle.loads(stored)) == str(comparison)
    assert b"torch_perclass._" not in stored


@pytest.mark.parametrize("rows", [4, 12, 600])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if "groups" not in kind])
def test_without_groups_nothing_speaks_of_groups_or_blocks(kind, rows, recwarn):
    comparison = compare(**of_every_kind(rows)[kind], draws=200)
    comparison.regressed()
    texts = [str(comparison), repr(comparison), str(comparison.gate(tolerance=0.02))]
    texts += [str(warning.message) for warning in recwarn]
    assert not re.findall(r"(?i).*(?:group|block|\bsets?\b).*", "\n".join(texts))


def test_a_class_that_lies_in_one_group_cannot_be_told():
    """Groups that go by the row's number do that to labels that cycle."""
    target = np.arange(6400) % 64
    new = np.where((target == 7) & (np.arange(6400) < 40 * 64), 8, target)
    comparison = compare(preds=new, baseline=target, target=target, group=np.arange(6400) % 64)
    with pytest.warns(AmbiguousInputWarning, match="recall of '7' may have got worse"):
        assert comparison.regressed() == []
    assert "Too few groups differ to tell" in str(comparison)


def test_samples_that_only_one_model_skips_are_refused():
    target = np.arange(40) % 2
    new, options = np.r_[9, target[1:]], {"num_classes": 2, "on_invalid": "skip"}
    with pytest.raises(ValueError, match="invalid for only one of the two models"):
        compare(preds=new, baseline=target, target=target, **options)
    masked = compare(preds=new, baseline=target, target=target, mask=new < 2, **options)
    assert masked.change("accuracy") == 0
