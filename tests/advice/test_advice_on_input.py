"""Following each message about options, shapes and values leads to the right number."""

import pandas as pd
import pytest
import torch

from tests.advice.following import advice, follow
from tests.support.helpers import NAN
from torch_perclass import PerClassCurves, PerClassMetrics, PerClassSamples, evaluate

M, K, S, T = PerClassMetrics, PerClassCurves, PerClassSamples, torch.tensor
EYE = torch.eye(3)
SCORES, TARGET, RECALL = EYE[[0, 1, 1, 2]], T([0, 1, 2, 2]), [1, 1, 0.5]
PETS, PET_SCORES = ["dog", "cat", "cat"], T([[1.0, 0], [0, 1], [1, 0]])  # dog's column is first
YES_NO = pd.Series(["yes", "no", "no"], dtype=pd.CategoricalDtype(["yes", "no"], ordered=True))
BY_NAME = pd.DataFrame(PET_SCORES.numpy(), columns=["dog", "cat"])
FROM_ONE = pd.DataFrame(EYE.numpy(), columns=[1, 2, 3])
COMMAS = pd.Series(["0,9", "0,8", "0,1"])
SHUFFLED = pd.Series([1, 0, 0], index=[2, 0, 1])


def of(preds, target, **options):
    return evaluate(preds=preds, target=target, **options)


def ordered(values, categories):
    return pd.Series(values, dtype=pd.CategoricalDtype(categories, ordered=True))


def accuracy_by(group, **options):
    return of([0, 1, 1], [0, 1, 0], group=group, **options).by_group("accuracy")


def deferred(metric, *batch, **keywords):
    metric.update(*batch, **keywords)
    return metric.compute()


OPTIONS = [
    advice(
        lambda: M(1), ("task='binary'", lambda: M(task="binary")([0.9, 0.8], [1, 0]).accuracy, 0.5)
    ),
    advice(
        lambda: M(3, from_logits=True),
        ("Leave it out", lambda: M(3)(SCORES * 9 - 4, TARGET).recall, RECALL),
    ),
    advice(
        lambda: M(2, threshold=0.7),
        (
            "change the task to binary",
            lambda: M(2, task="binary", threshold=0.7)([0.6], [0]).accuracy,
            1,
        ),
    ),
    advice(
        lambda: M(task="binary", from_logits=True, threshold=2.0),
        (
            "even with from_logits",
            lambda: (
                M(task="binary", from_logits=True, threshold=T(2.0).sigmoid())(
                    [1.9, 2.1], [0, 1]
                ).accuracy
            ),
            1,
        ),
    ),
    advice(
        lambda: M(2, task="multilabel", threshold=T([0.8, NAN])),
        (
            "nan_to_num(0.5)",
            lambda: (
                M(2, task="multilabel", threshold=T([0.8, NAN]).nan_to_num(0.5))(
                    [[0.6, 0.6]], [[1, 1]]
                ).recall
            ),
            [0, 1],
        ),
    ),
    advice(
        lambda: M(class_names={"dog": 1, "cat": 0}),
        ("invert it", lambda: M(class_names={1: "dog", 0: "cat"})([1], ["dog"]).accuracy, 1),
    ),
    advice(
        lambda: M(class_names=[1, 0]),
        ("labels=", lambda: M(labels=[1, 0])([[0.9, 0.1]], [1]).accuracy, 1),
        ("as strings", lambda: M(class_names=["1", "0"])([[0.9, 0.1]], [0]).accuracy, 1),
    ),
    advice(
        lambda: M(class_names=pd.Series(["a", "b", None])),
        (".dropna()", lambda: M(class_names=pd.Series(["a", "b", None]).dropna()).num_classes, 2),
    ),
    advice(
        lambda: M(50_257, keep_matrix=True),
        ("keep_matrix=False", lambda: M(50_257, keep_matrix=False)([7, 8], [7, 9]).accuracy, 0.5),
    ),
    advice(
        lambda: M(2)([0, 1], [0, 0], sample_weight=[3, 1]),
        (
            "use_weights=True",
            lambda: M(2, use_weights=True)([0, 1], [0, 0], sample_weight=[3, 1]).accuracy,
            0.75,
        ),
    ),
    advice(
        lambda: M(2)([0, 1], [0, 0], group=[0, 1]),
        (
            "both or neither",
            lambda: M(2, num_groups=2)([0, 1], [0, 0], group=[0, 1]).by_group("accuracy"),
            [1, 0],
        ),
    ),
    advice(
        lambda: K(task="binary", score_range=(-9, 9), from_logits=True),
        (
            "Leave out one",
            lambda: K(task="binary", score_range=(-9, 9))([-3.0, 4.0], [0, 1]).macro.auroc,
            1,
        ),
    ),
    advice(
        lambda: K(task="binary", num_groups=32_769),
        (
            "up to 32,768 fit",
            lambda: K(task="binary", num_groups=32_768, device="meta").num_classes,
            2,
        ),
        (
            "bins=256",
            lambda: K(task="binary", num_groups=32_769, bins=256, device="meta").num_classes,
            2,
        ),
    ),
    advice(
        lambda: S(3, task="multilabel", num_samples=3),
        (
            "task='binary' on the column",
            lambda: S(task="binary", num_samples=3)(EYE[:, 0], [1, 1, 0]).mistakes()[0].index,
            1,
        ),
    ),
]

SHAPES = [
    advice(
        lambda: M(3)(SCORES[None], TARGET[None]),
        ("class_dim=-1", lambda: M(3, class_dim=-1)(SCORES[None], TARGET[None]).recall, RECALL),
    ),
    advice(
        lambda: M(3, class_dim=-1)(SCORES.T[None], TARGET[None]),
        ("class_dim=1", lambda: M(3, class_dim=1)(SCORES.T[None], TARGET[None]).recall, RECALL),
    ),
    advice(
        lambda: M(3)(TARGET, SCORES),
        ("order of the arguments", lambda: M(3)(SCORES, TARGET).recall, RECALL),
    ),
    advice(
        lambda: M(3, top_k=2)([0], [1]),
        ("the model's scores", lambda: M(3, top_k=2)([[0.6, 0.3, 0.1]], [1]).accuracy, 1),
    ),
    advice(
        lambda: M(task="binary")(PET_SCORES, [0, 1, 1]),
        ("task='multiclass'", lambda: M(2)(PET_SCORES, [0, 1, 1]).recall, [1, 0.5]),
    ),
    advice(
        lambda: M(3, task="multilabel")(SCORES, TARGET),
        ("multi-hot target", lambda: M(3, task="multilabel")(SCORES, EYE[TARGET]).recall, RECALL),
    ),
    advice(
        lambda: M(3, task="multilabel")(SCORES[None], EYE[TARGET][None]),
        (
            "class_dim=-1",
            lambda: M(3, task="multilabel", class_dim=-1)(SCORES[None], EYE[TARGET][None]).recall,
            RECALL,
        ),
    ),
    advice(
        lambda: of([[0], [0, 1]], [[1], [0, 1]]),
        (
            "a 0 or 1 for every label",
            lambda: of([[1, 0], [1, 1]], [[0, 1], [1, 1]], task="multilabel").recall,
            [1, 0.5],
        ),
    ),
    advice(
        lambda: M(2)([[0, 0, 1]], [[0, 0, 0]], mask=T([1, 1, 0])),
        (
            "expand it",
            lambda: M(2)([[0, 0, 1]], [[0, 0, 0]], mask=T([1, 1, 0]).expand(1, 3)).accuracy,
            1,
        ),
    ),
    advice(
        lambda: M(3)(SCORES.to(torch.float8_e4m3fn), TARGET),
        (".float()", lambda: M(3)(SCORES.to(torch.float8_e4m3fn).float(), TARGET).recall, RECALL),
    ),
    advice(
        lambda: M(3)({"logits": SCORES}, TARGET),
        ("take the logits out", lambda: M(3)(SCORES, TARGET).recall, RECALL),
    ),
    advice(
        lambda: M(3)(SCORES, iter([0, 1, 2, 2])),
        ("a list of them", lambda: M(3)(SCORES, [0, 1, 2, 2]).recall, RECALL),
    ),
    advice(
        lambda: K(task="binary")([1, 5, 3], [0, 1, 0]),
        (
            "score_range",
            lambda: K(task="binary", score_range=(1, 5))([1, 5, 3], [0, 1, 0]).macro.auroc,
            1,
        ),
    ),
    advice(
        lambda: K(2)([0.2, 0.9, 0.4], [0, 1, 0]),
        ("task='binary'", lambda: K(task="binary")([0.2, 0.9, 0.4], [0, 1, 0]).macro.auroc, 1),
    ),
    advice(
        lambda: S(3, num_samples=9)(SCORES, TARGET),
        (
            "each row's position",
            lambda: S(3, num_samples=9)(SCORES, TARGET, index=range(5, 9)).mistakes()[0].index,
            7,
        ),
    ),
    advice(
        lambda: S(3, num_samples=4)(SCORES, TARGET, index=TARGET < 2),
        (
            "pass it as mask",
            lambda: S(3, num_samples=4)(SCORES, TARGET, mask=TARGET < 2).scores().accuracy,
            1,
        ),
    ),
    advice(
        lambda: S(3, num_samples=1)(SCORES.T[None], TARGET[None]),
        ("Flatten them", lambda: S(3, num_samples=4)(SCORES, TARGET).scores().recall, RECALL),
        (
            "a group for each row",
            lambda: M(3, num_groups=1)(SCORES.T[None], TARGET[None], group=[0]).by_group(
                "accuracy"
            ),
            [0.75],
        ),
    ),
]

VALUES = [
    advice(
        lambda: M(2)(PET_SCORES, PETS),
        ("labels=[...]", lambda: M(labels=["dog", "cat"])(PET_SCORES, PETS).recall, [1, 0.5]),
        ("class_names", lambda: M(class_names=["dog", "cat"])(PET_SCORES, PETS).recall, [1, 0.5]),
    ),
    advice(
        lambda: M(labels=["dog", "cat"])([0, 1, 0], PETS),
        ("as class_names", lambda: M(class_names=["dog", "cat"])([0, 1, 0], PETS).recall, [1, 0.5]),
    ),
    advice(
        lambda: M(labels=["a", "b"])(["a", "a"], ["a", "?"]),
        (
            "add it to labels",
            lambda: M(labels=["a", "b", "?"])(["a", "a"], ["a", "?"]).accuracy,
            0.5,
        ),
        (
            "as ignore_index",
            lambda: M(labels=["a", "b"], ignore_index="?")(["a", "a"], ["a", "?"]).accuracy,
            1,
        ),
    ),
    advice(
        lambda: M(class_names=["a", "b"])([0, 0], ["a", "?"]),
        (
            "with a mask",
            lambda: M(class_names=["a", "b"])([0, 0], ["a", "?"], mask=[1, 0]).accuracy,
            1,
        ),
    ),
    advice(
        lambda: M(3, ignore_index=-100)([0, 0, 0], [0, -100, 255]),
        (
            "replace it with",
            lambda: M(3, ignore_index=-100)([0, 0, 0], [0, -100, -100]).accuracy,
            1,
        ),
    ),
    advice(
        lambda: of(["a", "b", "b"], ["a", "b", None]),
        (
            "Leave missing targets out",
            lambda: of(["a", "b", "b"], ["a", "b", None], mask=[1, 1, 0]).accuracy,
            1,
        ),
    ),
    advice(
        lambda: M(2, task="multilabel", ignore_index=-1)([[1, 1]], [[255, -1]]),
        (
            "target == 255, and mask=target != -1",
            lambda: (
                M(2, task="multilabel")(
                    [[1, 1]], T([[255, -1]]) == 255, mask=T([[255, -1]]) != -1
                ).fp
            ),
            [0, 0],
        ),
    ),
    advice(
        lambda: M(3)(EYE[:2], [[1.0, 1, 0], [0, 0, 0]]),
        (
            "task='multilabel'",
            lambda: M(3, task="multilabel")(EYE[:2], [[1.0, 1, 0], [0, 0, 0]]).micro.recall,
            0.5,
        ),
        ("with a mask", lambda: M(3)(EYE[:2], [[1.0, 0, 0], [0, 0, 0]], mask=[1, 0]).accuracy, 1),
    ),
    advice(
        lambda: M(2)([0.0, NAN, 1.0], [0, 0, 1]),
        (
            "a class of its own and select()",
            lambda: M(3)([0, 2, 1], [0, 0, 1]).select([0, 1]).macro.recall,
            0.75,
        ),
    ),
    advice(
        lambda: M(task="binary")([0, -1, 1], [0, 0, 1]),
        (
            "with task='multiclass'",
            lambda: M(3)([0, 2, 1], [0, 0, 1]).select([0, 1]).macro.recall,
            0.75,
        ),
    ),
    advice(
        lambda: M(2, task="multilabel")([[1, None]], [[1, 1]]),
        ("predict 0", lambda: M(2, task="multilabel")([[1, 0]], [[1, 1]]).recall, [1, 0]),
    ),
    advice(
        lambda: M(3)([-0.6, 1.2, 2.7, 1.4], TARGET),
        (
            "round them and clamp",
            lambda: M(3)(T([-0.6, 1.2, 2.7, 1.4]).round().clamp(0, 2), TARGET).recall,
            RECALL,
        ),
    ),
    advice(
        lambda: K(task="binary")([-3.0, 4.0, 2.0], [0, 1, 0]),
        (
            "from_logits=True",
            lambda: K(task="binary", from_logits=True)([-3.0, 4.0, 2.0], [0, 1, 0]).macro.auroc,
            1,
        ),
        (
            "score_range",
            lambda: K(task="binary", score_range=(-5, 5))([-3.0, 4.0, 2.0], [0, 1, 0]).macro.auroc,
            1,
        ),
    ),
    advice(
        lambda: of([0, 1], [0, 0], sample_weight=[1, -1]),
        ("pass a mask", lambda: of([0, 1], [0, 0], sample_weight=[1, -1], mask=[1, 0]).accuracy, 1),
        (
            "on_invalid='skip'",
            lambda: of([0, 1], [0, 0], sample_weight=[1, -1], on_invalid="skip").accuracy,
            1,
        ),
    ),
    *(
        advice(
            lambda group=group: accuracy_by(group),
            (
                ": missing). Give the samples whose group is missing",
                lambda group=group: accuracy_by(group.fillna(group[0])),
                [0.5, 1],
            ),
            ("with a mask", lambda group=group: accuracy_by(group, mask=group.notna()), [1, 1]),
        )
        for group in (
            pd.Series([0, 1, NAN]),
            pd.Series([3, 7, NAN]),
            pd.Series([3, 2**60, None], dtype="Int64"),
            pd.Series(["a", "b", None]),
        )
    ),
    advice(
        lambda: deferred(M(2, num_groups=2, on_invalid="defer"), [0, 1], [0, 0], group=[0, NAN]),
        (
            "whose group is missing",
            lambda: M(2, num_groups=2)([0, 1], [0, 0], group=[0, 1]).by_group("accuracy"),
            [1, 0],
        ),
    ),
    advice(
        lambda: accuracy_by([20.5, 31, 70]),
        (
            "pandas.cut(...).astype(str)",
            lambda: accuracy_by(pd.cut([20.5, 31, 70], [0, 50, 99]).astype(str)),
            [1, 0],
        ),
    ),
    advice(
        lambda: accuracy_by([1, 1, 2], num_groups=2),
        ("Number the groups from 0", lambda: accuracy_by([0, 0, 1], num_groups=2), [1, 0]),
        ("raise num_groups", lambda: accuracy_by([1, 1, 2], num_groups=3), [NAN, 1, 0]),
    ),
    advice(
        lambda: accuracy_by(["a", "a", "b"], group_names=["a"]),
        (
            "Add it to group_names",
            lambda: accuracy_by(["a", "a", "b"], group_names=["a", "b"]),
            [1, 0],
        ),
    ),
    advice(
        lambda: accuracy_by([2023, 2023, 2024], group_names=["2023", "2024"]),
        (
            "names as strings",
            lambda: accuracy_by(["2023", "2023", "2024"], group_names=["2023", "2024"]),
            [1, 0],
        ),
    ),
    advice(
        lambda: S(2, num_samples=2)([0, 1, 1], [0, 0, 0], index=[0, 1, -1]),
        (
            "with a mask",
            lambda: (
                S(2, num_samples=2)([0, 1, 1], [0, 0, 0], index=[0, 1, -1], mask=[1, 1, 0])
                .scores()
                .accuracy
            ),
            0.5,
        ),
    ),
]

DISCOVERY = [
    advice(
        lambda: of([0, 1, 0], PETS),
        (
            "class_names=[...]",
            lambda: of([0, 1, 0], PETS, class_names=["dog", "cat"]).recall,
            [1, 0.5],
        ),
    ),
    advice(
        lambda: of(["a"], ["a"]),
        ("labels=[...]", lambda: of(["a"], ["a"], labels=["a", "b"]).accuracy, 1),
    ),
    advice(
        lambda: of([0.1, 0.9, 0.9], [0, 1, 9], task="binary"),
        (
            "as ignore_index",
            lambda: of([0.1, 0.9, 0.9], [0, 1, 9], task="binary", ignore_index=9).accuracy,
            1,
        ),
    ),
    advice(
        lambda: of(PET_SCORES, PETS),
        (
            "in the order of the columns, as labels=",
            lambda: of(PET_SCORES, PETS, labels=["dog", "cat"]).recall,
            [1, 0.5],
        ),
    ),
    advice(
        lambda: of([0.9, 0.8, 0.1], PETS, task="binary"),
        (
            "labels=['cat', 'dog']",
            lambda: of([0.9, 0.8, 0.1], PETS, task="binary", labels=["cat", "dog"]).recall,
            [0.5, 1],
        ),
    ),
    advice(
        lambda: of(FROM_ONE, [0, 1, 2]),
        ("Rename or add", lambda: of(FROM_ONE.set_axis([0, 1, 2], axis=1), [0, 1, 2]).accuracy, 1),
        ("preds.to_numpy()", lambda: of(FROM_ONE.to_numpy(), [0, 1, 2]).accuracy, 1),
    ),
    *(
        advice(
            lambda target=target, options=options: of(COMMAS, target, task="binary", **options),
            (
                "preds.str.replace(',', '.').astype(float)",
                lambda target=target, options=options: (
                    (
                        of(
                            COMMAS.str.replace(",", ".").astype(float),
                            target,
                            task="binary",
                            **options,
                        )
                    ).recall
                ),
                [0.5, 1],
            ),
        )
        for target, options in (
            ([1, 0, 0], {}),
            ([1, 0, 0], {"num_classes": 2}),
            (ordered(PETS, ["cat", "dog"]), {}),
            (PETS, {"labels": ["cat", "dog"]}),
        )
    ),
    advice(
        lambda: of(ordered(["no"] * 3, ["no", "yes"]), YES_NO),
        (
            "labels=[...]",
            lambda: of(ordered(["no"] * 3, ["no", "yes"]), YES_NO, labels=["no", "yes"]).recall,
            [1, 0],
        ),
    ),
    advice(
        lambda: of([1, 2**60], [1, 1]),
        ("as strings", lambda: of(["1", str(2**60)], ["1", "1"]).accuracy, 0.5),
    ),
    advice(
        lambda: of(SCORES.long(), EYE[TARGET].long()),
        ("argmax of both", lambda: of(SCORES.argmax(1), TARGET).recall, RECALL),
        (
            "task='multilabel'",
            lambda: of(SCORES.long(), EYE[TARGET].long(), task="multilabel").recall,
            RECALL,
        ),
        (
            "task='binary'",
            lambda: of(SCORES.long(), EYE[TARGET].long(), task="binary").accuracy,
            10 / 12,
        ),
        (
            "task='binary'",
            lambda: of(SCORES.long(), EYE[TARGET].long(), task="binary").accuracy,
            10 / 12,
        ),
    ),
    advice(
        lambda: of([0, 1, 1], [0, 1, 255]),
        ("ignore_index=255", lambda: of([0, 1, 1], [0, 1, 255], ignore_index=255).accuracy, 1),
        ("labels=[...]", lambda: of([0, 1, 1], [0, 1, 255], labels=[0, 1, 255]).accuracy, 2 / 3),
    ),
    advice(
        lambda: of([0, 1, 1, 1], [0, 1, 255, -100], ignore_index=-100),
        (
            "with a mask",
            lambda: (
                of([0, 1, 1, 1], [0, 1, 255, -100], ignore_index=-100, mask=[1, 1, 0, 1]).accuracy
            ),
            1,
        ),
    ),
    advice(
        lambda: of(SHUFFLED, pd.Series([0, 0, 1])),
        ("preds.to_numpy()", lambda: of(SHUFFLED.to_numpy(), pd.Series([0, 0, 1])).accuracy, 1 / 3),
        (
            "preds.loc[target.index]",
            lambda: of(SHUFFLED.loc[pd.RangeIndex(3)], pd.Series([0, 0, 1])).accuracy,
            1,
        ),
    ),
    advice(
        lambda: M(class_names=["cat", "dog"], task="multilabel")(PET_SCORES, BY_NAME),
        (
            "as a DataFrame with names",
            lambda: M(class_names=["cat", "dog"], task="multilabel")(BY_NAME, BY_NAME).tp,
            [1, 2],
        ),
    ),
]


@pytest.mark.parametrize(("wrong", "steps"), OPTIONS + SHAPES + VALUES + DISCOVERY)
def test_advice(wrong, steps):
    follow(wrong, steps)
