"""Exact per-class classification metrics for PyTorch."""

from ._metrics.compare import compare
from ._metrics.entity_mistakes import EntityMistake, entity_mistakes
from ._metrics.evaluate import evaluate
from ._metrics.per_class_curves import PerClassCurves
from ._metrics.per_class_metrics import PerClassMetrics
from ._metrics.per_class_samples import PerClassSamples
from ._metrics.validate import validate
from ._ranks.padding import padding_mask, sample_index
from ._results.comparison import Comparison
from ._results.curves import Curves
from ._results.gate import Gate
from ._results.history import plot_history
from ._results.samples import Samples
from ._results.scores import Scores
from ._results.slices import Slices
from ._schema.ambiguity import AmbiguousInputWarning
from ._schema.faults import InvalidInputError
from ._storage import old_releases as _old_releases
from ._storage import pickles as _pickles

__version__ = "0.4.0"
__all__ = [
    "AmbiguousInputWarning",
    "Comparison",
    "Curves",
    "EntityMistake",
    "Gate",
    "InvalidInputError",
    "PerClassCurves",
    "PerClassMetrics",
    "PerClassSamples",
    "Samples",
    "Scores",
    "Slices",
    "__version__",
    "compare",
    "entity_mistakes",
    "evaluate",
    "padding_mask",
    "plot_history",
    "sample_index",
    "validate",
]

_pickles.name_public_paths(globals()[name] for name in __all__ if name != "__version__")
_old_releases.serve_old_paths()
