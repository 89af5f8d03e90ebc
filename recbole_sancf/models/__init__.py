"""Our models. Each is a scorer on `PairScorer`, with a property file of the same name."""

from recbole_sancf.models.cml import CML
from recbole_sancf.models.dense_fm import DenseFM
from recbole_sancf.models.gmf import GMF
from recbole_sancf.models.jrl import JRL
from recbole_sancf.models.mlp import MLP
from recbole_sancf.models.ncf import NCF
from recbole_sancf.models.oncf import ONCF
from recbole_sancf.models.sancf import SANCF
from recbole_sancf.models.tower_mlp import TowerMLP

MODELS = (SANCF, MLP, TowerMLP, GMF, NCF, JRL, ONCF, DenseFM, CML)
