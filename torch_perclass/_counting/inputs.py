"""Turns the arguments of `update` into a `Batch`. Shapes and dtypes decide how, never values."""

from __future__ import annotations

from typing import Any

from torch import Tensor
from torch.compiler import is_compiling

from .._inputs.batch import Batch, Text
from .._inputs.shapes import class_axis, fit, read_ragged
from .._inputs.tensors import as_tensor
from .._schema.columns import in_class_order
from .._schema.frames import check_rows, is_frame
from .._schema.options import Options
from .kind import Kind


def read(kind: Kind, preds: Any, target: Any, mask: Any, weight: Any, group: Any) -> Batch:
    """Work out what the arguments are, or refuse them."""
    options = kind.options
    tensors = type(preds) is Tensor is type(target)
    if not tensors and not is_compiling():
        check_rows(preds=preds, target=target, mask=mask, sample_weight=weight, group=group)
        if is_frame(preds) or is_frame(target):
            tables = {"target": target, "preds": preds, "mask": mask}
            target, preds, mask = (tables | in_class_order(options, tables)).values()
    tensors = tensors and (group is None or type(group) is Tensor)
    text = None if tensors and options.labels is None else Text(options)
    if (group is None) != (options.num_groups is None):
        raise ValueError(
            f"group is {'missing' if group is None else 'given'}, but the metric has "
            f"num_groups={options.num_groups}. Pass both or neither."
        )
    if weight is not None and not options.use_weights:
        fix = "Build it with use_weights=True."
        if options.task.sentences:
            fix = "Each entity counts once, so leave it out. To drop tokens, pass a mask."
        raise ValueError(f"sample_weight is given, but the metric counts no weights. {fix}")
    if text is not None and options.task.sentences:
        if (ragged := read_ragged(options, preds, target, mask, group, text)) is not None:
            return text.finish(ragged)
    preds, target = as_tensor("preds", preds, text), as_tensor("target", target, text)
    batch = kind.read(preds, target)
    if mask is not None and options.task.multilabel:  # it may go by entry
        whole = preds if preds.ndim > target.ndim else target
        mask = fit("mask", mask, whole.shape, target.shape)
        batch.mask = mask.movedim(class_axis(options, whole), -1)
    elif mask is not None:
        batch.mask = fit("mask", mask, batch.sample_shape(), target.shape)
    if weight is not None:
        batch.weight = _fit("sample_weight", weight, batch, target, options)
    if group is not None:
        group = group if text is None else as_tensor("group", group, text)
        batch.group = _fit("group", group, batch, target, options)
    return batch if text is None else text.finish(batch)


def _fit(name: str, given: Any, batch: Batch, target: Tensor, options: Options) -> Tensor:
    """Shape weights or groups to broadcast to the samples. `target` is as it was given."""
    samples = batch.sample_shape()
    if options.task.multilabel:  # they go by row, and not by entry
        return fit(name, given, samples[:-1])[..., None]
    if options.task.sentences:  # an entity has one group
        return fit(name, given, samples[:1])[:, None]
    return fit(name, given, samples, target.shape)
