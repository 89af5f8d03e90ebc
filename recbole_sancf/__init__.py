"""SA-NCF for RecBole. Importing this package is all that stock RecBole needs."""

from recbole_sancf import migrations
from recbole_sancf.bridge import registry, repairs
from recbole_sancf.errors import RunError
from recbole_sancf.evaluation.audit import Audit, audit
from recbole_sancf.evaluation.lists import Lists
from recbole_sancf.evaluation.metrics import Novelty, PaperNDCG
from recbole_sancf.models import MODELS
from recbole_sancf.models.base import EmbeddingModel, FittedModel, PairScorer, Recommender
from recbole_sancf.runs.attention import Inspection
from recbole_sancf.runs.configure import preset
from recbole_sancf.runs.load import load
from recbole_sancf.runs.run import Run
from recbole_sancf.runs.train import train
from recbole_sancf.study.compare import Study, compare
from recbole_sancf.study.tune import Tuned, tune
from recbole_sancf.version import __version__

__all__ = ["Audit", "Inspection", "Run", "RunError", "Study", "Tuned", "__version__"]
__all__ += ["audit", "compare", "load", "preset", "train", "tune"]
__all__ += ["EmbeddingModel", "FittedModel", "Novelty", "PairScorer", "PaperNDCG"]
__all__ += [model.__name__ for model in MODELS]
globals().update({model.__name__: model for model in MODELS})

repairs.apply()
registry.register(Recommender, [*MODELS, Lists], metrics=[Novelty, PaperNDCG])
migrations.alias_pickled_classes()
