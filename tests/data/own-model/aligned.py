"""A model as research repositories have them, with a trainer, a property file and a helper module."""

import scipy.sparse
import torch
from recbole.model.general_recommender import BPR
from recbole.trainer import Trainer
from spread import spread


class Aligned(BPR):
    def __init__(self, cfg, dataset):
        super().__init__(cfg, dataset)
        self.spread_weight, self.warm = cfg["spread_weight"], False
        pairs = dataset.inter_matrix(form="coo")
        graph = scipy.sparse.dok_matrix(pairs.shape)
        graph._update(dict.fromkeys(zip(*pairs.coords, strict=True), 1.0))  # as in RecBole's graph models

    def calculate_loss(self, interaction):
        assert self.NEG_ITEM_ID not in interaction and self.warm
        sides = self(interaction[self.USER_ID], interaction[self.ITEM_ID])
        users, items = (torch.nn.functional.normalize(side) for side in sides)
        return (users - items).square().sum(1).mean(), self.spread_weight * (spread(users) + spread(items))


class AlignedTrainer(Trainer):
    def _train_epoch(self, train_data, epoch_idx, **options):
        self.model.warm = True
        return super()._train_epoch(train_data, epoch_idx, **options)
