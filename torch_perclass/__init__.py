"""Exact per-class classification metrics for PyTorch."""

from ._metrics.per_class_metrics import PerClassMetrics
from ._ranks.padding import padding_mask
from ._results.scores import Scores
from ._schema.ambiguity import AmbiguousInputWarning
from ._schema.faults import InvalidInputError
from ._storage import pickles as _pickles

__version__ = "0.1.0"
__all__ = [
    "AmbiguousInputWarning",
    "InvalidInputError",
    "PerClassMetrics",
    "Scores",
    "__version__",
    "padding_mask",
]

_pickles.name_public_paths(globals()[name] for name in __all__ if name != "__version__")
_pickles.serve_old_paths()
