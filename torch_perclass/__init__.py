"""Exact per-class classification metrics for PyTorch."""

from ._calls.entity_mistakes import EntityMistake, entity_mistakes
from ._calls.evaluate import compare, evaluate, leaderboard
from ._calls.history import plot_history
from ._calls.validate import validate
from ._comparison.comparison import Comparison
from ._comparison.gate import Gate
from ._comparison.leaderboard import Leaderboard
from ._confusion.metric import PerClassMetrics
from ._confusion.scores import Scores
from ._curves.curves import Curves
from ._curves.metric import PerClassCurves
from ._curves.point import OperatingPoint
from ._page.page import write_page
from ._ranks.padding import padding_mask, sample_index
from ._samples.metric import PerClassSamples
from ._samples.samples import Samples
from ._schema.checks import AmbiguousInputWarning
from ._schema.faults import InvalidInputError
from ._slices.slices import Slices
from ._storage import old_releases as _old_releases
from ._storage import pickles as _pickles

__version__ = "0.5.0"
__all__ = [
    "AmbiguousInputWarning",
    "Comparison",
    "Curves",
    "EntityMistake",
    "Gate",
    "InvalidInputError",
    "Leaderboard",
    "OperatingPoint",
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
    "leaderboard",
    "padding_mask",
    "plot_history",
    "sample_index",
    "validate",
    "write_page",
]

_pickles.name_public_paths(globals()[name] for name in __all__ if name != "__version__")
_old_releases.serve_old_paths()
