"""Decides for each task whether preds and target are scores or labels, by shape and dtype."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from .._schema.layout import MAYBE_ONE_HOT, TWO_CLASS_AXES
from .._schema.options import Options
from .batch import Batch
from .tensors import as_tensor

Shape = tuple[int, ...]


def _read_multiclass(options: Options, preds: Tensor, target: Tensor) -> Batch:
    shape, classes = preds.shape, options.num_classes
    floats = preds.is_floating_point()
    if floats and len(shape) == 2 and options.class_dim is None:
        # A shortcut for the usual batch. For a small one, the checks below cost more than counting.
        if shape[1] == classes and target.shape == (shape[0],):
            return Batch(preds, target, 1)

    if floats or (options.class_dim or 0) in range(-len(shape), len(shape)):
        axis = class_axis(options, preds)
        size = shape[axis] if shape else 1
    else:  # class_dim describes scores, so integer labels need not have that axis
        axis = size = 0
    if floats and size == classes:
        samples = without(shape, axis)
        soft = len(shape) > 1 and target.shape == shape
        with_axis = (*shape[:axis], 1, *shape[axis + 1 :])
        if soft or target.shape in (samples, with_axis) or _lost_batch_axis(target.shape, samples):
            doubt = _doubt_of_axis(options, shape) if soft or target.shape == shape[:-1] else None
            return Batch(preds, target if soft else _reshape(target, samples), axis, doubt=doubt)

    if (not floats or len(shape) <= 1 or size == 1) and shapes_match(shape, target.shape):
        if options.top_k > 1:
            raise ValueError(
                f"top_k={options.top_k} needs float scores with a class axis of size {classes}, "
                f"but preds are labels: {show(preds)}. Pass the model's scores."
            )
        return pair(preds, target, MAYBE_ONE_HOT if len(shape) > 1 and size == classes else None)

    if floats and len(shape) > 1 and shape[-1] == classes and target.shape in (shape[:-1], shape):
        fix = "The class axis seems to be the last: pass class_dim=-1."
    elif floats and shape[1:2] == (classes,) and target.shape in (without(shape, 1), shape):
        fix = "The class axis seems to be axis 1: pass class_dim=1."
    elif not floats and size == classes:
        fix = "Integer preds are always labels; if they are scores or one-hot, pass preds.float()."
    elif floats and len(shape) > 1 and shapes_match(shape, target.shape):
        fix = (
            "If each value is the probability or logit of one class, use task='binary'. If they "
            "are whole numbers, pass preds.long(). Otherwise check num_classes."
        )
    else:
        fix = "Check num_classes, class_dim and the order of the arguments; nothing is broadcast."
    raise ValueError(
        f"preds are {show(preds)} and target is {show(target)}. Expected float scores with "
        f"{classes} classes on axis {axis} and a target without that axis, or labels of one "
        f"shape. {fix}"
    )


def _read_binary(options: Options, preds: Tensor, target: Tensor) -> Batch:
    if not shapes_match(preds.shape, target.shape) and not preds.numel() == target.numel() == 1:
        raise ValueError(
            f"preds are {show(preds)} and target is {show(target)}. task='binary' expects one "
            "score or label for each target. For two scores per sample, use task='multiclass'."
        )
    if preds.ndim > 1 and preds.shape == target.shape and 2 in (preds.shape[1], preds.shape[-1]):
        return pair(preds, target, MAYBE_ONE_HOT)
    return pair(preds, target)


def _read_multilabel(options: Options, preds: Tensor, target: Tensor) -> Batch:
    if _lost_batch_axis(target.shape, preds.shape):
        target = target[None]
    elif _lost_batch_axis(preds.shape, target.shape):
        preds = preds[None]
    shape, labels = preds.shape, options.num_classes
    axis = class_axis(options, preds)
    if shape == (0,) == target.shape:
        return Batch(preds.reshape(0, labels), target.reshape(0, labels))
    if shape != target.shape or not shape or shape[axis] != labels:
        raise ValueError(
            f"preds are {show(preds)} and target is {show(target)}. task='multilabel' expects "
            f"one shape for both, with {labels} labels on axis {axis}. Pass a multi-hot target, "
            "and class_dim=-1 if the labels are on the last axis."
        )
    doubt = _doubt_of_axis(options, shape)
    return Batch(preds.movedim(axis, -1), target.movedim(axis, -1), doubt=doubt)


READERS = {"multiclass": _read_multiclass, "binary": _read_binary, "multilabel": _read_multilabel}


def class_axis(options: Options, preds: Tensor) -> int:
    if preds.ndim <= 1:
        return 0
    if options.class_dim is None:
        return 1
    if not -preds.ndim <= options.class_dim < preds.ndim:
        raise ValueError(
            f"class_dim is {options.class_dim}, but preds are {show(preds)}; "
            f"expected an axis from {-preds.ndim} to {preds.ndim - 1}."
        )
    return options.class_dim % preds.ndim


def pair(preds: Tensor, target: Tensor, doubt: int | None = None) -> Batch:
    """A batch of two tensors whose shapes match. Both get the shape with fewer axes."""
    shape = preds.shape if preds.ndim < target.ndim else target.shape
    return Batch(_reshape(preds, shape), _reshape(target, shape), doubt=doubt)


def fit(name: str, given: Any, shape: Shape, target: Shape = ()) -> Tensor:
    """Make an argument broadcast to `shape`. It must have that shape, or its leading axes."""
    tensor = as_tensor(name, given)
    own: Shape = tensor.shape
    if own == shape:
        return tensor
    if len(own) > len(shape) and shapes_match(own, shape):
        return tensor.reshape(shape)
    if own == shape[: len(own)]:
        return tensor.reshape((*own, *[1] * (len(shape) - len(own))))
    # It may have an axis of size 1 that the target came with.
    if own == target[: len(own)] and shapes_match(target, shape):
        return fit(name, tensor, target).expand(target).reshape(shape)
    raise ValueError(
        f"{name} has shape {tuple(own)}; expected {tuple(shape)} or its leading axes. "
        "Nothing else is broadcast: expand it first."
    )


def shapes_match(a: Shape, b: Shape) -> bool:
    """Whether two shapes are equal, give or take one axis of size 1."""
    short, long = (a, b) if len(a) < len(b) else (b, a)
    return a == b or any(n == 1 and without(long, i) == short for i, n in enumerate(long))


def _lost_batch_axis(squeezed: Shape, shape: Shape) -> bool:
    """Whether `squeezed` is `shape` without its first axis, as after squeezing a batch of one."""
    return (1, *squeezed) == tuple(shape)


def without(shape: Shape, axis: int) -> Shape:
    return (*shape[:axis], *shape[axis + 1 :])


def _reshape(tensor: Tensor, shape: Shape) -> Tensor:
    return tensor if tensor.shape == shape else tensor.reshape(shape)


def show(tensor: Tensor) -> str:
    return f"{tensor.dtype} of shape {tuple(tensor.shape)}"


def _doubt_of_axis(options: Options, shape: Shape) -> int | None:
    """The mark for scores whose last axis could hold the classes as well as their axis 1."""
    fits_both = options.class_dim is None and len(shape) > 2 and shape[-1] == options.num_classes
    return TWO_CLASS_AXES if fits_both else None
