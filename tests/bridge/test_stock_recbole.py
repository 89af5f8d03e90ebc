"""After `import recbole_sancf`, RecBole's own entry points work, and nothing else has changed."""

import io
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.interaction import Interaction
from recbole.model.general_recommender import LightGCN
from recbole.quick_start import load_data_and_model, objective_function, run_recbole
from recbole.trainer import Trainer
from recbole.utils import get_flops, get_model
from recbole.utils.case_study import full_sort_topk

from recbole_sancf import SANCF
from tests.helpers import HEADER, write_dataset

ROOT = Path(__file__).parents[2]
SMALL = {"epochs": 2, "n_layers": 3, "embedding_size": 8, "show_progress": False}


@pytest.mark.parametrize("mode", ["full", "uni20"])
def test_run_then_load_then_recommend(tastes, mode):
    options = {**tastes, **SMALL, "eval_args": {"mode": mode}, "metrics": ["MRR", "PaperNDCG"]}
    result = run_recbole(model="SANCF", config_dict=options)
    assert 0 < result["test_result"]["mrr@10"] < result["test_result"]["paperndcg@10"]

    [checkpoint] = Path("saved").glob("SANCF-*.pth")
    config, model, dataset, train_data, valid_data, test_data = load_data_and_model(checkpoint)
    assert config["hadamard_input"] is False  # defaults are stored with the checkpoint
    if mode == "full":
        assert Trainer(config, model).evaluate(test_data, model_file=checkpoint) == result["test_result"]

    for users in ([5], [3, 9]):
        scores, items = full_sort_topk(users, model, test_data, k=dataset.item_num - 12)
        first = Interaction({"user_id": torch.tensor(users), "item_id": items[:, 0]})
        torch.testing.assert_close(scores[:, 0], model.predict(first))
        for part in (train_data.dataset, valid_data.dataset):
            assert not torch.isin(part["item_id"][part["user_id"] == users[0]], items[0]).any()


def test_objective_function(tastes):
    result = objective_function({"model": "SANCF", **tastes, **SMALL})
    assert result["model"] == "SANCF"
    assert result["best_valid_score"] == result["best_valid_result"]["mrr@10"] > 0


def test_trainer_with_default_options_and_resume(tastes):
    config = Config(model="SANCF", config_dict={**tastes, "epochs": 1})
    dataset = create_dataset(config)
    train_data, _, _ = data_preparation(config, dataset)
    model = get_model("SANCF")(config, train_data.dataset)
    assert type(model) is SANCF
    assert len(model.hidden.layers) == 19
    layers, attention, embeddings = 19 * 128 * 128, (19 * 19 + 20) * 128, 128
    assert get_flops(model, dataset, "cpu", None, train_data.transform) == layers + attention + embeddings

    trainer = Trainer(config, model)
    trainer.fit(train_data)
    resumed = Trainer(config, SANCF(config, dataset))
    resumed.resume_checkpoint(trainer.saved_model_file)
    assert resumed.start_epoch == 1
    assert torch.equal(resumed.model.output.weight, model.output.weight)


def test_graph_models_get_their_adjacency_matrix(tmp_path):
    data = write_dataset(tmp_path, "star", [("a", "x", 1), ("a", "y", 2), ("b", "x", 3)])
    config = Config(model="LightGCN", config_dict=data)
    dataset = create_dataset(config)
    dataset._change_feat_format()
    user_to_item = LightGCN(config, dataset).norm_adj_matrix.to_dense()[1:3, 4:]
    torch.testing.assert_close(user_to_item, torch.tensor([[0.5, 0.5**0.5], [0.5**0.5, 0]]))


def test_missing_values_and_sequences_load_as_under_old_pandas(tmp_path):
    data = write_dataset(tmp_path, "gaps", [("a", "x", 1), ("a", "y", ""), ("b", "z", 5)])
    items = (
        "item_id:token\ttags:token_seq\tsizes:float_seq\tprice:float\nx\tp q\t0 2\t1\ny\t\t4\t\nz\tq\t\t3\n"
    )
    (tmp_path / "gaps" / "gaps.item").write_text(items)
    options = {**data, "load_col": None, "normalize_field": ["sizes"]}
    dataset = create_dataset(Config(model="BPR", config_dict=options))
    dataset._change_feat_format()
    assert dataset.inter_feat["timestamp"].tolist() == [1, 3, 5]
    assert dataset.item_feat["price"].tolist() == [2, 1, 2, 3]
    assert dataset.item_feat["tags"].tolist() == [[0, 0], [1, 2], [0, 0], [2, 0]]
    assert dataset.item_feat["sizes"].tolist() == [[0, 0], [0, 0.5], [1, 0], [0, 0]]


def test_a_download_finishes_in_a_single_process(monkeypatch):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("ml-1m.inter", f"{HEADER}\na\tx\t1\na\ty\t2\n")

    def answer(url):
        response = io.BytesIO(archive.getvalue())
        response.info = lambda: {"Content-Length": len(archive.getvalue())}
        return response

    monkeypatch.setattr("urllib.request.urlopen", answer)
    assert len(create_dataset(Config(model="BPR", dataset="ml-1m"))) == 2


def test_the_libraries_themselves_are_unchanged(tastes):
    import scipy.sparse

    config = Config(model="SANCF", config_dict=tastes)
    assert not hasattr(np, "float")
    assert not hasattr(scipy.sparse.dok_matrix((1, 1)), "_update")
    torch.save(config, "pickled.pth")
    with pytest.raises(pickle.UnpicklingError):
        torch.load("pickled.pth")


@pytest.mark.parametrize("signature", ["metrics, *, checkpoint=None", "_metric=None, **metrics"])
@pytest.mark.slow
def test_a_working_ray_is_not_hidden_and_gets_its_report(tastes, tmp_path, signature):
    (tmp_path / "ray").mkdir()
    (tmp_path / "ray" / "__init__.py").touch()
    (tmp_path / "ray" / "tune.py").write_text(f"def report({signature}): print('reported', sorted(metrics))")
    script = f"""
import sys
sys.path.append({str(ROOT)!r})
import recbole_sancf
from ray import tune
from recbole.quick_start import objective_function
objective_function({{"model": "Pop", "metrics": ["MRR"], **{tastes!r}}})
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "reported ['mrr@10']" in done.stdout
