"""The ends of intervals, from pooled counts or from a jackknife."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from .._scoring.names import Name
from .._scoring.tables import Tables
from .distributions import Bounds, boundary, normal_quantile, t_quantile
from .jackknife import Jackknife, Sizes, Spread, sizes_of

# Wilson's interval of a proportion


def wilson_over_samples(hits: Tensor, misses: Tensor, level: float) -> Bounds:
    """Wilson's interval as published, but for a single sample, where it covers only 79%."""
    hits, misses = hits.double(), misses.double()
    return _wilson(hits, misses, normal_quantile(level), level, hits + misses == 1)


def wilson_over_groups(
    share: Jackknife,
    sizes: Sizes,
    level: float,
    most: Tensor | float = math.inf,
    units: Tensor | None = None,
) -> Bounds:
    """Wilson's interval for as many independent samples as would vary this much.

    That is Korn and Graubard's (1998) effective sample size. Where the groups do not vary at
    all, as without a single mistake, that size is unknown, and `units` stands in.

    Args:
        share: A value between 0 and 1.
        sizes: How the groups share its denominator.
        level: The confidence.
        most: The number of samples, or Kish's count of their weights, which
            the effective size never exceeds.
        units: How many samples are known to be independent. By default, one for each group.
    """
    p = share.value.clamp(0, 1)
    size = (p * (1 - p) / share.error.square()).clamp(max=most)
    quantile = t_quantile(level, sizes.degrees)
    steady = (share.error == 0) | (p * (1 - p) == 0)
    size = size.where(~steady, sizes.effective if units is None else units)
    quantile = quantile.where(~steady, normal_quantile(level))
    low, high = _wilson(p * size, (1 - p) * size, quantile, level, ~steady)
    unknown = ((sizes.held < 2) | share.error.isinf()) & ~p.isnan()
    return low.masked_fill(unknown, 0), high.masked_fill(unknown, 1)


class Weights(NamedTuple):
    """What each set of weighted samples holds."""

    sums: Tensor
    samples: Tensor
    are_units: bool = False  # whether each sample is independent

    def kish(self, sizes: Tensor, units: Tensor | None = None) -> Tensor:
        """Kish's count of the weights in a denominator, to which each set adds `sizes`.

        A few heavy samples vary more than a test set shows, so this caps its effective size. The
        variance of single weights is estimated from that of the sets' mean weights, which is exact
        if each set is one sample. `units` is the count of the independent units, if it is known.
        """
        if self.are_units and units is not None:
            return units
        shape, held = (-1, *[1] * (sizes.ndim - 1)), sizes > 0
        samples, means = self.samples.view(shape), (self.sums / self.samples).view(shape)
        count = (sizes / means).where(held, 0).sum(0)
        squares = samples * (means * count / sizes.sum(0) - 1).square()
        return count / (1 + squares.where(held, 0).sum(0) / held.sum(0))


def _wilson(
    hits: Tensor, misses: Tensor, z: Tensor | float, level: float, corrected: Tensor
) -> Bounds:
    total = hits + misses
    spread = z * (hits * misses / total + z**2 / 4).sqrt()

    def lower(k: Tensor) -> Tensor:
        # The usual (k + z²/2 - spread) / (n + z²), in a form that is exactly 0 at k = 0.
        usual = k.square() / (total * (k + z**2 / 2 + spread))
        # After one or two events that rules out rates which often give them. As Brown, Cai and
        # DasGupta (2001) do, take a one-sided Poisson bound there: rate^k / k! = 1 - level.
        poisson = ((torch.lgamma(k + 1) + math.log1p(-level)) / k).exp() / total
        return usual.where(~corrected | (k > 2.5), usual.minimum(poisson))

    return lower(hits), 1 - lower(misses)


# The score interval of an AUROC


def auroc_over_samples(area: Tensor, error: Tensor, sizes: Tensor, level: float) -> Bounds:
    """`error` is DeLong's, and `sizes` has the negatives and the positives on its last axis."""
    return _score_interval(area, error, sizes.double(), normal_quantile(level))


def auroc_over_groups(
    area: Jackknife, delong: Tensor, sizes: Tensor, fewest: Tensor, level: float
) -> Bounds:
    """As `auroc_over_samples`, with each group's sizes.

    The more the groups vary, the less their samples count, but they count as at least `fewest`.
    """
    design_effect = (area.error / delong).square().clamp(min=1).nan_to_num(math.inf, math.inf)
    effective = (sizes.sum(0) / design_effect[..., None]).maximum(fewest)
    quantile = t_quantile(level, sizes_of(sizes).degrees.amin(-1))
    quantile = quantile.where(area.error > 0, normal_quantile(level))
    low, high = _score_interval(area.value, area.error, effective, quantile)
    unknown = area.error.isinf() & ~area.value.isnan()
    return low.masked_fill(unknown, 0), high.masked_fill(unknown, 1)


def _score_interval(area: Tensor, error: Tensor, sizes: Tensor, quantile: Tensor | float) -> Bounds:
    """Every θ that lies within so many of its own standard errors of the area.

    Their shape over θ is Newcombe's (2006), and their scale follows the estimated error. A small
    estimate is trusted only as far as enough samples are misranked to bear it out.
    """
    negatives, positives = sizes.unbind(-1)
    rest = (positives + negatives) / 2 - 1

    def variance(theta: Tensor) -> Tensor:
        pairs = 1 + rest * ((1 - theta) / (2 - theta) + theta / (1 + theta))
        return theta * (1 - theta) * pairs / (positives * negatives)

    ratio = (error.square() / variance(area)).where(error > 0, 1)
    misranked = 2 * sizes.amin(-1) * area.minimum(1 - area)
    scale = quantile**2 * ratio.maximum((misranked * ratio + 3) / (misranked + 3))

    def holds(theta: Tensor) -> Tensor:
        return (area - theta).square() <= scale * variance(theta)

    low, high = boundary(holds, area, torch.stack([0 * area, 0 * area + 1]))
    return low, high


# Our own allowances for what resampling cannot show. Each is a shift for `widened_share`.

_FAR_OUT = 10  # standard deviations, beyond which no unseen group is taken to lie


def widened_share(spread: Spread, *shifts: Tensor) -> Spread:
    """For a value between 0 and 1."""
    low, high = spread.low, spread.high
    for shift in shifts:
        low, high = low + shift.clamp(max=0), high + shift.clamp(min=0)
    return spread._replace(low=low.clamp(min=0), high=high.clamp(max=1))


def bias_of_jackknife(jackknife: Jackknife) -> Tensor:
    """Over many small classes the noise of an average cancels, and its bias does not.

    This is Quenouille's estimate of that bias.
    """
    return -((jackknife.groups - 1) * (jackknife.mean - jackknife.value)).nan_to_num(0, 0, 0)


def bias_of_areas(jackknife: Jackknife) -> Tensor:
    """With a handful of positives, the jackknife sees only half of average precision's bias."""
    return 2 * bias_of_jackknife(jackknife)


def absent_class(tables: Tables, name: Name) -> Tensor:
    """How far a macro average would move if a class that is only predicted had a recall of 1.

    A rare class is often missing from a test set by chance, and no resampling brings it back.
    """
    counts = tables.counts.map(Tensor.double)
    is_absent = tables.narrow((counts.tp + counts.fn == 0) & (counts.fp > 0))
    indices = tables.narrow(torch.arange(len(counts.tp), device="cpu"))
    absent = indices[is_absent & tables.not_ignored()]
    if name.average != "macro" or not len(absent):
        return counts.tp.new_zeros(())
    tp = counts.tp.clone()
    tp[absent[0]] = 1e-12 * counts.fp[absent[0]]  # too little to move any other value
    return (tables.with_counts(counts._replace(tp=tp))[name] - tables[name]).nan_to_num(0, 0, 0)


def unseen_failure(mean: Jackknife) -> Tensor:
    """How far a mean over groups, between 0 and 1, would move with one more at the far end.

    A few dozen images often lack the rare one on which the model fails outright.
    """
    far = _FAR_OUT * mean.error * mean.groups.sqrt()
    to_far_end = (mean.value < 0.5).double() - mean.value
    return to_far_end.clamp(-far, far) / (mean.groups + 1)


# The interval of a change, and the largest loss that a gate leaves possible


def interval_of_change(
    new: Spread, old: Spread, limits: tuple[float, float], level: float
) -> Bounds:
    """The jackknife of the difference, and what each model's own interval allows for beyond it.

    As in Newcombe's (1998) interval for paired proportions, those allowances cancel as far as the
    two models vary together.
    """
    new, old = (_within(each, limits) for each in (new, old))
    change = new.jackknife - old.jackknife
    margin = change.margin(level, change.degrees.minimum(new.groups.maximum(old.groups) - 1))
    together = (new.jackknife.deviations * old.jackknife.deviations).sum(0)
    together = (together / (new.jackknife.error * old.jackknife.error)).nan_to_num(0, 0, 0)
    apart = (1 - together).clamp(0, 1).sqrt()
    (new_down, new_up), (old_down, old_up) = new.allowance(level), old.allowance(level)
    down = margin.hypot((apart * new_down.hypot(old_up)).nan_to_num(0, math.inf))
    up = margin.hypot((apart * new_up.hypot(old_down)).nan_to_num(0, math.inf))

    least = _unseen(new, limits).maximum(_unseen(old, limits)).where(change.error == 0, 0)
    low = (change.value - down.maximum(least)).fmax(new.low - old.high)
    high = (change.value + up.maximum(least)).fmin(new.high - old.low)
    undefined = change.value.isnan()
    return low.masked_fill(undefined, math.nan), high.masked_fill(undefined, math.nan)


def _within(spread: Spread, limits: tuple[float, float]) -> Spread:
    """A value that `zero_division` stands in for could be anything."""
    low, high = map(torch.nan_to_num, (spread.low, spread.high), limits, [math.inf] * 2)
    return spread._replace(low=low, high=high)


def _unseen(spread: Spread, limits: tuple[float, float]) -> Tensor:
    """How large a change may be though no group shows it: z² / n, like the rule of three."""
    value = spread.jackknife.value
    reach = (value - spread.low).maximum(spread.high - value)
    per_sample = reach.square() * (1 / (value - limits[0]) + 1 / (limits[1] - value))
    return per_sample.fmin(reach)


_MADE_UP = 4  # units: two that gain the score's whole range, and two that lose it


def _with_made_up_units(
    gain: Tensor, error: Tensor, units: Tensor, span: float, quantile: Tensor | float
) -> Tensor:
    """The lowest gain, allowing for a failure that no unit happened to show.

    After Bonett and Price (2012), it adds made-up units. Each has the size Σn² / Σn, so its share
    of the whole is 1 over Kish's count of the real `units`.
    """
    share = 1 / units
    total = 1 + _MADE_UP * share
    centre = gain / total
    of_real = error.square() + share * (gain - centre).square()
    of_made_up = _MADE_UP * share.square() * (span**2 + centre.square())
    return centre - quantile * (of_real + of_made_up).sqrt() / total


def lowest_gain(
    gain: Tensor, error: Tensor, degrees: Tensor, units: Tensor, span: float, level: float
) -> Tensor:
    """That bound by Student's t, for the jackknife's standard error and its degrees of freedom."""
    quantile = t_quantile(level, (degrees + _MADE_UP).clamp(min=1))
    return _with_made_up_units(gain, error, units, span, quantile).nan_to_num(-span)


def growth_needed(
    reach: Tensor,
    error: Tensor,
    units: Tensor,
    span: float,
    tolerance: Tensor,
    level: float,
    power: float,
) -> Tensor:
    """How many times as many units would let an equally good model pass with the chance `power`.

    `reach` is how far the interval now reaches below the change. Of that, the standard error falls
    with the root of the number of units, and the allowances with their number.
    """
    z, for_power = normal_quantile(level), normal_quantile(2 * power - 1)
    allowance = (reach - z * error).clamp(min=0).where(error.isfinite(), 0)
    error = error.where(error.isfinite(), 0)

    def is_too_few(logarithm: Tensor) -> Tensor:
        times = logarithm.exp()
        own = error / times.sqrt()
        made_up = -_with_made_up_units(0 * own, own, units * times, span, z)
        passes = made_up.maximum(z * own + allowance / times) + for_power * own < tolerance
        # With a handful of units, the made-up ones outweigh them and pull the bound in again.
        return ~passes | (units * times < _MADE_UP)

    enough = boundary(is_too_few, torch.full_like(tolerance, -10), torch.full_like(tolerance, 30))
    return enough.exp().where(tolerance > 0, math.inf)
