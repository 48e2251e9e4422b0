"""The views: all that reports, plots and exports may know of a result. Start with `view`."""

from .._counting.snapshot import Snapshot
from .._schema.classes import Selection
from .entities import EntitiesView
from .scores import ScoresView


def view_of_scores(snapshot: Snapshot, selection: Selection | None = None) -> ScoresView:
    """The view that fits the counts."""
    return (EntitiesView if snapshot.options.task.sentences else ScoresView)(snapshot, selection)
