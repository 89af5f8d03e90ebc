from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure

from recbole_sancf import RunError
from run_recbole_sancf import main
from tests.helpers import held_out, read_csv, split_rows, trainer_for

SMALL = {"n_layers": 5, "embedding_size": 8, "learning_rate": 0.02, "dropout_prob": 0.1}


def attention_from_the_equations(run, pairs):
    stored = torch.load(run.path / "checkpoint.pth")
    weights = {name: value.double() for name, value in stored["state_dict"].items()}
    users, items = (
        [stored[side].index(pair[n]) for pair in pairs] for n, side in enumerate(["users", "items"])
    )
    h, states = (
        torch.cat([weights["user_embedding.weight"][users], weights["item_embedding.weight"][items]], 1),
        [],
    )
    for k in range(4):
        states.append(
            h := (h @ weights[f"hidden.layers.{k}.weight"].T + weights[f"hidden.layers.{k}.bias"]).relu()
        )
    states = torch.stack(states, dim=1)
    return (states @ states.mT * (1 - torch.eye(4))).softmax(dim=2).numpy()


@pytest.mark.parametrize("model", ["SANCF", "MLP"])
def test_the_arrays_follow_the_equations(train, tastes, model):
    run = train(model, epochs=3, eval_step=1, record_importance=True, **SMALL)
    pairs = [("u3", "i7"), ("u0", "i150")]
    found = run.inspect(*zip(*pairs, strict=True))
    np.testing.assert_allclose(found.attention, attention_from_the_equations(run, pairs), atol=1e-5)
    assert run.inspect("u5").pairs == [("u5", held_out(run)["u5"])]

    training_pairs = split_rows(trainer_for({"model": "Pop", **tastes}).splits)[0]
    firsts = attention_from_the_equations(run, training_pairs).sum(axis=1).argmax(axis=1)
    np.testing.assert_allclose(found.importance, np.bincount(firsts, minlength=4), atol=2)
    assert found.importance_by_epoch.shape == (3, 4)
    assert found.importance_by_epoch[found.best_epoch - 1].tolist() == found.importance.tolist()


def test_recording_changes_no_number_and_is_free_when_off(train, monkeypatch):
    recorded = train(epochs=2, record_importance=True, **SMALL)
    with monkeypatch.context() as patch:
        patch.setattr("recbole_sancf.MLP.layer_importance", None)
        plain = train(epochs=2, **SMALL)
    assert [e["loss"] for e in plain.result["history"]] == [e["loss"] for e in recorded.result["history"]]
    assert plain.inspect().importance_by_epoch is None


def test_the_command_writes_each_figure_with_its_data(train):
    run = train(epochs=2, record_importance=True, **SMALL)
    assert main(["inspect", str(run.path), "--users=u1,u2", "--output_dir=figures"]) == 0
    stems = ["attention", "attention_importance", "attention_importance_by_epoch"]
    assert {p.name for p in Path("figures").iterdir()} == {
        f"{s}.{k}" for s in stems for k in ("png", "pdf", "csv")
    }
    table, found = read_csv("figures/attention.csv"), run.inspect(["u1", "u2"])
    cell = table.query("user_id == 'u2' and layer_i == 1 and layer_j == 3")
    assert cell["weight"].item() == pytest.approx(found.attention[1, 0, 2])
    by_epoch = read_csv("figures/attention_importance_by_epoch.csv").pivot(index="epoch", columns="layer")
    assert by_epoch["pairs"].to_numpy().tolist() == found.importance_by_epoch.tolist()


def test_what_cannot_be_inspected_is_named(train):
    with pytest.raises(RunError, match="SANCF or MLP"):
        train("BPR").inspect()
    run = train()
    for users, items, message in [
        ("x", None, "unknown user 'x'"),
        ("u1", "y", "unknown item"),
        (None, "i1", "users"),
    ]:
        with pytest.raises(RunError, match=message):
            run.inspect(users, items)


def test_only_its_own_files_are_replaced_or_removed(train):
    found = train(record_importance=True, **SMALL).inspect()
    found.save("figures")
    Path("figures/attention_importance_by_epoch.pdf").write_text("mine")
    found = replace(found, importance_by_epoch=None)
    found.save("figures")
    assert [path.read_text() for path in Path("figures").glob("*by_epoch*")] == ["mine"]

    for name in ("attention_importance.pdf", "attention.png", "attention.csv"):
        own = Path("figures", name)
        own.write_text("a,b\n") if name.endswith("csv") else Figure().savefig(own)
        before = {path: path.read_bytes() for path in Path("figures").iterdir()}
        with pytest.raises(RunError, match=f"{name} is no figure of recbole-sancf"):
            found.save("figures")
        assert {path: path.read_bytes() for path in Path("figures").iterdir()} == before
        own.unlink()
