"""SA-NCF for RecBole. Importing this package is all that stock RecBole needs."""

from recbole_sancf.bridge import registry, repairs
from recbole_sancf.errors import RunError
from recbole_sancf.evaluation.metrics import PaperNDCG
from recbole_sancf.models import MODELS, SANCF
from recbole_sancf.runs.run import Run, load
from recbole_sancf.runs.training import train
from recbole_sancf.version import __version__

__all__ = ["SANCF", "Run", "RunError", "__version__", "load", "train"]

repairs.apply()
registry.register(models=MODELS, metrics=[PaperNDCG])
