import helper

import recbole_sancf


class Scaled(recbole_sancf.PairScorer):
    def build(self, config):
        pass

    def score(self, user, item):
        return helper.scaled((user * item).sum(dim=1))
