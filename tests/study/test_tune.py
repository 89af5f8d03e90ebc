import math
from pathlib import Path

import pandas as pd
import pytest
import yaml
from optuna.distributions import CategoricalDistribution, FloatDistribution

import recbole_sancf
from recbole_sancf import RunError
from recbole_sancf.models import MODELS
from recbole_sancf.options.properties import read_properties
from recbole_sancf.study import search
from recbole_sancf.study import trials as trial_runs
from recbole_sancf.study.datasets import Datasets
from recbole_sancf.study.plan import plan_rows
from recbole_sancf.study.request import Request
from recbole_sancf.study.space import space_of, starting_point
from recbole_sancf.training.trainer import ResumableTrainer
from run_recbole_sancf import main
from tests.helpers import COUNTS, INPUTS, flags

pytestmark = pytest.mark.usefixtures("quick_studies")


@pytest.fixture
def tune(tastes):
    def run(model="BPR", **options):
        return recbole_sancf.tune(model, **{**tastes, "epochs": 1, "output_dir": "search", **options})

    return run


def row_for(**options):
    return plan_rows(Request(None, options), Datasets())[0]


def space_for(**options):
    return space_of(row_for(**options), Datasets())


def test_the_best_file_repeats_the_best_trial_and_no_trial_is_tested(tastes, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(ResumableTrainer, "test", None)
        own = ["--model=SANCF", "--n_layers=3", "--embedding_size=8", "--epochs=2", "--trials=4"]
        assert main(["tune", *flags(tastes), *own, "--output_dir=search"]) == 0
    trials = pd.read_csv("search/trials.csv")
    assert trials["state"].tolist() == 4 * ["complete"]
    assert "n_layers" not in trials  # a flag fixes it
    assert trials.loc[0, ["learning_rate", "weight_decay", "dropout_prob"]].tolist() == [0.001, 1e-8, 0]
    assert not [
        path for path in Path("search").rglob("*") if path.suffix == ".pth" or path.name == "result.json"
    ]
    run = recbole_sancf.train(config_files="search/best.yaml")
    assert run.result["best_valid_score"] == trials["valid ndcg@10"].max()


def test_a_metric_where_less_is_better(tune):
    tuned = tune("EASE", trials=3, valid_metric="AveragePopularity@10", valid_metric_bigger=False)
    assert tuned.score == tuned.trials["valid averagepopularity@10"].min()
    assert tuned.trials["valid averagepopularity@10"].nunique() > 1


def test_budgets_continue_a_search_and_changed_settings_do_not(tune):
    whole = tune(trials=4, output_dir="whole")
    assert tune(trials=2).trials.equals(whole.trials[:2])
    assert tune(trials=4).trials.equals(whole.trials)
    assert tune(trials=1).score == whole.trials["valid ndcg@10"][0]
    assert len(list(Path("search").rglob("train.log"))) == 4
    tune(trials=1, embedding_size=4)
    assert len(list(Path("search").rglob("train.log"))) == 5


def test_an_interrupted_trial_is_resumed(tune, monkeypatch):
    own = {"trials": 3, "epochs": 3, "eval_step": 1}
    whole, train_epoch, epochs = tune(output_dir="whole", **own), ResumableTrainer._valid_epoch, []

    def interrupted(trainer, *args):
        epochs.append(1)
        if len(epochs) == 6:
            raise KeyboardInterrupt
        return train_epoch(trainer, *args)

    monkeypatch.setattr(ResumableTrainer, "_valid_epoch", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tune(**own)
    assert tune(**own).trials.equals(whole.trials)
    assert len(epochs) == 10


def test_hopeless_trials_are_pruned_unless_asked_not_to(tune):
    own = {
        "space": {"learning_rate": [0.02, 0.03, 0.04, 0.05, 0.06, 1e-6, 2e-6, 3e-6]},
        "epochs": 4,
        "eval_step": 1,
    }
    trials = tune(**own).trials
    pruned = trials.query("state == 'pruned'")
    assert set(trials[5:].query("learning_rate < 0.001")["state"]) == {"pruned"}
    assert set(pruned["epochs"]) <= {2, 3}
    assert set(tune(prune=False, **own).trials["epochs"]) == {4}


def test_a_budget_in_minutes_stops_a_trial_and_holds_across_commands(tune, monkeypatch):
    clock, validate = [0], ResumableTrainer._valid_epoch

    def taking_a_minute(trainer, *args):
        clock[0] += 60
        return validate(trainer, *args)

    for module in (search, trial_runs):
        monkeypatch.setattr(module, "monotonic", lambda: clock[0])
    monkeypatch.setattr(ResumableTrainer, "_valid_epoch", taking_a_minute)
    for _ in range(2):
        table = tune(minutes=4.5, epochs=3, eval_step=1).trials
        assert table[["state", "epochs"]].to_numpy().tolist() == [["complete", 3], ["cut short", 2]]
    assert tune(trials=2, epochs=3, eval_step=1).trials["epochs"].tolist() == [3, 3]


def test_the_same_command_tries_failed_trials_again(tune, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(ResumableTrainer, "_valid_epoch", None)
        with pytest.raises(RunError, match="every trial failed"):
            tune(trials=2)
    assert tune(trials=2).trials.equals(tune(trials=2, output_dir="fresh").trials)


def test_open_bounds_and_nested_options_in_a_space():
    forms = {"dropout_prob": {"uniform": [0, 1]}, "train_neg_sample_args": {"sample_num": [1, 2]}}
    assert list(space_for(model="MLP", space=forms)) == [
        "dropout_prob",
        "train_neg_sample_args.sample_num",
    ]


def test_a_tuned_file_never_overrides_the_studys_data_or_flags(tune, compare):
    file = tune("EASE", trials=1, topk=3).config_file
    study = compare(models={"EASE": {"config_files": file}}, datasets=INPUTS / "clean.csv", topk=10)
    run = recbole_sancf.load(study.path / study.results["folder"][0])
    assert (run.result["counts"], list(run.test_result)) == (COUNTS, ["hit@10", "ndcg@10"])


def test_failed_trials_count_and_are_not_chosen(tune):
    tuned = tune("GMF", space={"learning_rate": [1e30, 0.01]})
    assert (sorted(tuned.trials["state"]), tuned.best) == (["complete", "failed"], {"learning_rate": 0.01})
    with pytest.raises(RunError, match=r"every trial failed.*lower learning_rate"):
        tune("GMF", space={"learning_rate": [1e30]})


def test_the_papers_grid_is_searched_whole(tune):
    trials = tune("MLP", n_layers=2, embedding_size=4, space="paper").trials
    points = sorted(trials[["weight_decay", "dropout_prob"]].to_numpy().tolist())
    assert points == [[l2, dropout] for l2 in (1e-8, 1e-6, 1e-4) for dropout in (0, 0.1, 0.2)]
    assert list(space_for(model="BPR", space="paper")) == ["weight_decay"]
    assert not space_for(model="EASE", space="paper")


@pytest.mark.parametrize(
    "model", [*(model.__name__ for model in MODELS), "BPR", "LightGCN", "EASE", "ItemKNN"]
)
def test_each_shipped_space_is_used_whole_and_holds_the_defaults(model):
    row = row_for(model=model)
    space = space_of(row, Datasets())
    assert list(space) == list(read_properties("search", {"SANCF": "MLP"}.get(model, model)))
    assert starting_point(space, row.options.values()).keys() == space.keys()


def test_recboles_hyper_files_are_read(tune):
    lines = [
        "learning_rate loguniform -8,0",
        "weight_decay uniform 0, 1",
        "",
        "dropout_prob\tquniform 0, 0.42, 0.1  # rounds down",
        "mlp_hidden_size choice ['[8,4]','[4]']",
        "train_neg_sample_args choice [{'sample_num': 1}, {'sample_num': 3}]",
    ]
    Path("neumf.hyper").write_text("\r\n".join(lines), encoding="utf-8-sig")
    assert space_for(model="NeuMF", space="neumf.hyper") == {
        "learning_rate": FloatDistribution(math.exp(-8), 1, log=True),
        "weight_decay": FloatDistribution(0, 1),
        "dropout_prob": FloatDistribution(0, 0.4, step=0.1),
        "mlp_hidden_size": CategoricalDistribution(["[8, 4]", "[4]"]),
        "train_neg_sample_args": CategoricalDistribution(['{"sample_num": 1}', '{"sample_num": 3}']),
    }
    tuned = tune("NeuMF", space="neumf.hyper", trials=2)
    assert tuned.best["mlp_hidden_size"] in ([8, 4], [4])
    assert recbole_sancf.train(config_files=tuned.config_file).result["best_valid_score"] == tuned.score


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": {"eval_seed": [1, 2]}}, "eval_seed cannot be searched"),
        ({"space": {"learning_rat": [1, 2]}}, "nearest is 'learning_rate'"),
        ({"space": {"learning_rate": {"uniform": [-1, 1]}}}, "learning_rate must be a number above 0"),
        ({"space": {"learning_rate": {"log": [1]}}}, "the space of learning_rate must be"),
        ({"space": "bad.hyper"}, "cannot read 'learning_rate normal 0, 1'"),
        ({"space": "absent.hyper"}, "space must be a file"),
        ({"model": "Pop"}, "nothing to search"),
        ({"eval_step": 0}, "needs validation data"),
        ({"minutes": 0}, "minutes must be"),
        ({"seeds": 3}, "an option of compare"),
    ],
)
def test_mistakes_are_named(tune, options, message):
    Path("bad.hyper").write_text("learning_rate normal 0, 1")
    with pytest.raises(RunError, match=message):
        tune(**options)


def test_compare_gives_every_model_the_same_budget(compare, tune):
    study = compare(models="BPR,EASE,Pop", trials=3, seeds=2)
    assert [line.split()[-1] for line in str(study).splitlines()[4:7]] == ["3", "3", "0"]
    for model in ("BPR", "EASE"):
        tuned, first = tune(model, trials=3), study.results.query("name == @model").iloc[0]
        assert first["best_valid_score"] == tuned.score
        assert yaml.safe_load(first["options"]).keys() == tuned.best.keys()
    assert "Options chosen on validation data" in Path("study/table.md").read_text("utf-8")


def test_a_search_that_was_killed_while_it_wrote_is_resumed(tune):
    first = tune(trials=2).trials
    [journal] = Path("search").rglob("journal.log")
    with journal.open("a") as file:
        file.write('{"op_code": 4, "worker_id": "kil')
    journal.with_name("journal.log.lock").symlink_to(journal)  # Optuna's own lock, left behind
    assert tune(trials=3).trials[:2].equals(first)
    assert len(tune(trials=3).trials) == 3


def test_the_best_file_names_its_protocol_and_its_data(tune):
    frame = pd.read_csv(INPUTS / "clean.csv", keep_default_na=False, dtype=str)
    tuned = tune(dataset=frame, trials=1, eval_args={"mode": "uni5"})
    assert yaml.safe_load(tuned.config_file.read_text())["protocol"] == "paper"
    with pytest.raises(RunError, match="was a DataFrame"):
        recbole_sancf.train(config_files=tuned.config_file)
    assert (
        recbole_sancf.train(dataset=frame, config_files=tuned.config_file).result["best_valid_score"]
        == tuned.score
    )
