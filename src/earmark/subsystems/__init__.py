"""Ways to turn clips into statistics, and statistics into raw scores. A method is a list of them.

Only the interface is exported here. The concrete subsystems are `gmm`, `embedding` and `classifier`.
"""

from earmark.methods.classifier import Trace
from earmark.subsystems.interface import Subsystem, extract, layout
from earmark.subsystems.statistics import ClipStatistics

__all__ = ["ClipStatistics", "Subsystem", "Trace", "extract", "layout"]
