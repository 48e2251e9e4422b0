"""Exact per-class classification metrics for PyTorch."""

from ._invalid import InvalidInputError
from ._metric import PerClassMetrics
from ._padding import padding_mask
from ._scores import Scores

__version__ = "0.1.0"
__all__ = ["InvalidInputError", "PerClassMetrics", "Scores", "__version__", "padding_mask"]
