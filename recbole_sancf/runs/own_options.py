"""A user's own class declares no options, so a trial shows which ones it reads."""

from copy import deepcopy
from difflib import get_close_matches

import numpy as np
from recbole.model.abstract_recommender import GeneralRecommender

from recbole_sancf.bridge.config import recording, to_config
from recbole_sancf.data.snapshot import Data
from recbole_sancf.evaluation.scorer import Scorer, scoring
from recbole_sancf.options.schema import Options
from recbole_sancf.protocols import protocol_of
from recbole_sancf.runs.log import without_recbole_warnings


def keys_read(options: Options, data: Data) -> set[str]:
    """Builds a model that is thrown away, and has it compute one loss and one user's scores."""
    reads: set[str] = set()
    with options.in_scratch() as options, without_recbole_warnings():
        try:
            trainer = protocol_of(options).trainer(deepcopy(data), recording(to_config(options), reads))
            model, first = trainer.model, np.ones(1, np.int64)
            model.calculate_loss(next(iter(trainer.loaders.train)).to(options.device))
            if isinstance(model, GeneralRecommender):
                scorer = Scorer(model, data.splits.train, options.device, options.eval_batch_size)
                with scoring(scorer, seed=0):
                    scorer.pairs(first, first), scorer.rows(first)
        except Exception:  # the run itself will report it. Only a misspelling of what was read is certain
            doubtful = options.provenance.undeclared
            reads |= {key for key in doubtful if not get_close_matches(key, reads, cutoff=0.8)}
    return reads - {"device"}  # which the run sets itself
