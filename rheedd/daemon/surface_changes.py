"""Notices when a recording or a live turn shows another mounting or reconstruction than the last did."""

import json

from rheedd.messages import Change
from rheedd.results import Analysis, Turn

SURFACE_MEMORY = "surface"


class SurfaceChanges:
    """A null mounting or reconstruction is not a change. It only means that the pictures did not show it."""

    def __init__(self, memory: str | None) -> None:
        record = json.loads(memory or "{}")
        self._mounting, self._reconstruction = (record.get(key) for key in ("mounting", "reconstruction"))

    @property
    def memory(self) -> str:
        return json.dumps({"mounting": self._mounting, "reconstruction": self._reconstruction})

    def update(self, seen: Analysis | Turn, wafer: str | None) -> Change | None:
        before = self._mounting, self._reconstruction
        if seen.mounting and seen.mounting != self._mounting:
            self._mounting, self._reconstruction = seen.mounting, None
        self._reconstruction = seen.reconstruction or self._reconstruction
        if (self._mounting, self._reconstruction) == before:
            return None
        return Change(
            wafer=wafer,
            video=seen.video if isinstance(seen, Analysis) else None,
            mounting=self._mounting,
            reconstruction=self._reconstruction,
            previous_mounting=before[0],
            previous_reconstruction=before[1],
        )
