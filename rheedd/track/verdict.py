"""From numbers to `locked`, `ambiguous` or `no_lock`, with a reason that a grower can act on."""

from dataclasses import dataclass, field
from typing import NamedTuple

from rheedd.angles import fold
from rheedd.measure.model import ModelInfo
from rheedd.results import MAX_LOCKED_BOUND_DEG, Cause, Fit
from rheedd.surfaces import PERIODS_DEG, SURFACES, SYMMETRIES_DEG, Lattice

SIGMAS_95 = 2.0  # the 95% bound of a Gaussian

CHECK_CROP = " (`rheedd check VIDEO`)"  # which that command leaves out
REASONS: dict[Cause, str] = {
    "dark": f"there is no pattern: the screen is dark or blank; check the shutter and the crop{CHECK_CROP}",
    "frozen": "the picture is frozen: check the camera and its software",
    "no_pattern": f"there is no pattern of streaks in the picture: check the beam and the crop{CHECK_CROP}",
    "not_turning": "there is not enough rotation: the picture does not turn, and this wafer has no map yet",
    "too_little_rotation": "there is not enough rotation: turn the wafer steadily, a whole turn if need be",
    "too_few_frames": "there are not enough frames for this speed: turn more slowly, or record faster",
    "unknown_lattice": (
        "the streaks fit no lattice that rheedd knows (square, hexagonal or rectangular): record a whole "
        f"steady turn, check the crop{CHECK_CROP}, or make a model with `rheedd label` and `rheedd train`"
    ),
    "other_surface": "the lattice is {seen}, but `surface` is {surface}",
    "disagreement": "the network and the streaks disagree about the lattice or its axes",
    "changing_speed": "the last frames could not be placed: the speed or the reconstruction is changing",
    "shadow": "a holder's shadow hides the pattern: turn the wafer out of it",
    "imprecise": f"the angle may be more than {MAX_LOCKED_BOUND_DEG:g}° off: it needs more steady rotation",
}
NOT_THIS_MODEL = (
    f"the lab's model does not recognise this pattern: check the crop{CHECK_CROP}; for another surface or "
    "chamber, leave `model` out, or make another with `rheedd label` and `rheedd train`"
)


class Estimate(NamedTuple):
    azimuth_deg: float  # from the named zero; not folded
    sigma_deg: float
    rate_deg_s: float
    rate_sigma_deg_s: float
    period_deg: float  # modulo which it is right
    lattice: Lattice | None
    on_map: bool = False  # it is right modulo 360 as well
    mounting: str | None = None


@dataclass(frozen=True)
class LockRules:
    """What counts as a lock, given the model and the `surface` setting."""

    info: ModelInfo = field(default_factory=ModelInfo)
    surface: str | None = None

    def period_deg(self, lattice: Lattice | None = None) -> float:
        """Modulo which an azimuth must be known, to be `locked`."""
        if not self.info.bundled:
            return self.info.period_deg
        if self.surface:
            return SURFACES[self.surface].period_deg
        return PERIODS_DEG[lattice] if lattice else self.info.period_deg

    def refusal(self, cause: Cause, lattice: Lattice | None = None) -> Fit:
        reason = REASONS[cause].format(seen=lattice, surface=self.surface)
        if cause == "unknown_lattice" and not self.info.bundled:
            reason = NOT_THIS_MODEL
        return Fit(cause=cause, reason=reason, lattice=lattice, period_deg=self.period_deg(lattice))

    def verdict(self, estimate: Estimate) -> Fit:
        lattice, bound_deg = estimate.lattice, SIGMAS_95 * estimate.sigma_deg
        if self.surface and lattice and lattice != SURFACES[self.surface].lattice:
            return self.refusal("other_surface", lattice)
        if not bound_deg <= MAX_LOCKED_BOUND_DEG:
            return self.refusal("imprecise", lattice)
        period_deg = min(estimate.period_deg, self.period_deg(lattice))
        locked = period_deg == self.period_deg(lattice)
        fit = Fit(
            status="locked" if locked else "ambiguous",
            reason=None if locked else self._why_ambiguous(period_deg, lattice),
            azimuth_deg=fold(estimate.azimuth_deg, period_deg),
            rate_deg_s=estimate.rate_deg_s,
            uncertainty_deg=bound_deg,
            rate_uncertainty_deg_s=SIGMAS_95 * estimate.rate_sigma_deg_s,
            period_deg=period_deg,
            lattice=lattice,
            mounting=estimate.mounting,
            map_deg=fold(estimate.azimuth_deg, 360) if estimate.on_map else None,
        )
        return self.info.on_lab_scale(fit)

    def _why_ambiguous(self, period_deg: float, lattice: Lattice | None) -> str:
        if self.info.bundled and lattice and period_deg < SYMMETRIES_DEG[lattice]:
            return (
                f"integer-order streaks cannot be told from fractional ones, so axes {period_deg:g}° apart "
                "may be swapped: name them with `rheedd name`"
            )
        return (
            f"axes {period_deg:g}° apart look alike so far: allow either, set `surface` if it is fourfold, "
            "or name them with `rheedd name`"
        )
