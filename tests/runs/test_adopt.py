"""Checkpoints of stock RecBole, in place of a run folder."""

import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import recbole_sancf
from recbole_sancf import RunError
from recbole_sancf.bridge.pickles import read_checkpoint
from run_recbole_sancf import main
from tests.helpers import FILES, stock_run

LEARNS = {"epochs": 8, "learning_rate": 0.05}


@pytest.fixture
def data(tastes):
    shutil.copytree(tastes["data_path"], "dataset")
    return Path("dataset/tastes/tastes.inter")


def resaved(file, **changes):
    torch.save(torch.load(file, weights_only=False) | changes, "changed.pth", pickle_protocol=4)
    return Path("changed.pth")


@pytest.mark.parametrize("model", ["BPR", "Pop", "ItemKNN", "EASE", "LightGCN", "MultiVAE", "NeuMF", "GMF"])
def test_it_scores_as_stock_recbole_printed_and_stays_untouched(data, model):
    file, printed = stock_run(model)
    before = file.read_bytes(), sorted(Path().rglob("*"))
    run = recbole_sancf.load(file)
    assert run.evaluate()["test_result"] == run.test_result == printed
    assert len(run.recommend(["u1"], k=3)) == 3
    assert run.audit().passed
    assert (file.read_bytes(), sorted(Path().rglob("*"))) == before


def test_the_commands_take_it_from_any_folder(data, capsys, monkeypatch):
    file, printed = stock_run("SANCF", n_layers=3, train_neg_sample_args={"sample_num": 2})
    monkeypatch.chdir("dataset")
    for command in ("evaluate", "audit", "export", "inspect", "recommend"):
        capsys.readouterr()
        assert main([command, f"../{file}"]) == 0
    assert capsys.readouterr().out.startswith("user_id,rank,item_id,score\n")
    assert recbole_sancf.load(f"../{file}").test_result == printed


def test_moved_data_is_found_by_data_path(data):
    file, printed = stock_run("BPR")
    shutil.move("dataset", "elsewhere")
    with pytest.raises(RunError, match=r"not found.*--data_path"):
        recbole_sancf.load(file)
    assert recbole_sancf.load(file, data_path="elsewhere").test_result == printed


@pytest.mark.parametrize("mode", ["full", "uni50"])
@pytest.mark.parametrize(
    ("change", "symptom"),
    [(lambda rows: rows[:-12], "other sizes"), (lambda rows: rows[::-1], "and now has")],
)
def test_changed_data_is_refused(data, change, symptom, mode):
    file, _ = stock_run("BPR", **LEARNS, eval_args={"mode": mode})
    header, *rows = data.read_text().splitlines()
    data.write_text("\n".join([header, *change(rows)]))
    with pytest.raises(RunError, match=f"{file.name}.*{symptom}.*data has changed"):
        recbole_sancf.load(file)


def test_sampled_ranking_meets_the_same_negatives_and_says_so(data, caplog):
    runs = [
        recbole_sancf.load(stock_run(model, eval_args={"mode": "uni20"}, eval_batch_size=size)[0])
        for model, size in (("BPR", 4096), ("NeuMF", 100))
    ]
    assert "cannot repeat its sampled negatives" in caplog.text
    assert runs[0].evaluate()["test_result"] == runs[0].test_result
    first, second = (run.export(str(n))[-2].read_text() for n, run in enumerate(runs))
    assert first == second


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


@pytest.mark.parametrize("place", ["optimizer", "config", "state_dict"])
def test_no_code_in_it_runs(data, place):
    file = resaved(stock_run("Pop")[0], **{place: MakesFolder()})
    with pytest.raises(RunError, match=r"changed\.pth holds \w+\.mkdir, which is no plain data"):
        recbole_sancf.load(file)
    assert not Path("made").exists()


def test_a_call_in_place_of_the_model_class_does_not_run(data):
    config = torch.load(file := stock_run("Pop")[0], weights_only=False)["config"]
    config.model_class = MakesFolder()
    with pytest.raises(RunError, match=r"--model=FILE\.py:mkdir"):
        recbole_sancf.load(resaved(file, config=config))
    assert not Path("made").exists()


def test_other_files_are_refused_by_name(data):
    whole = stock_run("BPR")[0].read_bytes()
    Path("cut.pth").write_bytes(whole[: len(whole) // 2])
    Path("script.pth").write_bytes(whole)
    with zipfile.ZipFile("script.pth", "a") as archive:
        archive.writestr("archive/constants.pkl", b"")
    torch.save({"weight": torch.ones(1)}, "weights.pth")
    for name in ("cut.pth", "script.pth", "weights.pth"):
        with pytest.raises(RunError, match=f"{name} is damaged, or is no checkpoint"):
            recbole_sancf.load(name)


def test_numpys_values_come_back_without_its_own_unpickling(data):
    file, _ = stock_run("Pop")

    @given(arrays(st.sampled_from(["<f4", ">f8", "i8", "u1", "?"]), st.tuples(st.integers(0, 3), st.just(2))))
    def check(array):
        others = {"c": array, "fortran": array.T, "number": np.int64(7)}
        found = read_checkpoint(resaved(file, other_parameter=others)).attributes
        np.testing.assert_equal(found, others)

    check()


def test_a_checkpoint_that_the_first_release_wrote_for_recbole_is_read():
    assert read_checkpoint(FILES / "format-1" / "recbole" / "recbole.pth").state_dict
