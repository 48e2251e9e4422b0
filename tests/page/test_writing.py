"""What `write_page` reads, writes and refuses. These need no browser."""

import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

from torch_perclass import (
    Gate,
    PerClassCurves,
    PerClassMetrics,
    PerClassSamples,
    Scores,
    compare,
    entity_mistakes,
    evaluate,
    write_page,
)

PREDS, TARGET = [1, 0, 2, 2, 2, 1], [0, 0, 1, 1, 1, 1]
SAMPLES = PerClassSamples(3, num_samples=6)(PREDS, TARGET)
MASKS = dict(zip(("preds", "target"), torch.arange(96).view(2, 4, 3, 4) % 5 % 2, strict=True))
TAGS = {"preds": [["O"], ["B-X"]], "target": [["O"], ["O"]]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "page.html"


class Watched:
    def __init__(self, item):
        self.item, self.read = item, []

    def __getitem__(self, index):
        self.read.append(index)
        return self.item(index)


@pytest.mark.parametrize(("most", "read"), [(0, []), (3, [2, 3, 4]), (100, [2, 3, 4, 0])])
def test_only_mistakes_are_read_and_the_commonest_confusion_first(path, most, read):
    data = Watched("text of {}".format)
    page = write_page(path, SAMPLES, data=data, max_samples=most).read_text(encoding="utf-8")
    assert data.read == list(map(int, re.findall(r"text of (\d)", page))) == read
    assert (f"content of {most} of the 4 mistakes" in page) == (most < 4)


def test_one_large_confusion_leaves_room_for_the_others(path):
    samples = PerClassSamples(2, num_samples=105)([1] * 100 + [0] * 5, [0] * 100 + [1] * 5)
    write_page(path, samples, data=(data := Watched(str)), max_samples=50)
    assert {*range(24), *range(100, 105)} <= set(data.read)


@pytest.mark.parametrize("item", ["<é" * 1000, np.random.default_rng(0).random((32, 32, 3))])
def test_it_stays_under_ten_megabytes_and_says_what_it_left_out(path, item):
    samples = PerClassSamples(2, num_samples=2500)([1] * 2500, [0] * 2500)
    write_page(path, samples, data=[item] * 2500)
    assert 9e6 < path.stat().st_size < 1e7
    assert re.search(r"content of [\d,]+ of the 2,500 mistakes", path.read_text(encoding="utf-8"))


def test_a_page_is_replaced_only_by_a_whole_one(tmp_path, monkeypatch):
    path = tmp_path / "new folder" / "page.html"
    assert write_page(str(path), SAMPLES) == path
    before, write = path.read_bytes(), Path.write_bytes

    def fill_the_disk(file, content):
        write(file, content[:100])
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        write_page(path, SAMPLES, title="Another")
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]


def test_slices_bring_their_intervals_over_groups(path):
    slices = SAMPLES.scores(list("aabbcc"), slice_by=list("xxxxyy"))
    page = write_page(path, SAMPLES, slices).read_text(encoding="utf-8")
    assert "<span>{:.3f} to {:.3f}</span>".format(*slices.overall.interval("accuracy")) in page


def test_a_slice_reads_its_rows_from_the_whole_data_set(path):
    night = evaluate(**MASKS, slice_by=["day", "night", "day", "night"])["night"]
    page = write_page(path, night, data=[f"text of {row}" for row in range(4)])
    assert sorted(re.findall(r"text of (\d)", page.read_text(encoding="utf-8"))) == ["1", "3"]


def test_only_images_need_the_extra(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    write_page(path, SAMPLES, data=list("abcdef"))
    with pytest.raises(ImportError, match=r"\[plot\]"):
        write_page(path, SAMPLES, data=torch.rand(6, 4, 4))


def results_of(task, skill, count=120):
    """One model's results, counted in all the ways that may share a page."""
    random = torch.Generator().manual_seed(0)
    target, sites, weights = (
        torch.arange(count) % 3,
        ["a", "b"] * (count // 2),
        torch.arange(count) % 7 / 3,
    )
    preds, old = (
        torch.randn(2, count, 3, generator=random) + skill * torch.eye(3)[target]
    ).softmax(2)
    if task == "binary":
        preds, old, target = preds[:, 1], old[:, 1], target == 1
    elif task == "multilabel":
        target = torch.eye(3)[target].long()
    size = {"task": task} | ({} if task == "binary" else {"num_classes": 3})
    given = {"preds": preds, "target": target, "task": task}
    scores, curves = evaluate(**given), evaluate(**given, curves=True)
    weighted = evaluate(**given, sample_weight=weights + 0.1)
    found = {
        "scores": scores,
        "gate": scores.gate("recall", at_least=0.5),
        "gate of a selection": scores.select(1).gate("recall", at_least=0.5),
        "slices": (slices := evaluate(**given, slice_by=sites, group=range(count))),
        "gate of slices": slices.gate("recall", at_least=0.5),
        "comparison": (comparison := compare(**given, baseline=old, draws=100)),
        "gate of a comparison": comparison.gate(tolerance=0.1),
        "curves": curves,
        "gate of curves": PerClassCurves(**size)(preds, target).gate(at_least=0.6),
        "slices of curves": evaluate(**given, curves=True, slice_by=sites),
        "comparison of curves": compare(**given, baseline=old, curves=True),
    }
    if task != "multilabel":
        found["samples"] = PerClassSamples(**size, num_samples=count)(preds, target)
    return found | {"weighted gate": weighted.gate("recall", at_least=0.5)}


@pytest.mark.parametrize("task", ["multiclass", "binary", "multilabel"])
def test_results_share_a_page_only_with_those_of_their_model_and_samples(path, task):
    own, other, fewer = results_of(task, 1), results_of(task, 3), results_of(task, 1, 60)
    write_page(path, *own.values(), fewer["curves"].at(recall=0.8))
    for name in own.keys() - {"scores", "curves"}:
        beside = own["curves" if "curves" in name else "scores"]
        if (task, name) != ("multilabel", "weighted gate"):
            with pytest.raises(ValueError, match="expected results of one model"):
                write_page(path, beside, other[name])
    with pytest.raises(ValueError, match="The Scores and the Curves differ in their samples"):
        write_page(path, own["scores"], fewer["curves"])


def test_weighted_scores_must_be_those_of_the_samples(path):
    weights = [0.5, 0, 2, 1, 1, 3]
    write_page(path, SAMPLES, evaluate(preds=PREDS, target=TARGET, sample_weight=weights))
    metric = PerClassMetrics(3, use_weights=True)
    write_page(path, SAMPLES, metric(PREDS, TARGET, sample_weight=weights))
    other = evaluate(preds=TARGET, target=TARGET, num_classes=3, sample_weight=weights)
    with pytest.raises(ValueError, match="The Samples and the Scores differ in their fp"):
        write_page(path, SAMPLES, other)


def test_a_stored_gate_is_still_checked_and_an_old_one_opens(path):
    gate = PerClassMetrics(3)(TARGET, TARGET).gate(at_least=0.5)
    with pytest.raises(ValueError, match="The Samples and the Gate differ"):
        write_page(path, SAMPLES, pickle.loads(pickle.dumps(gate)))
    state, old = gate.__getstate__(), Gate.__new__(Gate)
    old.__setstate__({x: state[x] for x in state.keys() - {"class_names", "traces"}})
    write_page(path, old, SAMPLES)


def test_a_selection_of_either_the_samples_or_their_scores_covers_both(path):
    expected = write_page(path, SAMPLES.exclude(0)).read_bytes()
    assert write_page(path, SAMPLES, SAMPLES.scores().exclude(0)).read_bytes() == expected
    assert write_page(path, SAMPLES.exclude(0), SAMPLES.scores()).read_bytes() == expected


def written(path, *results, **options):
    return write_page(path, *results, **options).read_text(encoding="utf-8")


def test_a_dict_with_an_image_shows_no_text(path):
    item = {"image": torch.rand(3, 3, 4), "text": "SECRET", "label": "SECRET"}
    for result, count in ((SAMPLES, 6), (evaluate(**MASKS), 4)):
        page = written(path, result, data=[item] * count)
        assert "data:image/png" in page
        assert "SECRET" not in page


@pytest.mark.parametrize(
    ("item", "shown"),
    [
        ({"tokens": ["Ada", "left"], "ner_tags": [1, 0]}, "Ada left"),
        (("Ada left", torch.ones(1, 16, dtype=torch.long)), "Ada left"),
        *((missing, "(missing)") for missing in (None, float("nan"), pd.NA, {"text": None})),
    ],
)
def test_texts_come_in_many_forms(path, item, shown):
    assert f'[2,[{{"text":"{shown}"}}]]' in written(path, SAMPLES, data=[item] * 6)


def test_masks_in_a_dict_and_groups_that_are_indices(path):
    data = [{"image": torch.rand(3, 3, 4), "mask": mask} for mask in MASKS["target"]]
    assert '"classes":' in written(path, evaluate(**MASKS, group=range(4)), data=data)


def test_the_other_mask_is_named_by_elimination(path):
    target, preds = (
        torch.tensor([[[0, 1], [1, 255], [0, 0]]]),
        torch.tensor([[[0, 0], [1, 1], [0, 0]]]),
    )
    scores = evaluate(preds=preds, target=target, ignore_index=255)
    page = written(path, scores, data=TensorDataset(preds, target))
    assert re.findall(r'"title":"(.*?)"', page) == ["Predicted mask", "True mask"]


REFUSALS = {
    "data is str": ([SAMPLES], {"data": "abcdef"}),
    "data lacks 2": ([SAMPLES], {"data": {0: "a"}}),
    "expected a text, .* keys image": ([SAMPLES], {"data": [{"review": "a"}] * 6}),
    "expected a text, .* starts with": ([SAMPLES], {"data": [(x, "a") for x in TARGET]}),
    "column of images or texts": ([SAMPLES], {"data": pd.DataFrame({"text": list("abcdef")})}),
    "a list; expected a dict with": ([evaluate(**MASKS, group=[1, 2, 3, 4])], {"data": [*"abcd"]}),
    "and the entity mistakes differ": (
        [evaluate(**TAGS, task="entities"), entity_mistakes(preds=[["O"]], target=[["B-X"]])],
        {},
    ),
    "Got only a path": ([], {}),
    "Got a dict; expected results": ([{"accuracy": 1}], {}),
    "Got a list; .* each on its own": ([[SAMPLES]], {}),
    "Pass its compute": ([PerClassMetrics(2)], {}),
    "Got 2 of Samples": ([SAMPLES, SAMPLES], {}),
    "One result has the classes": ([SAMPLES, PerClassCurves(4).compute()], {}),
    "and another .*'X'": ([SAMPLES.scores(), entity_mistakes(**TAGS)], {}),
    "Got Samples and entity mistakes": ([SAMPLES, entity_mistakes(**TAGS)], {}),
    "and another \\('0', '1'\\)": ([SAMPLES, evaluate(**MASKS).gate(at_least=0.5)], {}),
    "exclude on only one": ([SAMPLES.exclude(1), SAMPLES.scores().exclude(0)], {}),
    "since without Samples": ([SAMPLES.scores()], {"since": SAMPLES}),
    "since is Scores": ([SAMPLES], {"since": SAMPLES.scores()}),
    "max_samples is -1": ([SAMPLES], {"max_samples": -1}),
    "data has 5 items, but": ([SAMPLES], {"data": list("abcde")}),
    "data has 5 items; expected 4": ([evaluate(**MASKS)], {"data": list("abcde")}),
    "expected at least 2": ([entity_mistakes(**TAGS)], {"data": ["a"]}),
    "Pass its .dataset": ([SAMPLES], {"data": DataLoader(range(6))}),
    "probably other images": (
        [SAMPLES],
        {"data": TensorDataset(torch.rand(6, 4, 4), torch.tensor(PREDS))},
    ),
    r"data\[2\] has the shape": ([SAMPLES], {"data": torch.rand(6, 7)}),
    "no result tells which samples": ([SAMPLES.scores()], {"data": list("abcdef")}),
    "data is a list; expected a dict": ([evaluate(**MASKS, group=list("aabb"))], {"data": [0, 1]}),
    "data lacks 'b'": ([evaluate(**MASKS, group=list("aabb"))], {"data": {"a": "text"}}),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(path, message):
    results, options = REFUSALS[message]
    with pytest.raises((TypeError, ValueError), match=message):
        write_page(path, *results, **options)
    assert not path.exists()


def test_the_path_comes_first():
    with pytest.raises(TypeError, match="the file's name first"):
        write_page(SAMPLES)
    with pytest.raises(ValueError, match="path is the folder"):
        write_page(".", SAMPLES)


def test_a_weighted_matrix_whose_samples_are_unknown(tmp_path):
    page = write_page(tmp_path / "page.html", Scores.from_matrix([[1.5, 1], [0, 2]]))
    assert "0.778" in page.read_text(encoding="utf-8")
