"""Where a whole program's time goes, here or on more cores. docs/tuning.md has the details."""

from tilekey.lab._model_step import record_step
from tilekey.lab._programs import Step, bench, explain, tune
from tilekey.lab._results import Profile, Study

__all__ = ["Profile", "Step", "Study", "bench", "explain", "record_step", "tune"]
