"""Screen for breast cancer: pick a threshold for 95% sensitivity, and test it on other patients.

The threshold is chosen with 95% confidence, and set beside the cheapest one if a missed cancer
costs as much as ten false alarms. At the end, a paired test tells whether the model has a better
AUROC than the cells' radius alone.
The data is the Breast Cancer Wisconsin (Diagnostic) set of Wolberg, Street and Mangasarian.
"""

import torch
from sklearn.datasets import load_breast_cancer
from torch import nn

from torch_perclass import PerClassCurves, PerClassMetrics, compare


def trained(inputs, target):
    model = nn.Sequential(nn.Linear(inputs.shape[1], 8), nn.ReLU(), nn.Linear(8, 1), nn.Flatten(0))
    optimizer = torch.optim.Adam(model.parameters(), 0.01, weight_decay=0.01)
    for _ in range(200):
        loss = nn.functional.binary_cross_entropy_with_logits(model(inputs), target.float())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return model


def main():
    torch.manual_seed(0)
    inputs, benign = map(torch.tensor, load_breast_cancer(return_X_y=True))
    inputs, malignant = inputs.float(), 1 - benign
    train, val, test = torch.randperm(len(inputs)).chunk(3)
    inputs = (inputs - inputs[train].mean(0)) / inputs[train].std(0)

    model = trained(inputs[train], malignant[train])

    options = {"task": "binary", "from_logits": True, "class_names": ["benign", "malignant"]}
    curves = PerClassCurves(**options)(model(inputs[val]), malignant[val])
    # Without a confidence, other patients would get 95% only about half the time.
    point = curves.at(sensitivity=0.95, confidence=0.95)
    cheapest = curves.cheapest(fp=1, fn=10)
    print(f"Validation\n{curves.report(intervals=True)}\n\n{point}\n")
    print(f"The cheapest threshold\n{cheapest.report(['threshold', 'fp', 'fn'])}\n")

    # A point looks too good on the patients that chose it, so report it on others.
    metric = PerClassMetrics(threshold=point.threshold, **options)
    scores = metric(model(inputs[test]), malignant[test]).select("malignant")
    print(f"Test\n{scores.report(['sensitivity', 'specificity', 'support'], intervals=True)}")

    radius = inputs[:, :1]
    simple = trained(radius[train], malignant[train])
    comparison = compare(
        preds=model(inputs[test]),
        baseline=simple(radius[test]),
        target=malignant[test],
        curves=True,
        **options,
    )
    print(f"\nAll 30 measurements against the radius alone\n{comparison}")
    return point, scores


if __name__ == "__main__":
    main()
