"""SA-NCF for RecBole. Importing this package is all that stock RecBole needs."""

from recbole_sancf.bridge import registry, repairs
from recbole_sancf.bridge.options import preset
from recbole_sancf.errors import RunError
from recbole_sancf.evaluation.audit import audit
from recbole_sancf.evaluation.metrics import PaperNDCG
from recbole_sancf.models import CML, GMF, JRL, MLP, MODELS, NCF, ONCF, SANCF, DenseFM, TowerMLP
from recbole_sancf.models.base import PairScorer
from recbole_sancf.runs.run import Run, load
from recbole_sancf.runs.training import train
from recbole_sancf.study.comparing import Study, compare
from recbole_sancf.study.tuning import Tuned, tune
from recbole_sancf.version import __version__

__all__ = [
    "CML",
    "GMF",
    "JRL",
    "MLP",
    "NCF",
    "ONCF",
    "SANCF",
    "DenseFM",
    "PairScorer",
    "Run",
    "RunError",
    "Study",
    "TowerMLP",
    "Tuned",
    "__version__",
    "audit",
    "compare",
    "load",
    "preset",
    "train",
    "tune",
]

repairs.apply()
registry.register(models=MODELS, metrics=[PaperNDCG])
