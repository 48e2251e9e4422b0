"""Mistakes that mypy and pyright must flag. Each fails on an ignore comment that is not needed."""

from torch_perclass import PerClassCurves, PerClassMetrics, PerClassSamples, compare, evaluate
from torch_perclass.integrations.transformers import ComputeMetrics


def misspell_options(x: list[int]) -> None:
    PerClassMetrics(num_clases=3)  # type: ignore[call-arg]
    evaluate(preds=x, target=x, num_clases=3)  # type: ignore
    evaluate(preds=x, target=x, bins=256)  # type: ignore
    compare(preds=x, baseline=x, target=x, from_logit=True)  # type: ignore
    ComputeMetrics(3, ignore_indx=0)  # type: ignore[call-arg]
    PerClassMetrics(3)(x, x, weights=x)  # type: ignore[call-arg]
    PerClassSamples(3, num_samples=9)(x, x, group=x)  # type: ignore[call-arg]


def give_wrong_values(x: list[int]) -> None:
    PerClassCurves(3, task="entities")  # type: ignore[arg-type]
    evaluate(preds=x, target=x, task="multi-label")  # type: ignore
    compare(preds=x, baseline=x, target=x, top_k="2")  # type: ignore
    evaluate(preds=None, target=x)  # type: ignore
    evaluate(preds=x, target=x).select(0.5)  # type: ignore[arg-type]


def misread_results(x: list[int]) -> None:
    print(PerClassMetrics(3)(x, x).recal)  # type: ignore[attr-defined]
    print(PerClassCurves(3)(x, x).f1)  # type: ignore[attr-defined]
    print(evaluate(preds=x, target=x).macro.auroc)  # type: ignore[attr-defined]
    print(evaluate(preds=x, target=x, slice_by=x).recall)  # type: ignore[attr-defined]
    evaluate(preds=x, target=x, slice_by=x).improved()  # type: ignore[misc]
