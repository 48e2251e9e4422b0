"""The accumulator of what became of each sample."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import torch
from torch import Tensor

from .._base.accumulator import Accumulator
from .._counting import dispatch
from .._counting.dispatch import read
from .._inputs.batch import Batch
from .._inputs.tensors import as_tensor
from .._kinds.samples import Records
from .._schema.checks import check_int
from .._schema.frames import check_rows, index_of
from .._schema.options import Options
from .checks import check_index
from .samples import Samples

if TYPE_CHECKING:
    from .._schema.annotations import ClassNames, Data, Device, Labels, OnInvalid, PerClass, Ranks


class PerClassSamples(Accumulator[Samples]):
    """Keeps each sample's true class, predicted class and margin in 8 bytes, on the device.

    A sample that is seen twice counts once, so a `DistributedSampler` needs no mask. `compute`
    refuses many more repeats than its padding has, unless `on_invalid` is "skip".

    >>> metric = PerClassSamples(class_names=["cat", "dog"], num_samples=3)
    >>> metric.update([[0.25, 0.75], [1.0, 0.0]], [0, 0], index=[2, 0])
    >>> metric.update([[0.0, 1.0]], [1], index=[1])
    >>> metric.compute().mistakes()
    [Mistake(index=2, true='cat', predicted='dog', margin=0.5)]

    Args:
        num_samples: The length of the data set.
        task: "multiclass", with up to 32,768 classes, or "binary". Each row is one decision.

    The other arguments are those of `PerClassMetrics`.
    """

    _result_type = Samples
    _expects_repeats = False  # loops that know their loader set it on their copies

    def __init__(
        self,
        num_classes: int | None = None,
        *,
        num_samples: int,
        class_names: ClassNames | None = None,
        labels: Labels | None = None,
        task: Literal["multiclass", "binary"] = "multiclass",
        ignore_index: int | str | None = None,
        class_dim: int | None = None,
        top_k: int = 1,
        threshold: PerClass = 0.5,
        from_logits: bool = False,
        zero_division: float | None = None,
        on_invalid: OnInvalid = "raise",
        sync_on_compute: bool = True,
        process_group: Ranks | None = None,
        device: Device | None = None,
    ) -> None:
        check_int("num_samples", num_samples)  # as an option, None stands for another accumulator
        super().__init__(Options.check(locals()), locals())

    def _check(self, result: Samples) -> None:
        if not self._expects_repeats:
            check_index(result)

    def update(
        self, preds: Data, target: Data, *, index: Data | None = None, mask: Data | None = None
    ) -> None:
        """Add a batch. The other arguments are as for `PerClassMetrics.update`.

        Args:
            index: Each row's position in the data set, as from `sample_index`. It may be left out
                only if the batch is the whole data set. A row whose index is out of range is
                invalid.
        """
        self._write(dispatch.update, self._read(preds, target, index, mask))

    def forward(
        self, preds: Data, target: Data, *, index: Data | None = None, mask: Data | None = None
    ) -> Samples:
        """As `update`, and return this batch alone. It takes time in proportion to the data set."""
        batch = self._read(preds, target, index, mask)
        samples = self._count_and_score(batch)
        # A smaller batch may repeat samples by chance, and another device would have to wait.
        if not torch.compiler.is_compiling() and self.device.type == "cpu":
            if len(batch.target) == self._options.num_samples:
                check_index(samples)
        return samples

    if TYPE_CHECKING:  # torch types a call of a module as `Any`

        def __call__(
            self, preds: Data, target: Data, *, index: Data | None = None, mask: Data | None = None
        ) -> Samples: ...

    def _read(self, preds: Any, target: Any, index: Any, mask: Any) -> Batch:
        kind = self._state.kind
        assert isinstance(kind, Records)
        # `read` compares the other arguments with each other.
        if not isinstance(index, Tensor) and index_of(index) is not None:
            check_rows(index=index, target=target)
        batch = read(kind, preds, target, mask, weight=None, group=None)
        return kind.with_index(batch, None if index is None else as_tensor("index", index))

    def extra_repr(self) -> str:
        """The task and the numbers of classes and samples, for `repr`."""
        return f"{super().extra_repr()}, num_samples={self._options.num_samples}"
