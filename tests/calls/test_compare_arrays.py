"""`compare`, which takes two models' whole arrays."""

import pickle

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

from tests.support.helpers import close
from torch_perclass import PerClassSamples, compare, evaluate

RNG = np.random.default_rng(0)
TARGET = RNG.integers(3, size=1200)
NEW, OLD = (RNG.normal(skill * np.eye(3)[TARGET]) for skill in (2, 1))
MODELS = {"preds": NEW, "baseline": OLD, "target": TARGET}


def by_hand(group, **options):
    new, old = (evaluate(preds=x, target=TARGET, group=group, **options) for x in (NEW, OLD))
    return new.compare(old)


def test_groups_are_compared_as_if_counted_by_hand():
    for group in (np.arange(1200) // 30, np.arange(1200) // 3):
        assert str(compare(**MODELS, group=group)) == str(by_hand(group))
        assert compare(**MODELS, group=group).improved("group_mean/macro/f1") == [
            "group_mean/macro/f1"
        ]
    with pytest.raises(ValueError, match="needs your own groups"):
        compare(**MODELS).change("group_mean/recall")


def test_the_pixels_of_a_row_stay_together():
    images = {"preds": NEW.argmax(1), "baseline": OLD.argmax(1), "target": TARGET}
    comparison = compare(**{name: x.reshape(12, 10, 10) for name, x in images.items()})
    assert comparison.to_rows() == by_hand(np.arange(1200) // 100).to_rows()


def test_a_class_that_only_one_model_predicts_is_found():
    target = ["cat", "dog"] * 20
    comparison = compare(preds=target, baseline=["cat", "fox"] * 20, target=target)
    assert (comparison.class_names, comparison.improved()) == (("cat", "dog", "fox"), ["dog"])


def test_curves_compare_areas():
    own = TARGET == 1
    options = {"task": "binary", "from_logits": True, "curves": True}
    comparison = compare(preds=NEW[:, 1], baseline=OLD[:, 1], target=own, **options)
    exact = np.subtract(*(sk.roc_auc_score(own, x[:, 1]) for x in (NEW, OLD)))
    close(comparison.change("auroc"), exact, 1e-3)
    assert str(comparison).startswith("The new model is better by auroc.")


def test_a_baseline_of_other_samples_is_refused():
    labels, options = np.eye(3, dtype=int)[TARGET], {"task": "multilabel", "num_groups": 8}
    fewer = (labels == 1) | (np.arange(1200) > 0)[:, None]  # without the negatives of one row
    group = np.arange(1200) % 8
    new, old = (
        evaluate(preds=labels, target=labels, group=group, mask=mask, **options)
        for mask in (None, fewer)
    )
    with pytest.raises(ValueError, match="support differs"):
        new.compare(old)


def test_curves_of_multiclass_logits_in_more_groups_than_would_fit():
    comparison = compare(
        **MODELS, curves=True, from_logits=True, group=range(1200), num_groups=10**6
    )
    assert sorted(comparison.improved()) == ["0", "1", "2"]
    assert str(comparison).startswith("The new model is better by macro/auroc.")
    assert comparison.plot()._repr_png_()


def test_an_error_says_which_model_is_at_fault():
    with pytest.raises(ValueError, match="With baseline as the preds"):
        compare(preds=TARGET, baseline=TARGET[:-1], target=TARGET)


def test_a_class_that_is_no_longer_predicted_does_not_pass_in_silence():
    target = [0, 1, 2] * 40
    comparison = compare(preds=[0, 1, 1] * 40, baseline=target, target=target)
    assert comparison.regressed("precision") == ["2", "1"]
    assert comparison.improved("precision") == []
    assert comparison.regressed("fn") == ["2"]


def test_a_list_of_names_is_refused_and_not_cut_short():
    with pytest.raises(ValueError, match="one score's name"):
        compare(**MODELS).regressed(["recall/1", "recall/2"])


@pytest.mark.parametrize("size", [2000, 200_000])
def test_the_doubt_about_flawless_models_shrinks_with_independent_samples(size):
    target = np.arange(size) % 2
    worse = np.where(np.arange(size) < 20, 1, target)
    z_squared = 3.8415
    for comparison in (
        compare(preds=target, baseline=target, target=target),
        compare(
            preds=np.c_[target, 1 - target],
            baseline=np.c_[target, 1 - target],
            target=np.c_[target, 1 - target],
            task="multilabel",
        ),
        PerClassSamples(2, num_samples=size)(target, target).compare(
            PerClassSamples(2, num_samples=size)(target, target)
        ),
    ):
        for each in (comparison, pickle.loads(pickle.dumps(comparison))):
            # Newcombe's interval is Wilson's here.
            close(each.interval("recall/0")[1], z_squared / (size / 2 + z_squared), atol=1e-7)
    fall = compare(preds=worse, baseline=target, target=target)
    for name in ("accuracy", "recall/0", "macro/f1", "mcc"):
        assert fall.regressed(name) == [name]
        assert fall.interval(name)[1] < 0


def test_flawless_images_are_not_taken_for_independent_pixels():
    masks = np.ones((20, 50, 50), int)
    masks[:, 0] = 0
    high = compare(preds=masks, baseline=masks, target=masks).interval("recall/1")[1]
    close(high, 3.8415 / (20 + 3.8415), atol=1e-5)


def test_the_advice_for_too_many_curves_leads_to_the_same_areas(monkeypatch):
    expected = compare(**MODELS, curves=True, from_logits=True).change("auroc")
    with monkeypatch.context() as patch:
        for limit in ("HISTOGRAM_BUDGET", "MAX_CURVE_BYTES"):
            patch.setattr(f"torch_perclass._calls.counting.{limit}", 1000)
        with pytest.raises(ValueError, match="task='multilabel'.*softmax and of a one-hot"):
            compare(**MODELS, curves=True, from_logits=True)
    new, old = (softmax(x, 1)[:, :2] for x in (NEW, OLD))
    target = np.eye(3, dtype=int)[TARGET, :2]
    some = compare(preds=new, baseline=old, target=target, task="multilabel", curves=True)
    close(some.change("auroc"), expected[:2], 1e-3)


def test_the_advice_for_too_many_classes_keeps_the_common_ones(monkeypatch):
    arrays = {"preds": [0, 0, 1, 2, 3] * 9, "baseline": [0, 0, 0, 3, 3] * 9}
    arrays["target"] = [0, 0, 1, 2, 2] * 9
    expected = compare(**arrays).change("f1/0")
    monkeypatch.setattr("torch_perclass._comparison.comparison.MAX_CLASSES", 3)
    with pytest.raises(ValueError, match="Map the rare classes to one label"):
        compare(**arrays).interval("f1/0")
    mapped = compare(**{name: np.minimum(values, 1) for name, values in arrays.items()})
    assert mapped.interval("f1/0")[0] < mapped.change("f1/0") == expected
