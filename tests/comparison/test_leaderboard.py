"""Several models at once."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn import metrics as sk

from tests.support.helpers import close
from torch_perclass import PerClassSamples, compare, evaluate, leaderboard

_rng = np.random.default_rng(0)
TARGET, GROUP = _rng.integers(3, size=600), np.arange(600) // 4
SHARES = {"small": 0.5, "resnet": 0.1, "vit": 0.09, "distilled": 0.25}
PREDS = {x: np.where(_rng.random(600) < y, (TARGET + 1) % 3, TARGET) for x, y in SHARES.items()}


def test_the_values_the_order_and_who_beats_whom():
    board = leaderboard(preds=PREDS, target=TARGET)
    values = {x: sk.f1_score(TARGET, y, average="macro") for x, y in PREDS.items()}
    rows, order = board.to_rows(), sorted(values, key=values.get, reverse=True)
    assert [row["model"] for row in rows] == order
    close([row["value"] for row in rows], [values[x] for x in order])
    close([row["change"] for row in rows], [values[x] - values[order[0]] for x in order])
    close(
        [rows[0]["low"], rows[0]["high"]],
        evaluate(preds=PREDS[order[0]], target=TARGET).interval("macro/f1"),
    )
    assert board.contenders == board.beaten_by("distilled") == order[:2]
    assert board.beaten_by("small") == order[:3]
    assert list(board) == order
    assert leaderboard(PREDS, target=TARGET).to_csv() == board.to_csv()
    assert str(board).startswith("No clear winner by macro/f1")
    assert board["vit", "small"] == compare(
        preds=PREDS["vit"], baseline=PREDS["small"], target=TARGET
    )
    assert pickle.loads(stored := pickle.dumps(board)).to_csv() == board.to_csv()
    assert b"torch_perclass._" not in stored
    assert leaderboard(preds=pd.DataFrame(PREDS), target=TARGET).to_csv() == board.to_csv()


def test_all_pairs_share_one_adjustment():
    right = {name: preds == TARGET for name, preds in PREDS.items()}
    plain = {
        frozenset((a, b)): binomtest(
            (right[a] > right[b]).sum(), (right[a] != right[b]).sum()
        ).pvalue
        for a, b in itertools.combinations(right, 2)
    }
    best, *rows = leaderboard(preds=PREDS, target=TARGET, by="accuracy").to_rows()
    for row in rows[1:]:
        alone = plain[frozenset((best["model"], row["model"]))]
        assert alone < row["p_value"] <= 6 * alone


def test_lower_is_better_for_some_scores():
    board = leaderboard(preds=PREDS, target=TARGET, by="fnr/1")
    assert board.to_rows()[-1]["model"] == "small"
    assert len(board.beaten_by("small")) == 3


def test_results_give_the_same_as_arrays():
    expected = leaderboard(preds=PREDS, target=TARGET, group=GROUP).to_csv()
    scores = {x: evaluate(preds=y, target=TARGET, group=GROUP) for x, y in PREDS.items()}
    samples = {x: PerClassSamples(3, num_samples=600)(y, TARGET) for x, y in PREDS.items()}
    assert leaderboard(scores).to_csv() == leaderboard(samples, group=GROUP).to_csv() == expected


def test_a_class_that_one_model_invents_changes_the_score_for_all():
    preds = PREDS | {"inventive": np.where(np.arange(600) == 0, 3, PREDS["vit"])}
    board = leaderboard(preds=preds, target=TARGET)
    assert "inventive" in board.contenders
    assert {row["score"] for row in board.to_rows()} == {"balanced_accuracy"}


def test_curves_and_the_plot():
    target, noise = TARGET == 0, _rng.normal(size=600)
    preds = {step: noise + step * target for step in (0, 1, 2)}
    board = leaderboard(preds=preds, target=target, task="binary", curves=True, from_logits=True)
    close(
        [x["value"] for x in board.to_rows()],
        [sk.roc_auc_score(target, preds[x]) for x in (2, 1, 0)],
    )
    assert (board.contenders, board.beaten_by(1)) == (["2"], ["2"])
    assert [x.get_text() for x in board.plot().axes[0].get_yticklabels()] == ["2 *", "1", "0"]


def test_too_few_groups_cannot_tell():
    board = leaderboard(preds=PREDS, target=TARGET, group=np.arange(600) % 6)
    assert len(board.contenders) == 4
    assert "Cannot tell" in str(board)


def test_what_cannot_be_ranked_is_refused():
    for count in (1, 11):
        with pytest.raises(ValueError, match="expected 2 to 10"):
            leaderboard(preds=dict.fromkeys(range(count), TARGET), target=TARGET)
    with pytest.raises(ValueError, match="preds\\['b'\\]"):
        leaderboard(preds={"a": TARGET, "b": TARGET[1:]}, target=TARGET)
    with pytest.raises(ValueError, match="value for each class"):
        leaderboard(preds=PREDS, target=TARGET, by="recall")
    with pytest.raises(TypeError, match="preds=, with target="):
        leaderboard(PREDS)
    scores = {x: evaluate(preds=TARGET, target=y, group=GROUP) for x, y in PREDS.items()}
    with pytest.raises(ValueError, match="'small' and 'resnet'.*same samples"):
        leaderboard(scores)
