"""The lead is how far the wafer turns between `now` and rest:

    speed × latency + speed² / (2 × deceleration)

It comes from the settings, or from calibration trials, which override them. Ordinary stops add a limited
correction that applies only at their own speed, because 50 ms is lost in the noise at 1 rpm and is 3° at 10
rpm.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from rheedd.messages import Lead
from rheedd.stop.settings import StopSettings

SAME_SPEED_SHARE = 0.15
CALIBRATION_TRIALS = 24
LEARNED_TRIALS = 40
LEARN_FROM = 8  # the correction uses this many recent stops at one speed
MAX_LEARNED_S = 0.25
MAX_STEP_DEG = 0.4  # each measured stop can change the lead by this much at most
MAX_RESIDUAL_S = 0.5  # a larger error has some other cause than the lead

# Standard deviations of the prior, before any calibration.
ANY_LATENCY_S = 10.0
ANY_BRAKING_S2_DEG = 0.2
SET_BRAKING_SHARE = 0.1


class Trial(BaseModel):
    """One measured stop."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    speed_deg_s: float = Field(gt=0)
    travel_deg: float
    bound_deg: float = Field(gt=0)


@dataclass(frozen=True)
class Travel:
    """The lead at one speed."""

    angle_deg: float
    bound_deg: float
    duration_s: float  # also how much the angle grows with the speed


@dataclass(frozen=True)
class LeadModel:
    settings: StopSettings
    calibration: tuple[Trial, ...] = ()
    learned: tuple[Trial, ...] = ()

    @property
    def known(self) -> bool:
        is_set = self.settings.latency_s is not None and self.settings.deceleration_deg_s2 is not None
        return is_set or bool(self.calibration)

    def travel(self, speed_deg_s: float) -> Travel:
        (latency_s, braking), covariance = self._base
        powers = np.array([speed_deg_s, speed_deg_s**2])
        return Travel(
            angle_deg=self._base_deg(speed_deg_s) + self._correction_s(speed_deg_s) * speed_deg_s,
            bound_deg=2 * math.sqrt(max(powers @ covariance @ powers, 0.0)),
            duration_s=max(float(latency_s + 2 * braking * speed_deg_s), 0.0),
        )

    def with_calibration(self, trial: Trial, restart: bool) -> "LeadModel":
        earlier = () if restart else self.calibration
        return LeadModel(self.settings, (*earlier, trial)[-CALIBRATION_TRIALS:])

    def with_learned(self, trial: Trial) -> "LeadModel":
        if not self.settings.learn_lead or abs(self._residual_s(trial)) > MAX_RESIDUAL_S:
            return self
        return LeadModel(self.settings, self.calibration, (*self.learned, trial)[-LEARNED_TRIALS:])

    def report(self) -> Lead:
        """Trials at one speed cannot separate latency from braking, so the latency then includes both."""
        settings = self.settings
        if not self.known:
            return Lead(latency_s=settings.latency_s, deceleration_deg_s2=settings.deceleration_deg_s2)
        latency_s, braking = self._base[0]
        speed = self.calibration[-1].speed_deg_s if self.calibration else None
        one_speed = speed and len(_near(self.calibration, speed)) == len(self.calibration)
        only_at = speed if one_speed and settings.deceleration_deg_s2 is None else None
        if only_at:
            latency_s, braking = self._base_deg(only_at) / only_at, 0.0
        return Lead(
            latency_s=latency_s + (self._correction_s(self.learned[-1].speed_deg_s) if self.learned else 0.0),
            deceleration_deg_s2=1 / (2 * braking) if braking > 0 else None,
            only_at_deg_s=only_at,
            uncertainty_deg=self.travel(speed).bound_deg if speed else None,
            calibration_stops=len(self.calibration),
            learned_stops=len(self.learned),
        )

    @cached_property
    def _base(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """(latency, 1 / (2 × deceleration)) and their covariance, by Bayesian linear regression.

        The settings are the prior's mean. Without trials they are taken to be exact.
        """
        deceleration = self.settings.deceleration_deg_s2
        prior = np.array([self.settings.latency_s or 0.0, 1 / (2 * deceleration) if deceleration else 0.0])
        if not self.calibration:
            return prior, np.zeros((2, 2))
        spread = [ANY_LATENCY_S, SET_BRAKING_SHARE * prior[1] if deceleration else ANY_BRAKING_S2_DEG]
        powers = np.array([[trial.speed_deg_s, trial.speed_deg_s**2] for trial in self.calibration])
        residuals = np.array([trial.travel_deg for trial in self.calibration]) - powers @ prior
        weights = np.array([_weight(trial, self.calibration) for trial in self.calibration])
        covariance = np.linalg.inv(powers.T * weights @ powers + np.diag(np.power(spread, -2.0)))
        change = covariance @ (powers.T * weights @ residuals)
        # The covariance is scaled up if the trials scatter more than their bounds predict.
        misfit = weights @ (residuals - powers @ change) ** 2 / max(len(weights) - 1, 1)
        return prior + change, covariance * max(misfit, 1.0)

    def _base_deg(self, speed_deg_s: float) -> float:
        latency_s, braking = self._base[0]
        return float(latency_s * speed_deg_s + braking * speed_deg_s**2)

    def _residual_s(self, trial: Trial) -> float:
        return (trial.travel_deg - self._base_deg(trial.speed_deg_s)) / trial.speed_deg_s

    def _correction_s(self, speed_deg_s: float) -> float:
        trials = _near(self.learned, speed_deg_s)[-LEARN_FROM:] if self.settings.learn_lead else ()
        if not trials:
            return 0.0
        weights = [_weight(trial, trials) for trial in trials]
        # A weighted median. Where it is not clear-cut, as with two stops, the value nearest zero is taken.
        residuals_s = [self._residual_s(trial) for trial in trials]
        low_s, high_s = np.quantile(residuals_s, (0.4, 0.6), weights=weights, method="inverted_cdf")
        typical_s = float(np.clip(0.0, low_s, high_s))
        # An error within the measurements' bound is not corrected, or noise would spoil a correct lead.
        bound_s = 2 / math.sqrt(sum(weights)) / speed_deg_s
        if abs(typical_s) <= bound_s:
            return 0.0
        limit_s = min(MAX_LEARNED_S, len(trials) * MAX_STEP_DEG / speed_deg_s)
        return max(-limit_s, min(limit_s, typical_s * (1 - (bound_s / typical_s) ** 4)))


def _near(trials: tuple[Trial, ...], speed_deg_s: float) -> tuple[Trial, ...]:
    return tuple(trial for trial in trials if abs(trial.speed_deg_s / speed_deg_s - 1) <= SAME_SPEED_SHARE)


def _weight(trial: Trial, among: tuple[Trial, ...]) -> float:
    """1 / variance. Half of the variance is the picture's bias, which repeated stops do not average out."""
    repeats = len(_near(among, trial.speed_deg_s))
    return 1 / ((trial.bound_deg / 2) ** 2 * (1 + repeats) / 2)
