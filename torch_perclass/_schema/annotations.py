"""The types in public signatures. Import them under `TYPE_CHECKING`: nothing needs them to run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, TypeAlias, TypedDict

import torch
from numpy.typing import ArrayLike
from typing_extensions import Required

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup
    from torch.distributed.device_mesh import DeviceMesh

    from .. import Curves, Samples, Scores

# A value for each sample. Lists may hold None, enums or sentences, which `ArrayLike` leaves out.
Data: TypeAlias = torch.Tensor | ArrayLike | Sequence[Any]
# One number, or one for each class, in order or by name.
PerClass: TypeAlias = float | torch.Tensor | ArrayLike | Mapping[Any, float]
# One or several classes or groups, by index or name, or as one bool each.
Chosen: TypeAlias = SupportsIndex | str | Iterable[Any]
# A column with a value for each row, or a DataFrame or a dict of such columns.
SliceBy: TypeAlias = Data | Mapping[Any, Data]

ClassNames: TypeAlias = Iterable[object] | Mapping[Any, object]
Labels: TypeAlias = Iterable[SupportsIndex | str]
Task: TypeAlias = Literal["multiclass", "binary", "multilabel", "entities"]
Scheme: TypeAlias = Literal["IOB2", "IOE2", "IOBES", "BILOU", "BMES"] | type  # or seqeval's class
OnInvalid: TypeAlias = Literal["raise", "defer", "skip"]
Device: TypeAlias = torch.device | str | int
Ranks: TypeAlias = "ProcessGroup | DeviceMesh"
AnyResult: TypeAlias = "Scores | Curves | Samples"


class _Decisions(TypedDict, total=False):
    class_names: ClassNames | None
    labels: Labels | None
    task: Task
    scheme: Scheme | None
    ignore_index: int | str | None
    class_dim: int | None
    top_k: int
    threshold: PerClass
    from_logits: bool
    zero_division: float | None
    on_invalid: OnInvalid
    keep_matrix: bool | None
    device: Device | None


class _Bins(TypedDict, total=False):
    score_range: tuple[float, float] | None
    bins: int | None


class MetricOptions(_Decisions, total=False):
    """The options of `PerClassMetrics`, except those about ranks."""

    num_classes: int | None
    use_weights: bool
    num_groups: int | None
    group_names: Iterable[object] | None


class ArrayOptions(MetricOptions, _Bins, total=False):
    """Those of `PerClassMetrics` and `PerClassCurves`, which calls on whole arrays pass on."""


class PerSample(TypedDict, total=False):
    mask: Data | None
    sample_weight: Data | None
    group: Data | None


class Evaluated(MetricOptions, PerSample, total=False):
    """The keywords of `evaluate` that do not change the type of its result."""

    preds: Required[Data]
    target: Required[Data]


class Binned(Evaluated, _Bins, total=False):
    """The same with `curves=True`."""


class Tested(TypedDict, total=False):
    """Likewise of `Samples.compare`."""

    group: Data | None
    level: float
    draws: int
    seed: int


class Compared(Binned, Tested, total=False):
    """Likewise of `compare`."""

    baseline: Required[Data]
    curves: bool


class TrainerOptions(_Decisions, _Bins, total=False):
    """Those that `ComputeMetrics` passes on. The Trainer gives no weights, groups or ranks."""
