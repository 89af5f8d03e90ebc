"""Our models. Each is a scorer on `PairScorer`, with a property file of the same name."""

from recbole_sancf.models.sancf import SANCF

MODELS = (SANCF,)
