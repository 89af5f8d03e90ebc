import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from recbole_sancf import RunError
from recbole_sancf.pairs import pair_matrix
from recbole_sancf.training.batches import CardSampler, NegativeSampler
from tests.helpers import trainer_for, write_dataset


@pytest.fixture(params=[NegativeSampler, CardSampler], scope="module")
def sampler(request):
    """Without a card, `CardSampler` runs its tensors on the CPU."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("recbole_sancf.training.batches.NegativeSampler", request.param)
        yield


@pytest.mark.gpu
@settings(max_examples=20)
@given(
    model=st.sampled_from(["BPR", "NeuMF"]),
    batch_size=st.sampled_from([7, 512, 10_000]),
    negatives=st.fixed_dictionaries(
        {
            "sample_num": st.integers(1, 4),
            "distribution": st.sampled_from(["uniform", "popularity"]),
            "dynamic": st.booleans(),
        }
    ),
)
def test_an_epoch_holds_each_training_row_with_true_negatives(sampler, tastes, model, batch_size, negatives):
    negatives["candidate_num"] = 2 * negatives["dynamic"]
    options = {"model": model, "train_batch_size": batch_size, "train_neg_sample_args": negatives}
    trainer = trainer_for(tastes | options)
    trainer.loaders.train.get_model(trainer.model)
    batches = list(trainer.loaders.train)
    assert len(batches) == len(trainer.loaders.train)
    assert max(map(len, batches)) <= batch_size

    epoch = {field: torch.cat([batch[field] for batch in batches]).cpu().numpy() for field in batches[0]}
    users, items, n = epoch["user_id"], epoch["item_id"], negatives["sample_num"]
    own = pair_matrix(trainer.splits.train).toarray()
    if model == "BPR":
        positive, drawn, repeats = (users, items), (users, epoch["neg_item_id"]), n
    else:
        label = epoch["label"] == 1
        positive, drawn, repeats = (users[label], items[label]), (users[~label], items[~label]), 1
    seen = np.zeros(own.shape, int)
    np.add.at(seen, positive, 1)
    assert (seen == repeats * own).all()
    assert len(drawn[1]) == n * own.sum()
    assert drawn[1].min() > 0
    assert not own[drawn].any()


def test_each_epoch_is_shuffled_anew(tastes):
    loader = trainer_for({"model": "BPR", **tastes}).loaders.train
    first, second = next(iter(loader)), next(iter(loader))
    assert not torch.equal(first["user_id"], second["user_id"])


def test_popular_negatives_follow_training_counts_alone(sampler, tmp_path):
    firsts = ["a"] + ["b"] * 4 + ["c"] * 9
    rows = [
        (user, item, time) for user, first in enumerate(firsts) for time, item in enumerate([first, "v", "t"])
    ]
    negatives = {"distribution": "popularity", "alpha": 0.5, "sample_num": 3000}
    trainer = trainer_for(
        {
            "model": "BPR",
            "time_ties": "file",
            "train_neg_sample_args": negatives,
            **write_dataset(tmp_path, "d", rows),
        }
    )
    [batch] = [batch for batch in trainer.loaders.train if batch["user_id"][0] == 1]
    drawn = trainer.splits.train.id2token("item_id", batch["neg_item_id"].numpy())
    assert set(drawn) == {"b", "c"}
    assert np.mean(drawn == "b") == pytest.approx(2 / 5, abs=0.03)


def test_a_user_without_possible_negatives_is_named(train, tmp_path):
    data = write_dataset(tmp_path, "d", [("ana", item, item) for item in range(5)])
    with pytest.raises(RunError, match="'ana' has every item"):
        train(**data, train_neg_sample_args={"distribution": "popularity"})
