"""A confusion matrix from elsewhere as a snapshot."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._counting.snapshot import Snapshot
from .._inputs.tensors import as_tensor
from .._kinds import kind_for
from .._schema.classes import check_names
from .._schema.columns import Names, order_by_name, without_shared_ends
from .._schema.frames import (
    as_names,
    disagree,
    find_twins,
    folded_label,
    index_of,
    is_frame,
    ordered_categories,
)
from .._schema.layout import COUNTED
from .._schema.options import Options
from .._schema.stored_counts import MAX_TOTAL

_PREDICTED = re.compile(r"(?<![a-z])pred(s|icted|ictions?)?(?![a-z])", re.IGNORECASE)


def read(matrix: Any, class_names: Any, zero_division: float | None) -> Snapshot:
    # Without data, numbers can only be names.
    names = None if class_names is None else check_names("class_names", class_names)
    unordered = False
    if is_frame(matrix) and index_of(matrix) is not None:
        is_declared = names is not None or any(map(ordered_categories, matrix.axes))
        matrix, names = _align(matrix, names)
        unordered = not is_declared and _is_sorted_text(list(matrix.index))
    options = {"class_names": names, "zero_division": zero_division, "unordered": unordered}
    return _load(as_tensor("matrix", matrix), options)


def _is_sorted_text(classes: list[Any]) -> bool:
    """`pandas.crosstab` sorts the classes, so such an order is no scale."""
    return all(isinstance(each, str) for each in classes) and classes == sorted(classes)


def _align(frame: Any, names: Names | None) -> tuple[Any, Names | None]:
    """A DataFrame with the same classes on both axes, and their names, unless others are given.

    `pandas.crosstab` leaves out the classes that are never true, or never predicted.
    """
    _check_axes(frame)
    rows, columns = frame.index, frame.columns
    numbers = all(axis.dtype.kind in "biuf" for axis in (rows, columns))
    if not numbers and not rows.equals(columns) and set(rows).isdisjoint(columns):
        return _paired_by_name(frame), names
    if twins := find_twins(set(rows) ^ set(columns), folded_label):
        raise ValueError(
            f"The matrix has the classes {twins}, each on only one axis. Spell them alike. If they "
            "are two classes, give both axes all classes, as with .reindex(fill_value=0)."
        )
    classes = _classes(rows, columns)
    if not rows.equals(columns) or classes != list(rows):
        frame = frame.reindex(index=classes, columns=classes, fill_value=0)
    own = None if classes == list(range(len(classes))) else as_names(classes)
    if own and names and disagree(own, names):
        raise ValueError(
            f"The matrix has the classes {own!r:.60}, and class_names has them in another order, "
            f"{list(names)!r:.60}. Leave class_names out. To rename them, pass its .to_numpy()."
        )
    return frame, check_names("class_names", own) if own and names is None else names


def _paired_by_name(frame: Any) -> Any:
    """For rows such as "is cat", and columns such as "said cat"."""
    rows, columns = (tuple(as_names(axis)) for axis in (frame.index, frame.columns))
    if (order := order_by_name("matrix", columns, [without_shared_ends(rows)])) is None:
        raise ValueError(
            f"The matrix's rows {list(rows)!r:.40} and columns {list(columns)!r:.40} share no "
            "name. Name them alike. If they are in the same order, pass its .to_numpy()."
        )
    return frame.iloc[:, order]


def _classes(rows: Any, columns: Any) -> list[Any]:
    """The classes of both axes, in the first order at hand that has them all, or else sorted."""
    orders = [ordered_categories(rows), ordered_categories(columns), list(rows), list(columns)]
    for order in orders:
        if order and rows.isin(order).all() and columns.isin(order).all():
            return order
    return list(rows.union(columns))


def _check_axes(frame: Any) -> None:
    """Look for rows and columns that are not what a confusion matrix has there."""
    rows, columns = frame.index, frame.columns
    if len(rows) > 2 and isinstance(last := rows[-1], str) and last in columns[-1:]:
        cells = frame.to_numpy(float)
        by_column, by_row = (np.allclose(x[:-1].sum(0), x[-1]) for x in (cells, cells.T))
        if by_column and (by_row or last == "All"):
            raise ValueError(
                f"The matrix's last row and column, {last!r}, hold the totals of the others. Pass "
                "margins=False to pandas.crosstab, or pass the matrix's .iloc[:-1, :-1]. If they "
                "are a class, pass its .to_numpy()."
            )
    if any(axis.nlevels == 1 and axis.hasnans for axis in (rows, columns)):
        raise ValueError(
            "The matrix has a row or column for missing values. Leave it out, as pandas.crosstab "
            "does with dropna=True, or give it a name so that it counts as a class."
        )
    if _PREDICTED.search(str(rows.name)) and not _PREDICTED.search(str(columns.name)):
        raise ValueError(
            f"The matrix's rows are called {rows.name!r}; expected the true classes there. If they "
            "are the predictions, pass its .T; if not, its .rename_axis(None)."
        )


def _load(matrix: Tensor, options: dict[str, Any]) -> Snapshot:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"matrix has shape {tuple(matrix.shape)}; expected (classes, classes).")
    device, matrix = matrix.device, matrix.cpu()
    floats = matrix.double()
    if not (floats.ge(0).all() and floats.sum() < MAX_TOTAL):
        raise ValueError(
            f"matrix has values from {floats.min()} to {floats.max()}; expected counts of "
            "at least 0 that sum to less than 2**62."
        )
    weighted = bool((floats != floats.floor()).any())
    implied = {"num_classes": len(matrix), "use_weights": weighted, "keep_matrix": True}
    kind = kind_for(Options.check(options | implied))
    layout = kind.layout
    counts = matrix.new_zeros(layout.size, dtype=layout.dtype)
    layout.cells(counts)["matrix"].copy_(matrix)
    layout.split(counts)[0][0, COUNTED] = torch.nan if weighted else counts.sum()
    return Snapshot(kind, counts).to(device)
