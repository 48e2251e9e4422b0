"""Following each message of a result leads to the right number."""

import pandas as pd
import pytest
import torch

from tests.advice.following import advice, follow
from torch_perclass import (
    Curves,
    PerClassCurves,
    PerClassMetrics,
    PerClassSamples,
    Scores,
    evaluate,
)

M, K, S = PerClassMetrics, PerClassCurves, PerClassSamples
PREDS, TARGET, RECALL = [0, 1, 1, 2], [0, 1, 2, 2], [1, 1, 0.5]
PROBABILITIES = torch.eye(3)[PREDS] * 0.7 + 0.1
TOKEN_PREDS, TOKENS = torch.tensor([[9, 9, 7, 19_999], [7, 7, 7, 8]])
SITES = ["north", "north", "south", "east"]
TRUE, PREDICTED = pd.Series(["a", "a", "b"], name="true"), pd.Series(["a", "b", "b"], name="pred")


def of(preds=PREDS, target=TARGET, **options):
    return evaluate(preds=preds, target=target, **options)


def multilabel():
    return of([[1, 1], [0, 1]], [[1, 0], [1, 0]], task="multilabel")


def curves():
    return K(3)(PROBABILITIES, TARGET)


def samples(preds=PREDS, target=TARGET, mask=None, **options):
    return S(3, num_samples=4, **options)(preds, target, mask=mask)


def broken_since(new, old):
    return [mistake.index for mistake in new.mistakes(since=old)]


def recall_of(matrix, **options):
    return Scores.from_matrix(matrix, **options).recall


def merged(preds, target, **options):
    return of(preds, target, **options).merge_classes({"rest": [1, 2]})


def tokens(classes=50_257, mask=None, **options):
    return M(classes, **options)(TOKEN_PREDS, TOKENS, mask=mask)


ADVICE = [
    advice(
        lambda: tokens().most_confused(),
        (
            "mask=target == c, and read worst(by='fp')",
            lambda: tokens(mask=TOKENS == 7).worst(1, by="fp"),
            [("9", 2)],
        ),
    ),
    advice(
        lambda: tokens().matrix,
        (
            "map preds and target to fewer",
            lambda: of(TOKEN_PREDS == 7, TOKENS == 7).matrix,
            [[1, 0], [2, 1]],
        ),
    ),
    advice(
        lambda: tokens().weighted_kappa("linear"),
        (
            "to fewer classes",
            lambda: of(TOKEN_PREDS == 7, TOKENS == 7).weighted_kappa("linear"),
            0.2,
        ),
    ),
    advice(
        lambda: M(2000, num_groups=300)(PREDS, TARGET, group=range(4)).matrix,
        (
            "Count without groups",
            lambda: M(2000, keep_matrix=True)(PREDS, TARGET).matrix[2, :3],
            [0, 1, 1],
        ),
    ),
    advice(
        lambda: S(20_000, num_samples=4)(TOKEN_PREDS, TOKENS).scores().most_confused(),
        (
            "PerClassSamples has a most_confused",
            lambda: S(20_000, num_samples=4)(TOKEN_PREDS, TOKENS).most_confused(1),
            [("7", "9", 2)],
        ),
    ),
    advice(
        lambda: of(keep_matrix=False).matrix,
        ("keep_matrix=True", lambda: of(keep_matrix=True).matrix[2], [0, 1, 1]),
    ),
    advice(
        lambda: of().by_group("accuracy"),
        ("group", lambda: of(group=SITES).by_group("accuracy"), [1, 1, 0]),
    ),
    advice(
        lambda: of()["group_mean/accuracy"],
        ("group=range(len(target))", lambda: of(group=range(4))["group_mean/accuracy"], 0.75),
    ),
    advice(
        lambda: of(group=[0] * 4).groups[0]["group_mean/accuracy"],
        ("leave out 'group_mean/'", lambda: of(group=[0] * 4).groups[0]["accuracy"], 0.75),
    ),
    advice(lambda: of()["recal"], ("'recall'", lambda: of()["recall"], RECALL)),
    advice(lambda: multilabel().mcc, ("Use an average", lambda: multilabel().macro.recall, 0.25)),
    advice(
        lambda: multilabel().most_confused(),
        ("worst(by='fp')", lambda: multilabel().worst(1, by="fp")[0][0], "1"),
        ("worst(by='fn')", lambda: multilabel().worst(1, by="fn")[0][0], "0"),
    ),
    advice(
        lambda: merged([[0.2, 0.5, 0.3]], [0], top_k=2),
        ("count again", lambda: of([[0.2, 0.8]], [0], top_k=2).accuracy, 1),
    ),
    advice(
        lambda: of([0, 1], [0, 1]) + of([1, 2], [2, 2]),
        (
            "pass labels",
            lambda: (
                (of([0, 1], [0, 1], labels=range(3)) + of([1, 2], [2, 2], labels=range(3))).recall
            ),
            RECALL,
        ),
    ),
    advice(
        lambda: of().select([2]) + of(),
        ("select after adding", lambda: (of() + of()).select([2]).support, [4]),
    ),
    advice(
        lambda: M(3).merge_state(of().select([2])),
        ("Merge first", lambda: M(3).merge_state(of()).compute().select([2]).recall, [0.5]),
    ),
    advice(
        lambda: of(class_names=["a", "b", "a"]).select("a"),
        ("by index", lambda: of(class_names=["a", "b", "a"]).select(2).recall, [0.5]),
    ),
    advice(
        lambda: of([1, 2, 2], [1, 2, 3]).select(2),
        ("'2'", lambda: of([1, 2, 2], [1, 2, 3]).select("2").recall, [1]),
        ("'3'", lambda: of([1, 2, 2], [1, 2, 3]).select("3").recall, [0]),
    ),
    advice(
        lambda: of(group=SITES).merge_groups({"north": "cold", "south": "warm"}),
        (
            "select_groups",
            lambda: (
                of(group=SITES)
                .select_groups(["north", "south"])
                .merge_groups({"north": "cold", "south": "warm"})
                .by_group("accuracy")
            ),
            [1, 0],
        ),
    ),
    advice(
        lambda: Scores.from_matrix([[1.5, 0.5], [0, 1]]).num_samples,
        ("support.sum()", lambda: Scores.from_matrix([[1.5, 0.5], [0, 1]]).support.sum(), 3),
    ),
    advice(
        lambda: recall_of(pd.crosstab(TRUE, PREDICTED, margins=True)),
        ("margins=False", lambda: recall_of(pd.crosstab(TRUE, PREDICTED, margins=False)), [0.5, 1]),
    ),
    advice(
        lambda: recall_of(pd.crosstab(TRUE, PREDICTED, margins=True, margins_name="rest")),
        (
            ".iloc[:-1, :-1]",
            lambda: recall_of(pd.crosstab(TRUE, PREDICTED, margins=True).iloc[:-1, :-1]),
            [0.5, 1],
        ),
    ),
    advice(
        lambda: recall_of(pd.crosstab(PREDICTED, TRUE)),
        ("its .T", lambda: recall_of(pd.crosstab(PREDICTED, TRUE).T), [0.5, 1]),
        (
            ".rename_axis(None)",
            lambda: recall_of(pd.crosstab(PREDICTED, TRUE).rename_axis(None)),
            [1, 0.5],
        ),
    ),
    advice(
        lambda: recall_of(pd.crosstab(TRUE, PREDICTED), class_names=["b", "a"]),
        (
            "Leave class_names out",
            lambda: Scores.from_matrix(pd.crosstab(TRUE, PREDICTED))["recall/a"],
            0.5,
        ),
    ),
    advice(
        lambda: Scores.from_json(curves().to_json()),
        ("Curves.from_json", lambda: Curves.from_json(curves().to_json()).auroc[0], 1),
    ),
    advice(lambda: curves().roc(), ("roc('0')", lambda: max(curves().roc("0")[1]), 1)),
    advice(
        lambda: K(task="binary", score_range=(0, 9))([0.0, 0.5], [0, 1]).brier,
        (
            "Count probabilities",
            lambda: K(task="binary")([0.0, 0.5], [0, 1]).brier.round(decimals=3),
            0.125,
        ),
    ),
    advice(
        lambda: samples().scores(group=["a", "a", None, "b"]),
        (
            ".fillna('unknown')",
            lambda: (
                samples()
                .scores(group=pd.Series(["a", "a", None, "b"]).fillna("unknown"))
                .by_group("accuracy")
            ),
            [1, 1, 0],
        ),
    ),
    advice(
        lambda: samples().scores(group=pd.Series(list("baaa"), [2, 0, 1, 3])),
        (
            ".sort_index()",
            lambda: (
                samples()
                .scores(group=pd.Series(list("baaa"), [2, 0, 1, 3]).sort_index())
                .by_group("accuracy")
            ),
            [1, 0],
        ),
    ),
    advice(
        lambda: broken_since(samples(), samples(TARGET, mask=[1, 1, 0, 1])),
        ("on the same samples", lambda: broken_since(samples(), samples(TARGET)), [2]),
    ),
    advice(
        lambda: broken_since(samples(PROBABILITIES), samples(PROBABILITIES, top_k=3)),
        (
            "Count both alike",
            lambda: broken_since(samples(PROBABILITIES), samples(PROBABILITIES)),
            [],
        ),
    ),
]


@pytest.mark.parametrize(("wrong", "steps"), ADVICE)
def test_advice(wrong, steps):
    follow(wrong, steps)
