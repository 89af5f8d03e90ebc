"""`evaluate`, `recommend` and `load`."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

import recbole_sancf
from recbole_sancf import RunError
from run_recbole_sancf import main
from tests.helpers import INPUTS, read_csv

ORDERS = read_csv(INPUTS / "clean.csv")


@pytest.fixture
def run(train):
    """A run that has moved, and whose data is gone."""
    shutil.copy(INPUTS / "clean.csv", "orders.csv")
    path = train(dataset="orders.csv", epochs=3).path.rename("run")
    Path("moved").mkdir()
    Path("orders.csv").rename("moved/orders.csv")
    return recbole_sancf.load(path)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.mark.parametrize(("first", "second"), [("paper", "full"), ("full", "paper")])
def test_evaluate_under_another_protocol_equals_a_run_under_it(train, first, second, capsys):
    run, other = (train(protocol=protocol, metrics=["Hit", "MRR"]) for protocol in (first, second))
    before = contents(".")
    again = run.evaluate(protocol=second)
    assert again == {key: other.result[key] for key in again}
    assert again["test_result"] != run.test_result
    capsys.readouterr()
    assert main(["evaluate", str(run.path), f"--protocol={second}", "--topk=10,20"]) == 0
    output = capsys.readouterr().out
    assert output.startswith(f"SANCF on tastes, protocol {other.result['evaluation']}")
    assert str(other.test_result["mrr@10"]) in output
    assert "mrr@20" in output
    assert contents(".") == before


@pytest.mark.parametrize(
    "options", [{"n_layers": 4}, {"eval_args.order": "RO"}, {"protocol": "recbole"}, {"seed": 1}]
)
def test_evaluate_refuses_what_belongs_to_the_weights(run, options):
    with pytest.raises(RunError, match=r"cannot|only the mode"):
        run.evaluate(**options)


def test_a_recbole_run_can_be_ranked_fully(train):
    options = {"model": "BPR", "protocol": "recbole", "eval_step": 0}
    sampled, full = (train(**options, eval_args={"mode": mode}) for mode in ("uni20", "full"))
    assert sampled.evaluate(**{"eval_args.mode": "full"})["test_result"] == full.test_result


def test_recommend_lists_the_best_items_that_a_user_does_not_have(train):
    run = train("BPR", dataset=ORDERS)
    checkpoint = torch.load(run.path / "checkpoint.pth", weights_only=True)
    users, items = (checkpoint["state_dict"][f"{side}_embedding.weight"] for side in ("user", "item"))
    scores = pd.DataFrame((users @ items.T).numpy(), checkpoint["users"], checkpoint["items"]).iloc[1:, 1:]
    for k in (1, 4, 100):
        table = run.recommend(k=k)
        assert list(table) == ["user_id", "rank", "item_id", "score"]
        assert set(table["user_id"]) == set(ORDERS["user_id"])
        for user, listed in table.groupby("user_id"):
            best = scores.loc[user].drop(ORDERS.loc[ORDERS["user_id"] == user, "item_id"]).nlargest(k)
            assert listed["item_id"].tolist() == best.index.tolist()
            assert listed["rank"].tolist() == list(range(1, min(k, 7) + 1))
            np.testing.assert_allclose(listed["score"], best, atol=1e-6)


@pytest.mark.parametrize("protocol", ["paper", "recbole"])
def test_items_in_filtered_rows_are_still_the_users_own(train, protocol):
    frame = ORDERS.assign(user_id="u" + ORDERS["user_id"], item_id="i" + ORDERS["item_id"]).assign(
        rating=np.where(ORDERS["timestamp"] % 1000 == 3, 1, 5)
    )
    table = train(
        "Pop",
        dataset=frame,
        protocol=protocol,
        **{"val_interval.rating": "[4,5]", "load_col.inter": list(frame)},
    ).recommend(k=99)
    assert len(table) > 30
    assert table.merge(frame, on=["user_id", "item_id"]).empty


def test_named_users_come_in_their_order(run):
    everyone = run.recommend(k=2).set_index("user_id")
    named = run.recommend(["zoe\u0308", 7, "007", "NA", "7"], k=2)
    assert named["user_id"].unique().tolist() == ["zoe\u0308", "7", "007", "NA"]
    assert named["item_id"].tolist() == everyone.loc[["zoë", "7", "007", "NA"], "item_id"].tolist()
    assert run.recommend("ana", k=1)["user_id"].tolist() == ["ana"]
    assert run.recommend([]).shape == (0, 4)


def test_an_unknown_user_is_an_error_or_gets_popular_items(run):
    with pytest.raises(RunError, match=r"unknown user '\[PAD\]' and 1 more.*--unknown=popular"):
        run.recommend(["ana", "[PAD]", "bob"])
    table = run.recommend(["bob", "ana"], k=3, unknown="popular")
    counts = ORDERS["item_id"].value_counts()
    assert table["score"][:3].tolist() == counts[table["item_id"][:3]].tolist() == counts[:3].tolist()
    assert table["item_id"][3:].tolist() == run.recommend("ana", k=3)["item_id"].tolist()


@pytest.mark.parametrize("name", ["top.csv", "new/top.csv.gz", "top.parquet", None])
def test_the_command_streams_the_same_lists(run, name, monkeypatch, capsysbinary):
    expected = run.recommend(["007", "NA", "zoë"], k=3)
    monkeypatch.setattr("recbole_sancf.runs.recommend._ROWS_PER_PART", 4)
    Path("users.txt").write_bytes('\ufeff"zoë"\r\n\r\n'.encode())
    capsysbinary.readouterr()
    arguments = [
        "--k=3",
        "--users=007, NA",
        "--users_file=users.txt",
        *([f"--output={name}"] if name else []),
    ]
    assert main(["recommend", "run", *arguments]) == 0
    read = pd.read_parquet if name == "top.parquet" else read_csv
    table = read(name or io.BytesIO(capsysbinary.readouterr().out))
    pd.testing.assert_frame_equal(table, expected, check_dtype=False)


def test_ids_stay_text_in_a_spreadsheet_and_are_untouched_elsewhere(train):
    frame = ORDERS.assign(user_id="=" + ORDERS["user_id"], item_id="@" + ORDERS["item_id"] + ';\r"=1')
    run = train("Pop", dataset=frame)
    for name in ("top.csv", "top.parquet"):
        run.write_recommendations(name)
    ids = ["user_id", "item_id"]
    assert pd.read_parquet("top.parquet")[ids].equals(run.recommend()[ids])
    assert set(run.recommend()["item_id"]) == set(frame["item_id"])
    assert read_csv("top.csv")[ids].to_numpy().tolist() == ("'" + run.recommend()[ids]).to_numpy().tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["recommend"], "give one run folder"),
        (["recommend", "absent"], "absent is no run folder"),
        (["recommend", "run", "--k=0"], "k must be"),
        (["recommend", "run", "--k=ten"], "k must be"),
        (["recommend", "run", "--users"], "--users needs a value"),
        (["recommend", "run", "--users=bob", "--output=top.csv"], "unknown user 'bob'"),
        (["recommend", "run", "--output=top.xlsx"], "must end in .csv"),
        (["recommend", "run", "--output=run/per_user.csv"], "choose another output"),
        (["recommend", "run", "--output=moved/orders.csv"], "choose another output"),
        (["recommend", "run", "--users_file=ids.csv", "--output=ids.csv"], "choose another output"),
        (["recommend", "run", "--path=1"], "unknown option 'path'"),
        (["evaluate", "run", "--output"], "--output needs a value"),
        (["recommend", "run", "--user=ana"], "unknown option 'user'"),
        (["evaluate", "run", "--protocol=ful"], "the nearest is 'full'"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(run, arguments, message, capsys):
    before = contents(".")
    assert main(arguments) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert contents(".") == before


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.mark.parametrize("name", ["checkpoint.pth", "data.pth"])
def test_a_spoilt_file_is_refused_and_runs_no_code(run, name):
    path = run.path / name
    whole, stored = path.read_bytes(), torch.load(path, weights_only=True)
    for spoilt in (b"", whole[:-100], whole.replace(b"sku2", b"sku3")):
        path.write_bytes(spoilt)
        with pytest.raises(RunError, match=f"{name} is damaged"):
            recbole_sancf.load("run")
    for change, message in (
        ({"extra": Trap()}, "more than tensors"),
        ({"format_version": 99}, "has format 99"),
    ):
        torch.save(stored | change, path)
        with pytest.raises(RunError, match=message):
            recbole_sancf.load("run")
    assert not Path("sprung").exists()


def test_loading_unpickles_nothing_that_the_folder_names(train):
    run = train("NeuMF", protocol="recbole")
    for name in ("recbole.pth", "tastes-for-NeuMF-dataloader.pth"):
        torch.save(Trap(), run.path / name)
    trap = str(run.path / "recbole.pth")
    options = yaml.safe_load((run.path / "config.yaml").read_bytes())
    options |= {"use_pretrain": True, "mf_pretrain_path": trap, "dataloaders_save_path": trap}
    (run.path / "config.yaml").write_text(yaml.safe_dump(options))
    assert recbole_sancf.load(run.path).evaluate()["test_result"] == run.test_result
    assert not Path("sprung").exists()


def test_a_gpu_run_loads_on_a_cpu(train, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda _: "cuda:3")
        run = train(gpu_id=3)
    assert b"cuda:3" in (run.path / "checkpoint.pth").read_bytes()
    assert recbole_sancf.load(run.path).evaluate()["test_result"] == run.test_result


def test_using_a_run_leaves_the_callers_generators_alone(run):
    torch.manual_seed(1)
    np.random.seed(1)
    expected = torch.rand(()), np.random.rand()
    torch.manual_seed(1)
    np.random.seed(1)
    run.evaluate()
    run.recommend()
    assert (torch.rand(()), np.random.rand()) == expected
