"""Estimate how much weight each class gains and loses when the model's errors are put right.

Scaling up the audited errors is unbiased, but with few audits it is so noisy that the plain count
is better. So this is an empirical Bayes estimator. The model's confidences and suggestions say
where its errors should lie, and that forecast is scaled to the audited error rate. A class's true
gain or loss has a gamma distribution around its forecast, and the audits see a Poisson count of it.
The audits also decide how far the suggestions and the forecast are trusted. A class then moves from
its forecast to its audited errors as these grow in number.

Arrays are domains x classes.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from genreconf.arrays import Array

_TAIL = 0.025  # On each side of a 95% interval.
_SHAPES = 2.0 ** np.arange(0, 6.5, 0.5)  # The forecast may be off by anything from 100% to 12%.
_CAUTION = (
    2  # For intervals, the forecast's variance is taken to be this many times the fitted one.
)
_FEW_ERRORS = 8  # With fewer audited errors to test the forecast, intervals trust it less.
_GAIN_TILT, _LOSS_TILT = 0.75, -0.25  # The powers of a class's prevalence that scale its forecast.
_PRIOR_ROWS = 3  # A class that has this many rows in a domain shows half of its prevalence there.
_CLUMP = 2  # Equal answers share their error, so errors come about this many at a time.
_SPLITS = np.array([(a, b, 8 - a - b) for a in range(9) for b in range(9 - a)]) / 8
_DOMAIN_ERRORS = 10  # With this many audited errors, a domain's error rate is half its audited one.
# About one class in a domain defies the forecast, such as a class that the model has never seen.
# It then has this gamma shape, and this share of the domain's errors on top of its forecast.
_SURPRISE_SHAPE, _SURPRISE_SHARE, _MOST_SURPRISES = 0.5, 0.05, 0.1


class Audited(NamedTuple):
    """The weight that the audited errors stand for, and its sampling variance."""

    moved: Array
    variance: Array


class _Amount(NamedTuple):
    """The posterior mean and variance of a gain or a loss."""

    mean: Array
    variance: Array


@dataclass(frozen=True)
class Correction:
    """The correction of one table. The first three attributes are as in `Counts`.

    Attributes:
        sizes: The plain count.
        can_gain: For each class, whether an error can belong to it.
        row_weight: Domains x 1. The weight of a typical row of the model.
        rows_per_audit: How many of the model's rows an audit usually stands for.
    """

    model: Array
    doubt: Array
    suggested: Array
    sizes: Array
    can_gain: Array
    row_weight: Array
    rows_per_audit: float
    gains: Audited
    losses: Audited

    def estimate(self) -> Array:
        """The true classes of the model's rows. Each domain keeps its weight."""
        if not self.losses.moved.any():
            return self.model
        gain, loss = (side.amount(self._shape) for side in self._sides)
        lost = np.minimum(loss.mean, self.model)
        return self.model - lost + _totals(lost) * _shares(gain.mean)

    def interval(self) -> tuple[Array, Array]:
        """The ends of a 95% interval around `estimate`.

        Gains and losses are rare events with skewed distributions. So each gets an interval, and
        the two are combined as in Newcombe's interval for a difference.
        """
        errors = self._sides[1].events.sum()
        shape = 1 / (_CAUTION / self._shape + (_FEW_ERRORS / (errors + 2)) ** 2)
        amounts = (side.amount(shape) for side in self._sides)
        (less_gain, more_gain), (less_loss, more_loss) = map(self._reach, amounts)
        estimate, continuity = self.estimate(), self.row_weight / 2
        low = estimate - np.hypot(less_gain, more_loss) - continuity
        high = estimate + np.hypot(more_gain, less_loss) + continuity
        return np.maximum(low, 0), np.where(self.can_gain, np.minimum(high, _totals(self.model)), 0)

    @cached_property
    def _unit(self) -> Array:
        """The weight that an audited error of each domain usually stands for."""
        return self.row_weight * self.rows_per_audit

    @cached_property
    def _sides(self) -> tuple["_Side", "_Side"]:
        """The gains and the losses."""
        errors = self._errors()
        gain, loss = (
            errors * self._gain_shares(),
            errors * _shares(self.doubt * self._prevalence**_LOSS_TILT),
        )
        return self._side(gain, self.gains), self._side(loss, self.losses)

    @cached_property
    def _shape(self) -> float:
        """The gamma shape. It is large if the audits are as near the forecast as chance allows."""
        fits = [sum(side.log_likelihood(shape) for side in self._sides) for shape in _SHAPES]
        return 1 / float(_posterior(np.array(fits)) @ (1 / _SHAPES))

    @cached_property
    def _prevalence(self) -> Array:
        """How many times more common a class is in a domain than in all, if it has many rows.

        The model does not know the domain, so it favours classes that are rare there.
        """
        expected = _totals(self.sizes) * _shares(self.sizes.sum(axis=0))
        prior = _PRIOR_ROWS * self.row_weight
        return (self.sizes + prior) / (expected + prior)

    def _errors(self) -> Array:
        """The wrong weight in each domain: its share of all errors, moved towards its audits."""
        doubt, audited = _totals(self.doubt), _totals(self.losses.moved)
        share = _shares(doubt.T).T
        forecast = share * (audited.sum() + (share * self._unit).sum() / 2)  # Jeffreys's half.
        prior = _DOMAIN_ERRORS * self._unit
        return np.minimum(forecast * (audited + prior) / (forecast + prior), _totals(self.model))

    def _gain_shares(self) -> Array:
        """Errors belong to the suggested classes, to any class, or to those that lose as much.

        The audits decide the blend of the three. The last alone would correct nothing. The second
        goes by the root of a class's overall size, since models overlook small classes most.
        """
        overall = self.sizes.sum(axis=0)
        any_class = self.sizes / np.sqrt(overall).clip(1e-300)
        suggested = self.suggested * self._prevalence**_GAIN_TILT
        patterns = np.stack([suggested, any_class, self.doubt]) * self.can_gain
        patterns = _shares(np.where(_totals(patterns) > 0, patterns, patterns[1]))
        seen = self.gains.moved > 0
        errors = self.gains.moved[seen] ** 2 / self.gains.variance[seen].clip(1e-300)
        shares = _SPLITS @ patterns[:, seen] + _SURPRISE_SHARE / len(self.can_gain)
        return np.tensordot(_posterior(np.log(shares) @ errors) @ _SPLITS, patterns, 1)

    def _side(self, forecast: Array, audited: Audited) -> "_Side":
        """An error of a heavy row is still one event, so each class gets a separate unit."""
        unit = (audited.variance + self._unit**2) / (audited.moved + self._unit)
        surprise = (forecast + _SURPRISE_SHARE * _totals(forecast)) * self.can_gain
        chance = min(1 / len(self.can_gain), _MOST_SURPRISES)
        return _Side(audited.moved / unit, forecast / unit, surprise / unit, chance, unit)

    def _reach(self, amount: _Amount) -> tuple[Array, Array]:
        """How far a gamma distribution's interval reaches below and above its mean.

        The variance includes chance: which of the unaudited rows happen to be wrong.
        """
        scale = amount.variance / amount.mean.clip(1e-300) + _CLUMP * self.row_weight
        shape = amount.mean / scale
        shapes, *ends = _gamma_intervals()
        low, high = (np.interp(shape, shapes, end) * scale for end in ends)
        return (amount.mean - low).clip(0), (high - amount.mean).clip(0)


@dataclass(frozen=True)
class _Side:
    """The gains or the losses, as numbers of audited errors, each of which stands for `unit`.

    The prior is a mixture of two gamma distributions: one around the `forecast`, and, with a small
    `chance`, a wide one around `surprise`.
    """

    events: Array
    forecast: Array
    surprise: Array
    chance: float
    unit: Array

    def log_likelihood(self, shape: float) -> float:
        """How well a gamma shape explains the events."""
        return float(np.logaddexp(self._log_usual(shape), self._log_surprise).sum())

    def amount(self, shape: float) -> _Amount:
        """The posterior, as a weight."""
        usual = self._log_usual(shape)
        is_usual = np.exp(usual - np.logaddexp(usual, self._log_surprise))
        mean = second_moment = np.zeros_like(self.events)
        for share, prior_shape, prior_mean in (
            (is_usual, shape, self.forecast),
            (1 - is_usual, _SURPRISE_SHAPE, self.surprise),
        ):
            new_shape, scale = prior_shape + self.events, prior_mean / (prior_mean + prior_shape)
            mean = mean + share * new_shape * scale
            second_moment = second_moment + share * new_shape * (new_shape + 1) * scale**2
        return _Amount(mean * self.unit, (second_moment - mean**2).clip(0) * self.unit**2)

    def _log_usual(self, shape: float) -> Array:
        return np.log(1 - self.chance) + _log_negative_binomial(self.events, self.forecast, shape)

    @cached_property
    def _log_surprise(self) -> Array:
        fit = _log_negative_binomial(self.events, self.surprise, _SURPRISE_SHAPE)
        return np.log(self.chance) + fit


@cache
def _gamma_intervals() -> tuple[Array, Array, Array]:
    """Shapes, and the two ends for each. Exact quantiles for every total would be slow."""
    from scipy.special import gammaincinv  # Slow to import.

    shapes = np.geomspace(1e-4, 1e12, 4000)
    return shapes, gammaincinv(shapes, _TAIL), gammaincinv(shapes, 1 - _TAIL)


def _log_negative_binomial(events: Array, mean: Array, shape: float) -> Array:
    """The log probability of the events, without the term that depends on them alone."""
    from scipy.special import gammaln  # Slow to import.

    result, seen = -shape * np.log1p(mean / shape), events > 0
    events, mean = events[seen], mean[seen].clip(1e-300)
    result[seen] += gammaln(events + shape) - gammaln(shape) - events * np.log1p(shape / mean)
    return result


def _posterior(log_likelihoods: Array) -> Array:
    """The probabilities of some options that were equally likely beforehand."""
    return _shares(np.exp(log_likelihoods - log_likelihoods.max()))


def _totals(values: Array) -> Array:
    return values.sum(axis=-1, keepdims=True)


def _shares(values: Array) -> Array:
    return values / _totals(values).clip(1e-300)
