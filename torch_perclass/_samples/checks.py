"""Whether the indices of `Samples` can be right, and whether others or a data set match them."""

from __future__ import annotations

from collections.abc import Mapping, Sized
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .._ranks.sync import rank_and_world
from .._schema.checks import unwrap
from .._schema.faults import InvalidInputError
from .._schema.layout import FIRST_FAULT

if TYPE_CHECKING:
    from .samples import Row, Samples

_FEW_REPEATS = 64  # padding alone may repeat a tiny data set

_FEW_SAMPLES = 8  # fewer may all come twice by chance

_USUAL_BATCH, _HUGE_BATCH = 256, 4096  # rows on one rank


def check_index(samples: Samples) -> None:
    """Refuse repeats that a loader's padding does not explain, since they lower every score.

    Of rows with one index, only the worst is kept.
    """
    if samples._options.on_invalid == "skip":
        return
    own, length = samples._on_cpu, len(samples._records)
    missing, repeated = int(own.num_missing), int(own.num_repeated)
    if not _index_looks_wrong(own._records, missing, repeated):
        return
    found = f"num_samples is {length:,}, and "
    if missing:
        found = f"{missing:,} of the {length:,} samples were never seen, while "
    raise InvalidInputError(
        f"{found}{repeated:,} rows repeated another's index. Call reset() between epochs and "
        "models. index must be each row's position in the whole data set, as from "
        "sample_index(loader, step), and not in the batch or on the rank. If the repeats are a "
        "loader's padding, pass mask=padding_mask(loader, step). If they are meant, pass "
        "on_invalid='skip' to keep each sample's row with the largest margin. This error's "
        ".scores has that result.",
        samples,
    )


def _index_looks_wrong(records: Tensor, missing: int, repeated: int) -> bool:
    """Whether masks and padding cannot explain the missing samples and the repeated rows.

    A `DistributedSampler` pads with fewer rows than there are ranks, and Accelerate with up to a
    batch on each rank. The size of a batch is not known here.
    """
    length, ranks = len(records), rank_and_world()[1]
    if ranks == 1 and repeated >= length - missing >= _FEW_SAMPLES:  # a whole second pass
        return True
    usual_padding = _FEW_REPEATS if ranks == 1 else _USUAL_BATCH * ranks
    most_padding = min(max(usual_padding, length / 4), _HUGE_BATCH * ranks)
    if repeated >= min(most_padding, max(_FEW_REPEATS, 0.9 * length)):
        return True
    if not missing or repeated < max(2, ranks):
        return False
    # An index that counts within the batch or the rank never reaches the end of the data set.
    stops_short = repeated >= missing > 1 and not records[-missing:].any()
    return stops_short or min(missing, repeated) >= (length - missing) / 4


def contradict(first: Samples, second: Samples) -> bool:
    """Whether one holds all the other's samples, with other records.

    A part of a sum lacks samples and may repeat a padded one, so only a full overlap tells.
    """
    both = first._counted & second._counted
    is_within = int(both.sum()) == min(int(first.num_samples), int(second.num_samples)) > 1
    return is_within and not torch.equal(first._records[both], second._records[both])


def check_earlier(samples: Samples, since: Samples) -> None:
    """It may hold more samples, and invalid ones, which it did not have right."""
    _check_same_targets(samples, since, "since")
    if unseen := int((samples._counted & (since._records < FIRST_FAULT)).sum()):
        raise ValueError(
            f"since lacks {unseen:,} of these samples, so it is not known whether it had them "
            "right. Count both models on the same samples."
        )
    if unlike := samples._options.differences(since._options, ["top_k"]):
        raise ValueError(
            f"since has another rule for what is a mistake: {unlike}. Count both alike."
        )


def check_same_samples(samples: Samples, baseline: Samples, name: str = "baseline") -> None:
    _check_same_targets(samples, baseline, name)
    if len(ids := (samples._counted != baseline._counted).nonzero()[:, 0]):
        raise ValueError(
            f"{len(ids):,} samples were counted for only one of the two models, first index "
            f"{int(ids[0])}. Count both on the same samples."
        )


def _check_same_targets(samples: Samples, other: Samples, name: str) -> None:
    mine, theirs = (each._with(selection=None).class_names for each in (samples, other))
    if len(samples._records) != len(other._records) or mine != theirs:
        unlike = samples._options.differences(
            other._options, ["num_samples", "num_classes", "class_names"]
        )
        raise ValueError(f"{name} must hold the same samples and classes, but {unlike}.")
    differs = samples._true_and_predicted()[0] != other._true_and_predicted()[0]
    if len(ids := (differs & samples._counted & other._counted).nonzero()[:, 0]):
        raise ValueError(
            f"{len(ids):,} samples have another true class in {name}, first index "
            f"{int(ids[0])}. Count both models with the same targets and index."
        )


def check_is_data_set(data: Any) -> None:
    if isinstance(data, str | bytes) or not hasattr(data, "__getitem__"):
        fix = " Pass its .dataset." if hasattr(data, "dataset") else ""
        raise TypeError(f"data is {type(data).__name__}; expected a data set of samples.{fix}")
    if hasattr(data, "keys") and any(isinstance(key, str) for key in data.keys()):
        raise TypeError(
            f"data is a {type(data).__name__} with named columns; expected a data set in which "
            "data[index] is a sample. Pass the column of images or texts, as a list."
        )


def check_length(samples: Samples, data: Any) -> None:
    """Refuse what cannot be the data set that was counted, such as the one for training."""
    check_is_data_set(data)
    if isinstance(data, Sized) and not isinstance(data, Mapping):
        if len(data) > len(samples._records) or samples._records[len(data) :].any():
            raise ValueError(
                f"data has {len(data):,} items, but num_samples is {len(samples._records):,}. "
                "Pass the data set that was counted, so that data[index] is that sample."
            )


def _possible_labels(item: Any) -> list[Any]:
    if isinstance(item, Mapping):
        return [unwrap(item.get("label", item.get("labels")))]
    return [unwrap(each) for each in item[1:]] if isinstance(item, tuple | list) else []


def check_labels(samples: Samples, rows: list[Row], items: list[Any]) -> None:
    """Items with a label show whether the index led to the samples that were counted."""
    values = samples._options.labels or range(samples._options.num_classes)
    # Items may hold a site or their index too, so one column with the counted labels is enough.
    columns = [
        column
        for column in zip(*map(_possible_labels, items), strict=False)
        if all(type(x) is type(values[0]) and x in values for x in column)
    ]
    counted, indices = tuple(values[row.true] for row in rows), tuple(row.sample for row in rows)
    others = [column for column in columns if column != indices]
    if counted in columns or not others:
        return
    given = others[0]
    row, label = next((r, x) for r, x in zip(rows, given, strict=True) if x != values[r.true])
    raise ValueError(
        f"data[{row.sample}] has the label {label!r}, but that sample was counted with the target "
        f"{values[row.true]!r}, so these are probably other images or texts. Check the index "
        "that update got, and that this is the same data set. If you changed the labels on "
        "purpose, pass the images alone or the texts alone, as a list or as a dict by index."
    )
