import time

import pytest

import recbole_sancf
from recbole_sancf.models.gmf import GMF


@pytest.fixture
def all_is_long(monkeypatch):
    for name in ("_LITTLE_WORK", "_LONG", "_SECONDS_TO_WATCH"):
        monkeypatch.setattr(f"recbole_sancf.runs.forecast.{name}", 0)


class SlowToRank(GMF):
    def full_sort_predict(self, interaction):
        time.sleep(0.004 * len(interaction))
        return super().full_sort_predict(interaction)


def log_of(run):
    return (run.path / "train.log").read_text()


def test_it_comes_within_the_first_epoch_and_names_the_way_out(train, all_is_long):
    log = log_of(train(SlowToRank, protocol="recbole", train_batch_size=64))
    assert log.count("expected") == 1
    assert log.index("--eval_args.mode.valid=uni100") < log.index("epoch   1")
    assert "uni100" not in log_of(train(SlowToRank))


@pytest.mark.parametrize(
    ("model", "protocol"), [("MultiVAE", "recbole"), ("LightGCN", "full"), ("CML", "paper")]
)
def test_it_changes_no_number(train, request, model, protocol):
    without = train(model, protocol=protocol, epochs=2)
    request.getfixturevalue("all_is_long")
    forecast = train(model, protocol=protocol, epochs=2)
    assert ("expected" in log_of(without), "expected" in log_of(forecast)) == (False, True)
    assert forecast.result["history"] == without.result["history"]
    assert recbole_sancf.load(forecast.path).test_result == without.test_result
