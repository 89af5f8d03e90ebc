"""A user's class declares no options. It gets the unknown ones, and a flag that it never reads is refused."""

from pathlib import Path

import pytest
from recbole.config import Config
from recbole.model.general_recommender import BPR

import recbole_sancf
from recbole_sancf import PairScorer, RunError
from tests.helpers import stamps


class Tempered(PairScorer):
    """It reads one option as it is built, one in training and one in ranking, and never config["noise"]."""

    def build(self, cfg):
        self.cfg, self.temperature = cfg, float(cfg["temperature"])

    def calculate_loss(self, interaction):
        return super().calculate_loss(interaction) * (self.cfg["loss_scale"] or 1)

    def score(self, user, item):
        return (user * item).sum(dim=1) / self.temperature + (0 if self.training else self.cfg["shift"] or 0)


class Biased(PairScorer):
    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.size = config["embedding_size"]
        self.bias = config["bias_weight"] if config["use_bias"] else 0

    def score(self, user, item):
        return (user * item).sum(dim=1) + self.bias * item[:, 0]


class MyBPR(BPR):
    pass


@pytest.mark.parametrize("protocol", ["paper", "recbole"])
def test_a_class_gets_whatever_it_reads_and_whenever(train, protocol):
    plain, scaled = (
        train(Tempered, protocol=protocol, temperature="0.5", loss_scale=n, shift=1) for n in (1, 3)
    )
    assert scaled.result["history"][0]["loss"] == pytest.approx(
        3 * plain.result["history"][0]["loss"], rel=0.01
    )
    assert recbole_sancf.load(plain.path, model=Tempered).config["temperature"] == 0.5


@pytest.mark.parametrize("protocol", ["paper", "recbole"])
def test_the_trial_that_shows_this_changes_no_number(train, protocol):
    own, stock = (train(model, protocol=protocol, embedding_size=8).result for model in (MyBPR, "BPR"))
    assert (own["history"], own["test_result"]) == (stock["history"], stock["test_result"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temperature": 1, "jitter": 1}, "unknown option 'jitter'"),
        ({"temperature": 1, "n_layers": 3}, "Tempered .* does not use option 'n_layers'"),
        ({"temperature": 1, "margin": 3}, "margin would have no effect"),
        ({"temperature": 1, "total_weight_decay": 1}, "does not use option 'total_weight_decay'"),
        ({"temperature": 1, "device": "cuda"}, "does not use option 'device'"),
        ({"temprature": 1}, "unknown option 'temprature'; the nearest is 'temperature'"),
    ],
)
def test_a_flag_that_nothing_read_is_refused_before_training(train, options, message):
    with pytest.raises(RunError, match=message):
        train(Tempered, **options)
    assert not Path("saved").exists()


def test_a_shared_file_may_hold_options_of_other_models(train, capsys):
    Path("shared.yaml").write_text("temperature: 1\nn_layers: 3")
    train(Tempered, config_files="shared.yaml")
    assert "Tempered does not use n_layers" in capsys.readouterr().out


def test_in_a_study_only_what_the_class_reads_counts(compare):
    alone = compare(models=[Tempered], vary={"temperature": [1, 2]})
    beside = compare(models=[Tempered, "MLP"], vary={"temperature": [1, 2]}, n_layers=2)
    assert not beside.failures
    assert stamps(alone).items() < stamps(beside).items()
    with pytest.raises(RunError, match="no model of this study uses option 'n_layers'"):
        compare(models=[Tempered], temperature=1, n_layers=2)


def test_an_option_that_is_read_under_another_counts_wherever_that_one_varies(compare, tastes, train):
    assert not compare(models=[Biased], vary={"use_bias": [False, True]}, bias_weight=2).failures
    space = {"use_bias": [False, True], "bias_weight": [1, 2]}
    assert len(recbole_sancf.tune(Biased, **tastes, space=space, epochs=1).trials) == 4
    Path("a.yaml").write_text("bias_weight: 2")
    assert train(Biased, config_files="a.yaml").config["bias_weight"] == 2


def test_a_stock_config_holds_the_defaults_of_the_base_class(tastes):
    assert Config(Biased, config_dict=tastes)["embedding_size"] == 64
