"""The back end: from the subsystems' raw scores to a name, "unknown" and a probability."""

from earmark.backend.backend import Backend
from earmark.backend.calibration import Calibration, Quality
from earmark.backend.decision import FALSE_ACCEPT, Decision, require_rate

__all__ = ["FALSE_ACCEPT", "Backend", "Calibration", "Decision", "Quality", "require_rate"]
