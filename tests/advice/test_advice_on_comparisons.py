"""Following each message about comparisons, slices and groups leads to the right number."""

import numpy as np
import pandas as pd
import pytest

from tests.advice.following import advice, follow
from torch_perclass import PerClassSamples, compare, evaluate

# The old model is perfect. The new one misses half of class 1 in the south, so a quarter in all.
ROWS = np.arange(400)
TARGET, SITE, PATIENT = ROWS % 2, np.where(ROWS < 200, "north", "south"), ROWS // 4
PREDS = np.where((ROWS >= 200) & (ROWS % 4 == 1), 0, TARGET)
AGE = np.where(ROWS < 200, 20.5, 70.5)
SITE_OF_PATIENT = dict(zip(map(str, PATIENT), SITE.tolist(), strict=True))
BY_SITE = [1, 0.75]  # the new model's accuracy
TAGS, MISSED = ["B-PER", "O"], ["O", "O"]


def counted(preds=PREDS, **options):
    return evaluate(preds=preds, target=TARGET, **options)


def compared(preds=PREDS, rows=slice(None), **options):
    return compare(preds=preds[rows], baseline=TARGET[rows], target=TARGET[rows], **options)


def of_results(**options):
    return counted(**options).compare(counted(TARGET, **options))


def of_samples(**keywords):
    new = PerClassSamples(2, num_samples=400)(PREDS, TARGET, **keywords)
    return new.compare(PerClassSamples(2, num_samples=400)(TARGET, TARGET))


def of_tags(preds, target):
    return compare(preds=preds, baseline=target, target=target, task="entities")


def accuracies(slices):
    return [scores.accuracy.item() for scores in slices.values()]


def tags_by_site(preds, target):
    slices = evaluate(preds=preds, target=target, task="entities", slice_by=["a", "b"])
    return [scores.micro.recall.item() for scores in slices.values()]


def worse_sites(sites_of_baseline):
    baseline = counted(TARGET, group=PATIENT, slice_by=sites_of_baseline)
    return counted(group=PATIENT, slice_by=SITE).compare(baseline).regressed("accuracy")


def by_age(ages):
    return accuracies(evaluate(preds=[0] * 2000, target=[0, 1] * 1000, slice_by=ages))


def merged(names):
    scores = evaluate(preds=[0, 0, 1], target=[0, 0, 0], group=["p1", "p2", "p10"])
    return scores.merge_groups(names)["group/south/accuracy"]


GAPS = np.where(ROWS < 200, np.nan, PREDS)
FEW = slice(200, 208)  # two of the four samples of class 1 are lost
INVENTED = 2 * TARGET  # class 1 is always taken for a class without samples
COMPARISONS = [
    advice(
        of_results,
        ("Pass whole arrays", lambda: compared().change("accuracy"), -0.125),
        ("use Samples.compare", lambda: of_samples().change("accuracy"), -0.125),
        ("the same group for each", lambda: of_results(group=PATIENT).change("accuracy"), -0.125),
    ),
    advice(
        lambda: of_samples(index=399 - ROWS),
        ("the same targets and index", lambda: of_samples(index=ROWS).lost(), [0, 50]),
    ),
    advice(
        lambda: of_samples(mask=ROWS > 0),
        ("on the same samples", lambda: of_samples().lost(), [0, 50]),
    ),
    advice(
        lambda: compared(GAPS, on_invalid="skip"),
        ("with a mask", lambda: compared(GAPS, mask=ROWS >= 200).change("accuracy"), -0.25),
    ),
    advice(
        lambda: of_tags(MISSED, TAGS),
        (
            "one sentence per row",
            lambda: of_tags([MISSED, TAGS], [TAGS, TAGS]).change("micro/recall"),
            -0.5,
        ),
    ),
    advice(
        lambda: compared(num_groups=100),
        ("both or neither", lambda: compared(num_groups=100, group=PATIENT).regressed(), ["1"]),
    ),
    advice(
        lambda: of_results(group=SITE).regressed(),
        ("and better dozens", lambda: of_results(group=PATIENT).regressed(), ["1"]),
        ("read change()", lambda: of_results(group=SITE).change("recall"), [0, -0.25]),
    ),
    advice(
        lambda: compared(rows=FEW).regressed(),
        ("Test on more", lambda: compared().regressed(), ["1"]),
        ("use gate()", lambda: compared(rows=FEW).gate(tolerance=0.05).verdict, "undecided"),
    ),
    advice(
        lambda: compared(INVENTED).regressed("precision"),
        ("the counts 'fp' and 'fn'", lambda: compared(INVENTED).regressed("fp"), ["2"]),
        ("exclude()", lambda: compared(INVENTED).exclude(2).regressed("precision"), ["1"]),
    ),
    advice(
        lambda: compared(group=PATIENT).lost(),
        ("without group", lambda: compared().lost(), [0, 50]),
        ("Read change()", lambda: compared(group=PATIENT).change("recall"), [0, -0.25]),
    ),
    advice(
        lambda: compared().regressed(["recall", "precision"]),
        ("each in turn", lambda: compared().regressed("precision"), ["0"]),
    ),
    advice(
        lambda: of_results(group=SITE).p_value("group/south/accuracy"),
        (
            "pass the sites to slice_by",
            lambda: compared(group=PATIENT, slice_by=SITE).regressed("accuracy"),
            ["south"],
        ),
    ),
    advice(
        lambda: compared().change("group/south/accuracy"),
        (
            "call new.compare(old)",
            lambda: of_results(group=SITE).change("group/south/accuracy"),
            -0.25,
        ),
    ),
    advice(
        lambda: bool(compared().gate(tolerance=0.05)),
        ("gate.verdict", lambda: compared().gate(tolerance=0.05).verdict, "fail"),
    ),
    advice(
        lambda: counted().report(baseline=counted(class_names=["well", "ill"])),
        ("the same labels", lambda: "-0.250" in counted().report(baseline=counted(TARGET)), True),
    ),
]

SLICES = [
    advice(
        lambda: counted(slice_by="site"),
        ("a column with a value", lambda: accuracies(counted(slice_by=SITE)), BY_SITE),
        (
            "call .slice_by(...)",
            lambda: accuracies(counted(group=PATIENT).slice_by(SITE_OF_PATIENT)),
            BY_SITE,
        ),
    ),
    advice(
        lambda: counted(slice_by=np.stack([SITE, SITE], 1)),
        ("or a dict", lambda: accuracies(counted(slice_by={"a": SITE, "b": SITE})), BY_SITE * 2),
    ),
    advice(
        lambda: counted(slice_by=AGE),
        ("pandas.cut", lambda: accuracies(counted(slice_by=pd.cut(AGE, 2))), BY_SITE),
        ("as strings", lambda: accuracies(counted(slice_by=AGE.astype(str))), BY_SITE),
    ),
    advice(
        lambda: by_age(np.arange(2000)),
        ("pandas.qcut", lambda: by_age(pd.qcut(np.arange(2000), 2)), [0.5, 0.5]),
    ),
    advice(
        lambda: tags_by_site(MISSED, TAGS),
        ("one sentence per row", lambda: tags_by_site([MISSED, TAGS], [TAGS, TAGS]), [0, 1]),
    ),
    advice(
        lambda: counted(slice_by=SITE).regressed(),
        (
            "new.compare(old)",
            lambda: of_results(group=PATIENT, slice_by=SITE).regressed("accuracy"),
            ["south"],
        ),
        ("slice_by to compare", lambda: compared(slice_by=SITE).regressed("accuracy"), ["south"]),
    ),
    advice(
        lambda: compared(slice_by=SITE).regressed(["accuracy"]),
        ("each in turn", lambda: compared(slice_by=SITE).regressed("accuracy"), ["south"]),
    ),
    advice(
        lambda: compared(slice_by=SITE).report(intervals=0.9),
        ("pass level to compare", lambda: "90%" in compared(slice_by=SITE, level=0.9).report(), 1),
    ),
    advice(
        lambda: compared(slice_by=ROWS // 2).regressed("accuracy"),
        ("Merge small slices", lambda: compared(slice_by=ROWS // 200).regressed("accuracy"), ["1"]),
        (
            "use gate()",
            lambda: compared(slice_by=ROWS // 2).gate("accuracy", tolerance=0.05).verdict,
            "undecided",
        ),
    ),
    advice(
        lambda: compared(INVENTED, slice_by=SITE).regressed("precision/2"),
        (
            "the counts 'fp' and 'fn'",
            lambda: compared(INVENTED, slice_by=SITE).regressed("fp/2"),
            ["north", "south"],
        ),
    ),
    advice(
        lambda: counted(group=PATIENT, slice_by=SITE).compare(counted(TARGET, group=PATIENT)),
        ("Slice it as these were", lambda: worse_sites(SITE), ["south"]),
    ),
    advice(lambda: worse_sites(ROWS // 200), ("by the same", lambda: worse_sites(SITE), ["south"])),
    advice(
        lambda: counted(group=SITE).worst(by="group/south/recall"),
        (
            "groups[...]",
            lambda: counted(group=SITE).groups["south"].worst(1, "recall"),
            [("1", 0.5)],
        ),
    ),
    advice(
        lambda: merged(["north", "north", "south"]),
        ("Pass a dict", lambda: merged({"p1": "north", "p2": "north", "p10": "south"}), 0),
    ),
]


@pytest.mark.parametrize(("wrong", "steps"), COMPARISONS + SLICES)
def test_advice(wrong, steps):
    follow(wrong, steps)
