"""Each option takes effect, or is refused as a flag and named in the log when a file gives it."""

from pathlib import Path

import pytest
import yaml
from recbole.quick_start import run_recbole

from recbole_sancf import RunError
from recbole_sancf.options.parse import nested
from recbole_sancf.runs.configure import configure
from tests.helpers import INPUTS, config_for, write_dataset

GIVEN = {"dataset": "a.csv", "test_path": "b.csv"}
STOCK_FILE = "eval_args:\n  split: {RS: [8, 1, 1]}\n  mode: full\n"


@pytest.mark.parametrize(
    ("key", "value", "others"),
    [
        ("rm_dup_inter", None, {}),
        ("train_neg_sample_args.alpha", 0.5, {"eval_args.mode": "pop100"}),
        ("train_neg_sample_args.candidate_num", 5, {}),
        ("eval_args.group_by", "none", {}),
        ("save_dataset", True, {}),
        ("MAX_ITEM_LIST_LENGTH", 5, {}),
        ("margin", 0.1, {}),
        ("alpha", 0.1, {"model": "NCF"}),
        ("require_pow", True, {}),
        ("valid_metric_bigger", False, {}),
        ("tail_ratio", 0.5, {}),
        ("eta", 0.5, {}),
        ("user_inter_num_interval", "[5,inf)", GIVEN),
        ("eval_args.split", {"RS": [8, 1, 1]}, GIVEN),
    ],
)
def test_an_idle_option_is_refused_as_a_flag_and_named_from_a_file(key, value, others):
    with pytest.raises(RunError, match=f"{key} would have no effect"):
        config_for({**others, key: value})
    Path("a.yaml").write_text(yaml.safe_dump({"protocol": "paper", **nested(key, value)}))
    [remark] = configure(others, ["a.yaml"]).provenance.remarks()
    assert remark.startswith(f"no effect from {key}")


@pytest.mark.parametrize("model", ["Pop", "EASE", "ItemKNN"])
def test_a_model_that_does_not_train_takes_the_flags_of_those_that_do(train, model, capsys):
    plain, flagged = train(model), train(model, epochs=3, seed=1, learning_rate=0.1, train_batch_size=8)
    assert plain.test_result == flagged.test_result
    assert "no effect from epochs, learning_rate, seed, train_batch_size" in capsys.readouterr().out


@pytest.mark.parametrize("protocol", ["paper", "full", "recbole"])
def test_a_runs_own_config_draws_no_remark(train, protocol):
    run = train("GMF", protocol=protocol)
    assert configure({}, [run.path / "config.yaml"]).provenance.remarks() == []


def test_stock_bpr_says_that_it_has_no_preset(tastes, train, caplog):
    train("BPR", preset="tuned")
    assert "no effect" not in caplog.text
    run_recbole("BPR", config_dict={**tastes, "preset": "tuned", "epochs": 1})
    assert "no effect from preset" in caplog.text


@pytest.mark.parametrize("protocol", ["paper", "recbole"])
def test_a_data_path_with_its_own_ml_100k_wins(train, tmp_path, protocol):
    rows = [(user, (user + step) % 20, step) for user in range(5) for step in range(10)]
    assert (
        train("Pop", **write_dataset(tmp_path, "ml-100k", rows), protocol=protocol).result["counts"]["users"]
        == 5
    )


def test_a_key_given_twice_is_refused_with_both_lines():
    Path("a.yaml").write_text("eval_args:\n  mode: full\nepochs: 1\neval_args:\n  order: RO\n")
    with pytest.raises(RunError, match="'eval_args' is given twice, on lines 1 and 4"):
        config_for({"protocol": "paper"}, ["a.yaml"])


def test_a_file_with_eval_args_needs_a_protocol_and_wins_under_either():
    Path("a.yaml").write_text(STOCK_FILE)
    with pytest.raises(RunError, match=r"a\.yaml.*--protocol=recbole.*--protocol=paper"):
        config_for({}, ["a.yaml"])
    for protocol, order in {"paper": "TO", "recbole": "RO"}.items():
        args = config_for({"protocol": protocol}, ["a.yaml"])["eval_args"]
        assert (args["split"], args["mode"]["test"], args["order"]) == ({"RS": [8, 1, 1]}, "full", order)


@pytest.mark.parametrize(
    ("before", "after"), [("paper", "full"), ("full", "paper"), ("paper", "recbole"), ("recbole", "paper")]
)
def test_a_flags_protocol_replaces_what_came_from_the_files(before, after):
    own = {"model": "BPR", "dataset": str(INPUTS / "clean.csv"), "learning_rate": 0.3, "topk": [10, 20]}
    Path("a.yaml").write_text(yaml.safe_dump(configure({**own, "protocol": before}).values()))
    assert (
        configure({"protocol": after}, ["a.yaml"]).values() == configure({**own, "protocol": after}).values()
    )
