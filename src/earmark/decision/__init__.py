"""From scores to a name, "unknown" and a probability."""

from earmark.decision.calibration import FALSE_ACCEPT, Calibration, Verdict, circumstances, require_rate

__all__ = ["FALSE_ACCEPT", "Calibration", "Verdict", "circumstances", "require_rate"]
