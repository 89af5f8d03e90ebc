import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from scipy import stats

import recbole_sancf
from recbole_sancf import GMF, RunError
from recbole_sancf.options.properties import PROPERTIES
from recbole_sancf.protocols import Protocol
from recbole_sancf.study.datasets import Datasets
from recbole_sancf.study.plan import plan_rows
from recbole_sancf.study.request import Request
from run_recbole_sancf import main
from tests.helpers import INPUTS, flags, read_csv, stamps

pytestmark = pytest.mark.usefixtures("quick_studies")


def test_each_run_equals_train_and_the_data_is_read_once(compare, train, monkeypatch):
    reads, load = [], Protocol.load
    monkeypatch.setattr(Protocol, "load", lambda *args, **more: reads.append(1) or load(*args, **more))
    study = compare(models="SANCF,BPR,LightGCN", n_layers=3, embedding_size=8, seeds=2)
    assert len(reads) == 1
    assert not study.failures
    assert study.results[["name", "seed"]].to_numpy().tolist() == [
        [name, seed] for name in ("SANCF", "BPR", "LightGCN") for seed in (2020, 2021)
    ]
    for _, row in study.results.iterrows():
        layers = {} if row["model"] == "BPR" else {"n_layers": 3}
        alone = train(row["model"], seed=row["seed"], embedding_size=8, **layers)
        assert row["ndcg@10"] == alone.test_result["ndcg@10"]
    written = {path.name for path in study.path.iterdir()}
    tables = "results.csv summary.csv slices.csv table.md table.tex costs.tex datasets.tex report.html"
    assert written == {"runs", "study.json", "study.log", *tables.split()}
    by_name = pd.read_csv("study/results.csv").groupby("name", sort=False)["ndcg@10"]
    summary = pd.read_csv("study/summary.csv").query("metric == 'ndcg@10'")
    assert summary["mean"].tolist() == pytest.approx(by_name.mean().tolist())
    assert summary["sd"].tolist() == pytest.approx(by_name.std().tolist())
    assert len(recbole_sancf.load(study.path / study.results["folder"][0]).recommend("u1", k=2)) == 2


@pytest.mark.parametrize(
    ("reference", "other", "verdict"), [("Pop", "EASE", "better"), ("EASE", "Pop", "worse")]
)
def test_the_verdict_has_the_right_direction(compare, reference, other, verdict):
    study = compare(models="Pop,EASE", reference=reference, metrics="NDCG,GiniIndex,AveragePopularity")
    rows = study.summary.query("name == @other").set_index("metric")
    folders = study.results.set_index("name")["folder"]
    users = [read_csv(study.path / folders[name] / "per_user.csv")["ndcg@10"] for name in (other, reference)]
    assert rows.loc["ndcg@10", "p"] == pytest.approx(stats.ttest_rel(*users).pvalue)
    assert rows["verdict"].tolist() == [verdict, "", verdict]  # less popular is better; Gini has no users
    ease, *_ = [
        line for line in Path("study/table.md").read_text("utf-8").splitlines() if line.startswith("| EASE")
    ]
    assert ease.count("**") == 6


def test_the_same_command_skips_and_changed_settings_never_reuse(compare, tastes, tmp_path):
    data = {"datasets": "tastes", "data_path": str(shutil.copytree(tastes["data_path"], tmp_path / "data"))}
    first = stamps(compare(models="BPR,GMF", **data))
    assert stamps(compare(models="BPR,GMF", state="error", **data)) == first
    assert stamps(compare(models="BPR,GMF")) == first  # the same rows elsewhere
    assert stamps(compare(models="BPR,GMF", seeds=2, **data)).items() > first.items()

    def reused(**options):
        return len(set(stamps(compare(models="BPR,GMF", **data | options))) & set(first))

    assert reused(loss_type="hinge") == 1  # BPR does not use it
    for changed in [{"learning_rate": 0.01}, {"weight_decay": 0}, {"eval_seed": 0}, {"protocol": "full"}]:
        assert reused(**changed) == 0
    Path("own.yaml").write_text("embedding_size: 4")
    assert reused(config_files="own.yaml") == 0
    with Path(data["data_path"], "tastes", "tastes.inter").open("a") as file:
        file.write("u0\ti159\t99\n")
    assert reused() == 0


def test_a_changed_class_or_pretrained_run_is_not_reused(compare, train):
    class Mine(GMF):
        pass

    first = stamps(compare(models=[Mine], both_rankings=True))
    assert stamps(compare(models=[Mine])) == first

    class Mine(GMF):
        def score(self, user, item):
            return -super().score(user, item)

    assert stamps(compare(models=[Mine])).keys() != first.keys()

    folders = []
    for seed in (1, 2):
        shutil.rmtree("parts", ignore_errors=True)
        paths = {
            f"{part}_pretrain_path": train(model, seed=seed, output_dir=f"parts/{part}").path
            for part, model in [("mf", "GMF"), ("mlp", "TowerMLP")]
        }
        folders += stamps(compare(models={"NCF": paths}))
    assert len(set(folders)) == 2


def test_a_study_file_with_named_rows_varied_options_and_several_datasets(tastes):
    Path("shared.yaml").write_text("epochs: 9\nlearning_rate: 0.02\nreg_weight: 5")
    Path("study.yaml").write_text(
        f"""\
models:
  MF: {{model: BPR, embedding_size: 6}}
  MLP:
    vary: {{n_layers: [2, 3]}}
  EASE:
datasets:
  tastes: {{data_path: {tastes["data_path"]}}}
  Orders: {{dataset: {INPUTS / "clean.csv"}, topk: [3], valid_metric: NDCG@3}}
seeds: [7]
embedding_size: 4
epochs: 2
""",
        encoding="utf-8-sig",
        newline="\r\n",
    )
    study = recbole_sancf.compare("study.yaml", config_files="shared.yaml", epochs=1)
    names = ["MF", "MLP (n_layers=2)", "MLP (n_layers=3)", "EASE"]
    assert study.results["name"].tolist() == 2 * names
    assert study.results["dataset"].unique().tolist() == ["tastes", "Orders"]
    options = [
        recbole_sancf.load(study.path / run)._folder.read_options() for run in study.results["folder"][:4]
    ]
    assert [own.get("embedding_size") for own in options] == [6, 4, 4, None]
    assert {(own["epochs"], own["learning_rate"], own["seed"]) for own in options} == {(1, 0.02, 7)}
    assert options[3]["reg_weight"] == 5
    trend = pd.read_csv(study.path / "figures" / "1-tastes-by-n_layers.csv")
    assert trend.query("metric == 'ndcg@10'")["mean"].tolist() == study.results["ndcg@10"][1:3].tolist()

    again = recbole_sancf.compare("study.yaml", config_files="shared.yaml", epochs=1)
    assert (again.path, stamps(again)) == (study.path, stamps(study))
    own = {"models": "MF", "datasets": "tastes", "models.MF.embedding_size": "5", "output_dir": study.path}
    (mine := study.path / "figures" / "ndcg-by-group.csv").touch()
    assert recbole_sancf.compare("study.yaml", **own).results["parameters"].tolist() == [2 * 161 * 5]
    assert list((study.path / "figures").iterdir()) == [mine]


@pytest.mark.parametrize(("name", "count"), [("table2", 18), ("table3", 13)])
def test_the_shipped_studies_hold_the_papers_rows_and_continue_in_a_folder_of_their_name(
    compare, name, count
):
    request = Request(PROPERTIES / "study" / f"{name}.yaml", {"datasets": "yelp-2018"})
    assert len(plan_rows(request, Datasets())) == count
    assert len(Request(PROPERTIES / "study" / f"{name}.yaml", {}).datasets) == 6
    for seeds in (1, 2):
        study = compare(name, models="MF-BPR", seeds=seeds, output_dir=name)
        assert study.results["model"].tolist() == seeds * ["BPR"]
    assert str(recbole_sancf.compare(name)) == str(study)


def test_a_dataframe_serves_as_data(compare):
    study = compare(models="Pop", datasets={"orders": read_csv(INPUTS / "clean.csv")})
    assert (
        study.results["ndcg@10"][0] == recbole_sancf.train("Pop", INPUTS / "clean.csv").test_result["ndcg@10"]
    )


@pytest.mark.parametrize(
    ("protocol", "other", "column"), [("paper", "full", "full"), ("full", "paper", "sampled")]
)
def test_both_rankings(compare, protocol, other, column):
    study = compare(models="BPR", protocol=protocol, both_rankings=True)
    expected = recbole_sancf.load(study.path / study.results["folder"][0]).evaluate(protocol=other)
    assert study.results[f"{column} ndcg@10"][0] == expected["test_result"]["ndcg@10"]
    assert "NDCG@10, sampled" in str(study)
    assert "NDCG@10, full" in str(study)


def test_under_recboles_protocol_the_numbers_are_those_of_a_single_run(compare, train):
    own = {"protocol": "recbole", "load_col.inter": "user_id,item_id"}
    study = compare(models="BPR,GMF", **own)
    assert study.results["ndcg@10"].tolist() == [
        train(m, **own).test_result["ndcg@10"] for m in ("BPR", "GMF")
    ]
    assert "paired seed by seed" in str(compare(models="BPR,GMF", seeds=2, **own))


def test_a_failed_run_is_marked_and_stops_no_other(tastes, capsys):
    command = ["compare", *flags(tastes), "--epochs=1", "--seeds=2", "--output_dir=study", "--models=GMF,BPR"]
    assert main([*command, "--models.GMF.learning_rate=1e30"]) == 1
    assert "2 of 4 runs have no result. The first is GMF on tastes, seed 2020: " in capsys.readouterr().err
    results = pd.read_csv("study/results.csv")
    assert (
        results["error"].notna().tolist() == results["ndcg@10"].isna().tolist() == [True, True, False, False]
    )
    assert "Traceback" in Path("study", results["folder"][0], "error.txt").read_text()
    for name in ("table.md", "table.tex", "report.html"):
        text = Path("study", name).read_text("utf-8")
        assert "failed" in text
        assert "0 of 2" in text
    assert main(["compare", "study"]) == 1
    assert main(command) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": "BPR,LigthGCN"}, "nearest is 'LightGCN'"),
        ({"models": "BPR,BPR"}, "different names"),
        ({"models": [{"model": "BPR"}]}, "is no name"),
        ({"n_layers": 3}, "no model of this study uses option 'n_layers'"),
        ({"vary.n_layers": "2,3"}, "can vary 'n_layers'"),
        ({"models": "Pop,EASE", "vary.learning_rate": "0.1,0.2"}, "can vary 'learning_rate'"),
        ({"models.BPR.topk": 5, "models.BPR.valid_metric": "Hit@5"}, "in common"),
        ({"vary": True}, "vary needs"),
        ({"vary.embedding_size": "4,0"}, "embedding_size must be"),
        ({"vary.embedding_size": "4,4"}, "same name"),
        ({"models.BPR.n_layers": 3}, "does not use option 'n_layers'"),
        ({"models.MLP.n_layers": 3}, "names none of the models"),
        ({"models.BPR.eval_seed": 3}, r"differ in eval_seed \(3 against 2020\)"),
        ({"models.BPR.eval_args.order": "RO"}, "eval_args.order"),
        ({"reference": "GFM"}, "nearest is 'GMF'"),
        ({"seeds": "1,1"}, "different seeds"),
        ({"seeds": 0}, "seeds must be"),
        ({"workers": "many"}, "workers must be"),
        ({"nproc": 2}, "not nproc"),
        ({"datasets": "tastes,absent"}, "'absent' not found"),
    ],
)
def test_mistakes_are_refused_before_any_training(compare, options, message):
    with pytest.raises(RunError, match=message):
        compare(**{"models": "BPR,GMF"} | options)
    assert not Path("study/runs").exists()


def test_a_row_written_twice_in_a_study_file_is_refused():
    Path("study.yaml").write_text("models:\n  MLP: {n_layers: 2}\n  MLP: {n_layers: 3}")
    with pytest.raises(RunError, match="'MLP' is given twice"):
        recbole_sancf.compare("study.yaml")


def test_the_users_own_files_are_not_overwritten(compare, tastes):
    recbole_sancf.tune("EASE", **tastes, trials=1, output_dir="study")
    Path("study/results.csv").write_text("mine")
    with pytest.raises(RunError, match=r"holds results\.csv, which no study wrote"):
        compare(models="Pop")
    assert Path("study/results.csv").read_text() == "mine"
    compare(models="Pop", output_dir="a")
    compare(models="EASE", output_dir="b")
    with pytest.raises(RunError, match="b holds another study"):
        recbole_sancf.compare("a", output_dir="b")


def test_a_changed_knowledge_graph_is_not_reused(compare, tastes, tmp_path):
    folder = shutil.copytree(tastes["data_path"], tmp_path / "data") / "tastes"
    links = [f"i{n}\te{n}" for n in range(160)]
    (folder / "tastes.link").write_text("\n".join(["item_id:token\tentity_id:token", *links]))
    found = set()
    for groups in (8, 7):
        facts = [f"e{n}\tin\tg{n % groups}" for n in range(160)]
        (folder / "tastes.kg").write_text(
            "\n".join(["head_id:token\trelation_id:token\ttail_id:token", *facts])
        )
        found |= set(stamps(compare(models="CFKG", protocol="recbole", data_path=folder.parent)))
    assert len(found) == 2


def test_finished_runs_are_tabulated_without_training(train, monkeypatch):
    runs = [train(n_layers=n, seed=seed, output_dir=f"runs/{n}-{seed}") for n in (2, 3) for seed in (1, 2)]
    runs.append(train("Pop", output_dir="pop", metrics="NDCG,MRR"))
    before = sorted(Path("runs").rglob("*"))
    monkeypatch.setattr(torch.Tensor, "backward", None)
    study = recbole_sancf.compare(
        "runs", "pop", "runs/2-1", reference="Pop", both_rankings=True, output_dir="s"
    )
    assert study.results["name"].tolist() == 2 * ["SANCF (n_layers=2)"] + 2 * ["SANCF (n_layers=3)"] + ["Pop"]
    assert study.results["ndcg@10"].tolist() == [run.test_result["ndcg@10"] for run in runs]
    assert set(study.summary["metric"]) == {"ndcg@10"}
    assert sorted(Path("runs").rglob("*")) == before
    assert str(recbole_sancf.compare("s")) == str(study)


def test_a_study_folder_can_move_and_take_further_runs(compare, train):
    first = compare(models="Pop,EASE")
    Path("study").rename("moved")
    assert str(recbole_sancf.compare("moved")) == str(first)
    assert stamps(compare(models="Pop,EASE", output_dir="moved")).keys() == set(first.results["folder"])
    wider = recbole_sancf.compare("moved", train("BPR").path, output_dir="wider")
    assert wider.results["name"].tolist() == ["Pop", "EASE", "BPR"]

    index = json.loads(Path("moved/study.json").read_text())
    Path("moved/study.json").write_text(json.dumps(index | {"format_version": 2}))
    with pytest.raises(RunError, match="has format 2"):
        recbole_sancf.compare("moved")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocol": "full"}, r"protocol \(paper against full\)"),
        ({"eval_seed": 1}, r"eval_seed \(2020 against 1\)"),
        ({"eval_args.mode": "uni50"}, r"eval_args.mode.test \(uni100 against uni50\)"),
        ({"eval_args.order": "RO"}, r"eval_args.order \(TO against RO\)"),
        ({"item_inter_num_interval": "[11,inf)"}, r"item_inter_num_interval .*items \(160 against"),
    ],
)
def test_runs_on_another_footing_are_refused_with_the_difference(train, options, message):
    with pytest.raises(RunError, match=message):
        recbole_sancf.compare(train("Pop").path, train("EASE", **options).path, output_dir="study")
    assert not Path("study").exists()


def test_a_run_given_twice_over_or_unfinished(train):
    a, b = train("Pop"), train("Pop")
    with pytest.raises(RunError, match="are both Pop on tastes, seed 2020"):
        recbole_sancf.compare(a.path, b.path)
    unfinished = train("EASE")
    (unfinished.path / "result.json").unlink()
    assert recbole_sancf.compare(a.path, unfinished.path).failures == [
        "EASE on tastes, seed 2020: not finished"
    ]


def test_an_option_may_be_idle_in_part_of_a_grid(compare):
    study = compare(models="GMF", vary={"loss_type": ["BPR", "hinge"], "margin": [1, 2]})
    assert (len(study.results), study.failures) == (4, [])
