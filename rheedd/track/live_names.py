"""The name of the live estimator's zero, from how recent map matches and network outputs fit its azimuths."""

from collections import deque

import numpy as np

from rheedd.angles import wrap
from rheedd.measure.columns import Doubles
from rheedd.measure.model import ModelInfo
from rheedd.measure.network import NetworkOutputs
from rheedd.measure.wafer_map import Matches, WaferMap
from rheedd.track.evidence import MIN_AGREEING_SHARE, MIN_OUTPUTS, MIN_UNCONFIRMED_DEG
from rheedd.track.naming import (
    AGREES_DEG,
    AxisName,
    name_from_matches,
    name_without_half_orders,
    network_shift_deg,
)
from rheedd.track.trajectory import MIN_TURNED_DEG

MIN_MATCHES = 5  # in a row, so that no single odd frame names an axis
RECENT_S = 8.0  # over which the network must be seen to fit; longer than any shadow
MIN_TURNED_S = 2.0  # the network can misread a pattern steadily for less than this
# A name that is held needs less evidence than a new one, or the lock would flicker.
KEEPING_EASE, KEEPING_SHARE = 3.0, 0.5
MAX_OUTPUTS = 600  # half a minute of them
MAX_RUNS = 4  # a few wild frames only seem to end a run, so the names of earlier ones are kept


class LiveNames:
    """Each name belongs to one run: frames through which the estimator never lost the wafer."""

    def __init__(self, info: ModelInfo) -> None:
        self._info, self._period_deg, self._run_s = info, info.period_deg, -np.inf
        self._names: dict[float, AxisName] = {}  # by the start of the run
        # Each measurement is kept with its run and with the estimator's azimuth at its time.
        self._matches: deque[tuple[Matches, float, float]] = deque(maxlen=4 * MIN_MATCHES)
        self._outputs: deque[tuple[float, ...]] = deque(maxlen=MAX_OUTPUTS)

    def __bool__(self) -> bool:
        return bool(self._names)

    @property
    def name(self) -> AxisName | None:
        return self._names.get(self._run_s)

    @property
    def on_map(self) -> bool:
        return bool(self.name and self.name.on_map)

    def rename(self, name: AxisName | None) -> None:
        """All other names go, and so do the matches, which may be with another map."""
        self._names = {self._run_s: name} if name else {}
        self._matches.clear()

    def resume(self, run_s: float, name: AxisName, outputs: NetworkOutputs, azimuths_deg: Doubles) -> None:
        """For another estimator, which put the wafer at those azimuths at the times of those outputs."""
        self._run_s = run_s
        self.rename(name)
        rows = np.array([*vars(outputs).values(), np.full(len(outputs), run_s), azimuths_deg]).T
        self._outputs = deque(map(tuple, rows.tolist()), MAX_OUTPUTS)

    def would_recognise(self, match: Matches) -> bool:
        """Whether this match and the few before it show the map's own wafer."""
        recent = [*(earlier for earlier, *_ in self._matches), match][-MIN_MATCHES:]
        return len(recent) == MIN_MATCHES and Matches.joined(recent).recognised()

    def note(self, run_s: float, azimuth_deg: float, match: Matches | None, output: NetworkOutputs) -> None:
        self._run_s = run_s
        if match is not None:
            self._matches.append((match, run_s, azimuth_deg))
        if len(output):
            self._outputs.append(
                (*(float(column[0]) for column in vars(output).values()), run_s, azimuth_deg)
            )

    def review(self, wafer_map: WaferMap | None, *, network_counts: bool) -> None:
        """`wafer_map` is given if it is this wafer's. A name on the map is never given up."""
        if self.on_map:
            return
        name = (wafer_map and self._from_map(wafer_map)) or (
            self._from_network() if network_counts else self.name
        )
        others = [(run_s, own) for run_s, own in self._names.items() if run_s != self._run_s]
        self._names = dict(others[1 - MAX_RUNS :]) | ({self._run_s: name} if name else {})

    def _from_map(self, wafer_map: WaferMap) -> AxisName | None:
        placed = [own for own in self._matches if own[1] == self._run_s and len(own[0].fitting())]
        if len(placed) < MIN_MATCHES:
            return None
        matches = Matches.joined([match for match, *_ in placed])
        name = name_from_matches(np.array([azimuth_deg for *_, azimuth_deg in placed]), matches, wafer_map)
        return name if matches.recognised() or self.name else None

    def _from_network(self) -> AxisName | None:
        held, rows = self.name, np.array(self._outputs).reshape(-1, 7)
        *columns, _, azimuths_deg = rows[rows[:, -2] == self._run_s].T
        if len(azimuths_deg) < MIN_OUTPUTS:
            return held
        # A murky picture may fit by chance, so a first lock needs most of the recent outputs to be sure.
        lately = NetworkOutputs(*rows.T[:-2]).between(rows[-1, 0] - RECENT_S)
        if not held and len(lately.sure()) < MIN_AGREEING_SHARE * len(lately):
            return None
        outputs, half_deg = NetworkOutputs(*columns), self._period_deg / 2
        apart_deg = np.abs(wrap(outputs.azimuths_deg - azimuths_deg, half_deg))
        agreeing = outputs.is_sure & (apart_deg < AGREES_DEG + 2 * outputs.sigmas_deg)
        recent = outputs.times_s > outputs.times_s[-1] - RECENT_S
        if agreeing[recent].mean() < (KEEPING_SHARE if held else MIN_AGREEING_SHARE):
            return None
        turned_deg = float(np.ptp(azimuths_deg[agreeing]))
        if not held and (turned_deg < MIN_TURNED_DEG or outputs.span_s < MIN_TURNED_S):
            return None
        ease = KEEPING_EASE if held and held.period_deg == self._period_deg else 1
        shift_deg = network_shift_deg(azimuths_deg[agreeing], outputs[agreeing], self._period_deg, ease=ease)
        if shift_deg is not None:
            return AxisName(shift_deg, self._period_deg)
        if not held and turned_deg < MIN_UNCONFIRMED_DEG:
            return None
        return name_without_half_orders(self._info, confirmed=bool(held and held.period_deg >= half_deg))
