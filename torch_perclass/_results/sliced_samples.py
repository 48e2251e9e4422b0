"""`slice_by` for `Samples`: each slice is scored or compared as a smaller data set."""

from __future__ import annotations

from typing import Any

from .._uncertainty.grouped import Resampling
from .._uncertainty.units import Units
from .._views import sample_groups
from .._views.sample_groups import SampleRows
from .._views.slicing import by_samples
from .comparison import Comparison
from .scores import Scores
from .slices import Slices, of_comparisons, of_rows


def scores(whole: SampleRows, slice_by: Any) -> Slices[Scores]:
    def count(rows: SampleRows) -> Scores:
        return Scores(rows.views[0].scores(rows.group, **rows.options))

    def count_units(rows: SampleRows) -> Units:
        return sample_groups.units_of(rows, keep_matrix=False)

    noun = "sample" if whole.group is None else "group"
    parts = by_samples(whole, slice_by)
    return of_rows(count(whole), whole, parts, count, count_units, noun)


def compare(rows: SampleRows, resampling: Resampling) -> Comparison:
    new, old, pairing = sample_groups.for_comparison(rows)
    return Comparison(Scores(new), Scores(old), resampling, pairing)


def compare_slices(whole: SampleRows, slice_by: Any, resampling: Resampling) -> Slices[Comparison]:
    parts = by_samples(whole, slice_by)
    compared = ((key, compare(rows, resampling)) for key, rows in parts)
    return of_comparisons(compare(whole, resampling), compared)
