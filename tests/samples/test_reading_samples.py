"""Questions to a `Samples`: filters, scores by group, comparisons, reports, rows and pictures."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from tests.support.helpers import close
from tests.support.sample_problems import sample_problem
from torch_perclass import PerClassSamples, compare, evaluate

NAMES = ["cat", "dog", "fox"]
TARGET = [0, 0, 0, 1, 2, 2]
SCORES = [[0, 1, 0], [0.25, 0, 0.75], [1, 0, 0], [0.625, 0.375, 0], [0, 1, 0], [0, 0, 1]]


def counted(preds=SCORES, target=TARGET, names=NAMES):
    return PerClassSamples(class_names=names, num_samples=len(target))(preds, target)


def indices(mistakes):
    return [mistake.index for mistake in mistakes]


def test_filters():
    samples = counted()
    assert indices(samples.mistakes()) == [0, 4, 1, 3]
    assert indices(samples.mistakes(true="cat")) == [0, 1]
    assert indices(samples.mistakes(predicted=1)) == [0, 4]
    assert indices(samples.mistakes(true=["cat", "dog"], predicted=["cat", "fox"])) == [1, 3]
    assert indices(samples.select("fox").mistakes()) == [4, 1]
    assert indices(samples.mistakes(since=counted([1, 0, 0, 1, 0, 0]))) == [1, 3]
    assert samples.mistakes(0) == []
    with pytest.raises((ValueError, KeyError), match="cow"):
        samples.mistakes(true="cow")


def test_another_result_must_hold_the_same_samples():
    samples, relabelled = counted(), counted(target=[1, *TARGET[1:]])
    with pytest.raises(ValueError, match="1 samples have another true class"):
        samples.mistakes(since=relabelled)
    with pytest.raises(ValueError, match="another true class"):
        samples.compare(relabelled)
    with pytest.raises(ValueError, match="num_samples"):
        samples.mistakes(since=counted([0], [0]))
    with pytest.raises(TypeError, match="expected Samples"):
        samples.compare(samples.scores())
    part = PerClassSamples(class_names=NAMES, num_samples=6)([0], [0], index=[0])
    with pytest.raises(ValueError, match="5 samples were counted for only one"):
        samples.compare(part)


@pytest.mark.parametrize(
    "group", [list("babcab"), [2, 0, 0, 1, 2, 1], pd.Series(list("babcab")), np.arange(6) * 1000]
)
def test_scores_by_group_equal_those_of_evaluate(group):
    expected = evaluate(preds=SCORES, target=TARGET, class_names=NAMES, group=group)
    assert counted().scores(group) == expected


def test_bad_groups():
    with pytest.raises(ValueError, match=r"expected \(6,\)"):
        counted().scores([0, 1])
    with pytest.raises(ValueError, match="missing.*first index 2"):
        counted().scores(["a", "b", None, "a", "b", "a"])
    with pytest.raises(ValueError, match="sort_index"):
        counted().scores(pd.Series(list("babcab")).sort_values())


@pytest.mark.parametrize("groups", [None, 40, 300])
def test_a_comparison_equals_that_of_the_whole_arrays(groups):
    rng = np.random.default_rng(0)
    target = rng.integers(3, size=900)
    old, new = (rng.normal(size=(900, 3)) + skill * np.eye(3)[target] for skill in (1, 2))
    group = groups and np.arange(900) % groups
    found = counted(new, target).compare(counted(old, target), group=group, seed=3)
    expected = compare(
        preds=new, baseline=old, target=target, group=group, class_names=NAMES, seed=3
    )
    assert found.to_rows("f1") == expected.to_rows("f1")
    assert str(found) == str(expected)
    assert sorted(found.improved("f1")) == NAMES


def test_the_report_says_what_is_missing_and_repeated():
    metric = PerClassSamples(class_names=NAMES, num_samples=7)
    samples = metric(SCORES + SCORES[:2], TARGET + TARGET[:2], index=[*range(6), 0, 1])
    text = samples.report(max_rows=2)
    assert text.splitlines()[1].split() == ["cat", "as", "dog", "0", "1.0000"]
    for part in ("2 more", "4 in 6 samples", "Missing: 1 of 7", "Repeated: 2 rows"):
        assert part in text
    assert repr(counted()) == "<Samples: 6 of 6 counted, 4 wrong>"


def test_rows_join_a_table():
    table = pd.DataFrame({"file": list("abcdef")})
    joined = pd.DataFrame(counted().to_rows()).join(table, on="index")
    assert joined[~joined.correct].file.tolist() == list("abde")
    assert joined.margin.tolist() == [1, 0.5, 0, 0.25, 1, 0]


def test_class_names_stay_text():
    names = ["<b>x</b>", r"$\nonsense$", "=1+1"]
    samples = counted(names=names)
    assert "<b>x" not in samples.report(format="html")
    assert [row["true"] for row in samples.to_rows()][2:5] == names
    assert samples.to_rows(escape_formulas=True)[5]["true"] == "'=1+1"
    figure = samples.plot(torch.rand(6, 8, 8))
    figure.savefig(io.BytesIO())  # mathtext would raise here
    assert [text.get_text() for text in figure.axes[0].texts] == [
        "#0",
        "true: <b>x</b>",
        r"predicted: $\nonsense$",
    ]


PIXELS = np.random.default_rng(0).integers(256, size=(6, 5, 7, 3), dtype=np.uint8)
PIXELS[:, 0, 0], PIXELS[:, 0, 1] = 0, 255
PLANES = torch.from_numpy(PIXELS).permute(0, 3, 1, 2) / 255
MEAN, DEVIATION = torch.tensor([[0.49, 0.46, 0.41], [0.23, 0.22, 0.25]])[:, :, None, None]
HOLDERS = {
    "bytes, channels last": PIXELS,
    "floats up to 255": PIXELS.astype(float),
    "tensor": PLANES,
    "normalised": (PLANES - MEAN) / DEVIATION,
    "PIL": [Image.fromarray(each) for each in PIXELS],
    "pairs": torch.utils.data.TensorDataset(PLANES, torch.tensor(TARGET)),
    "dicts": [{"image": each} for each in PIXELS],
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_the_plot_shows_the_mistakes_own_images(holder):
    figure = counted().plot(HOLDERS[holder], 3)
    close([ax.images[0].get_array().data for ax in figure.axes], PIXELS[[0, 4, 1]] / 255, 1e-5)


def test_a_plot_of_grey_images_and_of_no_mistakes():
    figure = counted().plot(PLANES[:, :1], true="dog")
    close(figure.axes[0].images[0].get_array().data, PLANES[3, 0])
    assert counted(TARGET).plot(PLANES).axes == []


def test_a_plot_of_other_data_does_not_pass_in_silence():
    with pytest.raises(ValueError, match="data has 12 items"):
        counted().plot(PLANES.repeat(2, 1, 1, 1))
    with pytest.raises(TypeError, match=r"\.dataset"):
        counted().plot(torch.utils.data.DataLoader(PLANES))
    with pytest.raises(TypeError, match="'a sentence'"):
        counted().plot(["a sentence"] * 6)
    with pytest.raises(ValueError, match="probably other images"):
        counted().plot(list(zip(PLANES, TARGET[::-1], strict=True)))


def test_since_refuses_what_it_cannot_show():
    part = PerClassSamples(class_names=NAMES, num_samples=6)([0], TARGET[:1], index=[0])
    with pytest.raises(ValueError, match="since lacks 5"):
        counted().mistakes(since=part)
    top_2 = PerClassSamples(class_names=NAMES, num_samples=6, top_k=2)(torch.eye(3)[TARGET], TARGET)
    with pytest.raises(ValueError, match="top_k"):
        counted().mistakes(since=top_2)


def test_since_may_hold_more_samples_and_invalid_ones():
    old = PerClassSamples(2, num_samples=3, on_invalid="skip")([0, 9, 0], [0, 0, 0])
    new = PerClassSamples(2, num_samples=3)([1, 1], [0, 0], index=[0, 1])
    assert indices(new.mistakes(since=old)) == [0]


def test_labels_are_checked_in_longer_tuples_and_in_dicts():
    items = list(zip(PLANES, TARGET[::-1], range(6), strict=True))
    for data in (items, [{"image": image, "label": label} for image, label, _ in items]):
        with pytest.raises(ValueError, match="probably other images"):
            counted().plot(data)
    with pytest.raises(TypeError, match="named columns"):
        counted().plot({"image": PLANES})


def test_odd_images_stay_visible_and_keep_their_colour():
    def drawn(images):
        return counted().plot(images).axes[0].images[0].get_array()

    red = torch.rand(6, 3, 20, 20, generator=torch.Generator().manual_seed(0)) / 10
    red[:, 0] += 0.9
    stray = red.clone()
    stray[:, 0, 0, 0] = 50
    for images in (red * 2 - 1, torch.cat([red * 2 - 1, torch.ones(6, 1, 20, 20)], 1), stray):
        assert np.abs(drawn(images).mean((0, 1)) - [0.95, 0.05, 0.05]).max() < 0.02


def test_the_label_need_not_come_right_after_the_image():
    figure = counted().plot(list(zip(PLANES, TARGET[::-1], TARGET, strict=True)))
    assert sum(len(ax.images) for ax in figure.axes) == 4


@pytest.mark.filterwarnings("ignore::torch_perclass.AmbiguousInputWarning")
@pytest.mark.parametrize("seed", range(40))
def test_the_commonest_confusions_are_those_of_the_plain_metric(seed):
    problem = sample_problem(seed)
    samples, scores = problem.samples(), problem.scores()
    last = len(scores.class_names) - 1
    for narrow in (lambda x: x, lambda x: x.select([last, 0]), lambda x: x.exclude(0)):
        for k, only in ((None, {}), (2, {}), (None, {"true": 0}), (3, {"predicted": [last, 0]})):
            assert narrow(samples).most_confused(k, **only) == narrow(scores).most_confused(
                k, **only
            )


def test_the_commonest_confusions_among_the_most_classes():
    preds, target = [32_767, 32_767, 5, 32_766, 3], [32_766, 32_766, 5, 32_767, 3]
    samples = PerClassSamples(32_768, num_samples=5)(preds, target)
    assert samples.most_confused() == [("32766", "32767", 2), ("32767", "32766", 1)]


def test_the_rows_of_predicted_labels_can_be_sorted_by_margin():
    rows = pd.DataFrame(PerClassSamples(2, num_samples=6)([1, 0] * 3, [1] * 6).to_rows())
    assert rows[~rows.correct].sort_values("margin").predicted.tolist() == ["0"] * 3
