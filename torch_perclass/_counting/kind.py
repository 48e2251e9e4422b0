"""The interface that each kind of count implements. The kinds themselves are in `_kinds`."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from .._inputs.batch import Batch
from .._inputs.shapes import READERS
from .._inputs.tensors import Array
from .._schema.backend import Backend
from .._schema.counts import Counts
from .._schema.layout import Cells, Layout, Narrow, Part, Sparse, Step
from .._schema.options import Options
from .._schema.stored_counts import StoredCounts
from .decisions import Additions, Constants, Verdict

STATE_LIMIT = 8 * 2**30  # bytes; it also keeps every slot within int32


class Kind(ABC):
    """One way of counting, for one set of options. It holds no counts itself."""

    result_name: ClassVar[str] = "Scores"  # the name of the result's class in JSON
    advice_on_size: ClassVar[str] = "Pass keep_matrix=False, or use fewer groups."

    def __init__(
        self, options: Options, parts: Sequence[Part], sample_parts: Sequence[str] = ()
    ) -> None:
        """`sample_parts` names parts whose cells add up to the number of counted samples.

        An accelerator then need not tally the samples in each update, nor `Units` in each row.
        """
        self.options, self.layout = options, Layout(options, parts)
        self.class_indices = range(options.num_classes)  # the classes that a result shows
        self.sample_parts = () if options.use_weights else tuple(sample_parts)
        if 8 * self.layout.size > STATE_LIMIT:
            raise ValueError(
                f"{self.describe_size()} need {self.layout.size >> 17:,} MiB of counts; the limit "
                f"is 8 GiB. {self.advice_on_size}"
            )

    def describe_size(self) -> str:
        return f"{self.options.num_classes:,} classes in {self.layout.groups:,} group(s)"

    # From a batch to counts

    def read(self, preds: Tensor, target: Tensor) -> Batch:
        """Work out what the two are from their shapes and dtypes, or refuse them."""
        return READERS[self.options.task.name](self.options, preds, target)

    def lookups(self, device: torch.device) -> Any:
        """Any tensors that `additions` needs on a device. It reads `constants.lookups`."""
        return None

    def chunk_size(self, device: torch.device) -> int:
        """How many scores eager code counts at a time, if a whole batch takes too much memory."""
        return sys.maxsize

    def count_on_host(self, counts: Array, batch: Batch) -> list[Step] | None:
        """The NumPy calls that add the whole batch to the flat counts, or None to decline it.

        This is only a shortcut. It declines any batch with an invalid sample, so that faults are
        named and tallied in one place.
        """
        return None

    @abstractmethod
    def additions(self, batch: Batch, constants: Constants, backend: Backend) -> Additions:
        """What the batch adds, for any options and on any device, with no value read back."""

    def judge(self, batch: Batch, constants: Constants, backend: Backend) -> Verdict:
        """A verdict that is used only to find invalid samples, so its cells need not be right."""
        return self.additions(batch, constants, backend).verdict

    def keeps_sparse(self, batch: Batch) -> bool:
        """Whether the result of this batch alone should list its additions instead of all cells."""
        return False

    # From counts to a result

    def meaning_of_cells(self) -> object:
        """What two results must share, besides their shapes, for equal counts to mean the same."""
        return None

    def narrow_copy(self, counts: Array) -> Narrow | None:
        """A copy of CPU counts that is quicker to make than a plain one, if there is any."""
        return None

    @abstractmethod
    def class_counts(self, cells: Cells) -> Counts:
        """TP, FP, FN and TN of each class. Leading axes, such as groups, are kept."""

    def sparse_class_counts(self, sparse: Sparse) -> Counts | None:
        """As `class_counts`, or None if the counts must be made dense for that."""
        return None

    def outcomes(self, cells: Cells) -> Tensor:
        """The counts arranged so that the last axis holds the outcomes of one true class."""
        return cells["matrix"]

    @abstractmethod
    def check(self, stored: StoredCounts) -> None:
        """Raise `ValueError` unless some samples could have given these counts."""
