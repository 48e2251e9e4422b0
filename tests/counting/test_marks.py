"""The counts remember rows of several samples, and that they lie within one group."""

import json
import pickle

import pytest
import torch

from torch_perclass import InvalidInputError, PerClassCurves, PerClassMetrics, Scores, evaluate
from torch_perclass._kinds import curves

MASKS = torch.arange(40).view(2, 4, 5) % 3
HOT = torch.eye(3)[MASKS].movedim(-1, 1)
ROWS = HOT[:, :, 0, 0]
MULTILABEL = {"task": "multilabel"}


def mark(result, name="pooled_rows"):
    document = json.loads(result.to_json())
    tallies = [group.get("tallies", {}) for group in document["groups"]]
    return sum(each.get(name, 0) for each in [*tallies, document["without_group"]])


@pytest.mark.parametrize(
    ("preds", "target", "options", "rows"),
    [
        (MASKS, MASKS, {}, 2),
        (HOT, MASKS, {"use_weights": True}, 2),
        (HOT, HOT, {"keep_matrix": False}, 2),
        (HOT, HOT, MULTILABEL, 2),
        (MASKS, MASKS, {"num_classes": 2000}, 2),
        ([[1, 0], [2]], [[1, 0], [2]], {"task": "entities", "class_names": ["O", "B-a", "B-b"]}, 2),
        (ROWS, ROWS, {}, 0),
        (ROWS.T, ROWS.T, {"class_dim": 0}, 0),
        (ROWS, ROWS, MULTILABEL, 0),
        (ROWS[..., None], ROWS[..., None], MULTILABEL, 0),
        (MASKS.view(-1, 1), MASKS.view(-1, 1), {}, 0),
        (MASKS[:0], MASKS[:0], {}, 0),
        (MASKS[..., :0], MASKS[..., :0], {}, 0),
    ],
)
def test_shapes_decide_which_rows_are_pooled(device64, preds, target, options, rows):
    classes = {} if "class_names" in options else {"num_classes": 3}
    metric = PerClassMetrics(**classes | options, device=device64)
    metric.update(preds, target)
    assert mark(metric(preds, target)) == rows
    assert (mark(metric.compute()), metric.compute().num_invalid) == (2 * rows, 0)


def test_curves_are_marked_however_a_batch_is_cut(monkeypatch):
    monkeypatch.setattr(curves, "CPU_SCORE_CHUNK", 3)
    assert mark(PerClassCurves(3)(HOT, MASKS)) == 2


def test_groups_and_refused_batches_leave_no_mark():
    assert mark(evaluate(preds=MASKS, target=MASKS, group=[0, 1])) == 0
    metric = PerClassMetrics(2)
    with pytest.raises(InvalidInputError):
        metric.update(MASKS, MASKS)
    assert mark(metric.compute()) == 0


def test_compiled_code_marks_batches_of_any_size():
    metric = PerClassMetrics(3)
    torch.compiler.reset()
    update = torch.compile(metric.update, fullgraph=True, dynamic=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for shape in ((4, 5), (6, 7)):
            update(torch.zeros(shape).long(), torch.zeros(shape).long())
    assert mark(metric.compute()) == 10


@pytest.mark.parametrize("name", ["pooled_rows", "single_groups"])
def test_a_mark_lasts_and_equality_ignores_it(name):
    plain = PerClassMetrics(3)(MASKS.flatten(), MASKS.flatten())
    group = [0, 0] if name == "single_groups" else None
    marked = evaluate(preds=MASKS, target=MASKS, group=group)
    marked = marked.groups[0] if group else marked
    assert marked == plain
    metric, resumed = PerClassMetrics(3).merge_state(marked).persistent(), PerClassMetrics(3)
    resumed.load_state_dict(metric.state_dict())
    for result in (
        plain + marked,
        marked.merge_classes({"both": [0, 1]}),
        Scores.from_json(marked.to_json(compact=True)),
        pickle.loads(pickle.dumps(marked)),
        pickle.loads(pickle.dumps(metric)).compute(),
        resumed.compute(),
    ):
        assert mark(result, name) == mark(marked, name) > mark(plain, name) == 0
