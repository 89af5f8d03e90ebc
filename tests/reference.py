"""SA-NCF written line by line from equations 1 to 6 of the paper. Tests and benchmarks compare against it."""

import torch
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.utils import InputType
from torch import nn
from torch.nn import functional


class LineByLineSANCF(GeneralRecommender):
    input_type = InputType.PAIRWISE

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        d = config["embedding_size"]
        self.hadamard_input, self.dropout = config["hadamard_input"], config["dropout_prob"] or 0.0
        self.user_embedding = nn.Embedding(self.n_users, d)
        self.item_embedding = nn.Embedding(self.n_items, d)
        widths = [3 * d if self.hadamard_input else 2 * d] + [2 * d] * (config["n_layers"] - 2)
        self.layers = nn.ModuleList(nn.Linear(width, 2 * d) for width in widths)
        self.output = nn.Linear(4 * d, 1)
        for name, parameter in self.named_parameters():
            if name.endswith("bias"):
                nn.init.constant_(parameter, 0.1)
            else:
                nn.init.xavier_uniform_(parameter)

    def forward(self, users, items):
        p, q = self.user_embedding(users), self.item_embedding(items)
        h = torch.cat([p, q, p * q] if self.hadamard_input else [p, q], dim=1)
        states = []
        for layer in self.layers:
            h = functional.dropout(torch.relu(layer(h)), self.dropout, self.training)  # (1)
            states.append(h)
        states = torch.stack(states, dim=1)
        affinity = states @ states.transpose(1, 2)  # (2)
        affinity = affinity * (1 - torch.eye(len(self.layers), device=h.device))
        local = torch.softmax(affinity, dim=2) @ states  # (3)
        summary = local.sum(dim=1)  # (4)
        return self.output(torch.cat([summary, h], dim=1)).squeeze(1)  # (5)

    def calculate_loss(self, interaction):
        users = interaction[self.USER_ID]
        positive, negative = (
            self(users, interaction[self.ITEM_ID]),
            self(users, interaction[self.NEG_ITEM_ID]),
        )
        return -functional.logsigmoid(positive - negative).mean()  # (6)

    def predict(self, interaction):
        return self(interaction[self.USER_ID], interaction[self.ITEM_ID])
