"""Real processes: local workers, a Dask cluster on loopback, and data-parallel training."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
import torch

import recbole_sancf
from recbole_sancf import GMF, RunError, processes
from recbole_sancf.runs.configure import configure
from recbole_sancf.study import executor as workers
from recbole_sancf.study.request import Settings
from tests.helpers import COMMAND, flags, wait_for

STUDY = {"models": "BPR,GMF", "seeds": 2, "epochs": 40, "eval_step": 10, "threads": 1, "use_gpu": False}


@pytest.fixture
def start():
    def stop(process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()

    def started(*command):
        process = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, start_new_session=True
        )
        undo.callback(stop, process)
        return process

    with ExitStack() as undo:
        yield started


@pytest.fixture(scope="module")
def undisturbed(tastes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    assert not recbole_sancf.compare(**tastes, **STUDY, output_dir=folder).failures
    return (folder / "summary.csv").read_text()


def caught_training(parent):
    """Stops a process below the parent that is in mid-run, and returns it."""
    for process in psutil.Process(parent.pid).children(recursive=True):
        with suppress(psutil.Error):
            for log in [Path(file.path) for file in process.open_files() if file.path.endswith("train.log")]:
                process.suspend()
                text = log.read_text()
                if "epoch   3" in text and "epoch  39" not in text:
                    return process
                process.resume()
    return None


def resumed_runs():
    return sum("resumed" in log.read_text() for log in Path("study").rglob("train.log"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.mark.slow
def test_a_study_survives_kills_of_its_worker_and_of_itself(tastes, start, undisturbed):
    command = [*COMMAND, "compare", *flags(tastes | STUDY), "--workers=1", "--output_dir=study"]
    study = start(*command)
    wait_for(lambda: caught_training(study)).kill()
    wait_for(lambda: list(Path("study").rglob("result.json")))
    with pytest.raises(RunError, match="in use by another study"):
        recbole_sancf.compare(**tastes, **STUDY, output_dir="study")
    worker = wait_for(lambda: caught_training(study))
    study.kill()
    study.wait()
    worker.resume()
    wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE, seconds=10)

    assert not recbole_sancf.compare(**tastes, **STUDY, output_dir="study").failures
    assert Path("study/summary.csv").read_text() == undisturbed
    assert resumed_runs() >= 1


@pytest.mark.slow
def test_on_dask_a_killed_worker_loses_nothing(tastes, start, undisturbed):
    dask, address = [sys.executable, "-m", "dask"], f"tcp://127.0.0.1:{free_port()}"
    quiet = ["--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    start(*dask, "scheduler", f"--host={address}", *quiet)
    first, _ = (start(*dask, "worker", address, "--host=127.0.0.1", "--nthreads=1", *quiet) for _ in range(2))
    study = start(*COMMAND, "compare", *flags(tastes | STUDY), f"--scheduler={address}", "--output_dir=study")
    wait_for(lambda: caught_training(first))
    os.killpg(first.pid, signal.SIGKILL)
    assert study.wait(120) == 0, study.stderr.read()
    assert Path("study/summary.csv").read_text() == undisturbed
    assert resumed_runs() == 1


@pytest.mark.parametrize(
    ("cores", "gpus", "settings", "options", "jobs", "expected"),
    [
        (16, 0, {}, {}, 100, (16, 1, [])),
        (16, 0, {}, {}, 3, (3, 5, [])),
        (16, 0, {"threads": 3}, {}, 100, (5, 3, [])),
        (16, 0, {"workers": 2}, {}, 100, (2, 8, [])),
        (16, 4, {}, {}, 100, (4, 4, ["0", "1", "2", "3"])),
        (2, 4, {}, {}, 100, (2, 1, ["0", "1", "2", "3"])),
        (16, 4, {}, {"gpu_id": "1,3"}, 100, (2, 8, ["1", "3"])),
        (16, 4, {}, {"use_gpu": False}, 100, (16, 1, [])),
    ],
)
def test_cores_and_gpus_are_shared_out(monkeypatch, cores, gpus, settings, options, jobs, expected):
    made, slots = [], workers._Slots
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(workers, "core_count", lambda: cores)
    monkeypatch.setattr(workers, "_Slots", lambda *args: made.append(args) or slots(*args))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=12 * 10**9)
    )
    with workers.workers_for(Settings(**settings), configure(options), jobs):
        assert made == [expected]


@pytest.mark.parametrize(
    ("gigabytes", "cores", "count"), [(24, 16, 6), (140, 16, 8), (140, 3, 3), (4, 16, 2)]
)
def test_runs_share_a_card_as_far_as_its_memory_and_the_cores_go(monkeypatch, gigabytes, cores, count):
    card = SimpleNamespace(total_memory=gigabytes * 10**9)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    assert workers._places(cores, ["0", "1"]) == count


@pytest.mark.parametrize(
    ("settings", "expected"), [({}, "4 local, with 4"), ({"threads": 8}, "2 local, with 8")]
)
def test_omp_num_threads_is_the_default_of_threads(monkeypatch, settings, expected):
    for module in (workers, processes):
        monkeypatch.setattr(module, "core_count", lambda: 16)
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    with workers.workers_for(Settings(**settings), configure({}), 100) as found:
        assert found.description.startswith(expected)


@pytest.mark.slow
def test_a_worker_keeps_to_its_threads_and_takes_a_class_without_a_file(tastes):
    class Mine(GMF):
        pass

    study = recbole_sancf.compare(models=[Mine], **tastes, epochs=1, seeds=1, threads=1, use_gpu=False)
    assert json.loads((study.path / study.results["folder"][0] / "result.json").read_text())["threads"] == 1


def weights(path):
    return torch.load(Path(path, "checkpoint.pth"))["state_dict"]


@pytest.mark.parametrize(
    "options",
    [
        {"model": "SANCF", "learner": "sgd", "learning_rate": 0.1, "clip_grad_norm.max_norm": 0.05},
        {"model": "SANCF", "preset": "tuned", "learner": "sgd", "train_batch_size": 512},
        {"model": "CML", "learner": "sparse_adam", "train_batch_size": 2 * 123},  # the last batch has one row
    ],
)
@pytest.mark.slow
def test_two_processes_take_the_steps_of_one(train, options):
    alone, shared = train(epochs=2, **options), train(epochs=2, nproc=2, **options)
    assert "in 2 processes" in (shared.path / "train.log").read_text()
    torch.testing.assert_close(weights(shared.path), weights(alone.path), atol=1e-5, rtol=1e-4)
    losses = [pd.DataFrame(run.result["history"])["loss"].tolist() for run in (alone, shared)]
    assert losses[1] == pytest.approx(losses[0], rel=1e-5)
    assert recbole_sancf.load(shared.path).evaluate()["test_result"] == shared.test_result


@pytest.mark.slow
def test_two_machines_meet_by_address_and_a_lost_one_costs_no_checkpoint(train, tastes, start):
    team = {"world_size": 2, "ip": "127.0.0.1", "port": free_port(), "use_gpu": False}
    own = {"model": "GMF", "epochs": 40, "eval_step": 0, "learner": "sgd"}
    leader = start(*COMMAND, *flags(tastes | team | own), "--output_dir=run")
    helper = start(*COMMAND, *flags(team), "--group_offset=1")
    wait_for(lambda: Path("run/checkpoint.pth").exists() or leader.poll())
    helper.kill()
    assert leader.wait(60) == 1
    assert b"another process of this run has stopped; the last good checkpoint" in leader.stderr.read()

    helper = start(*COMMAND, *flags(team), "--group_offset=1")
    resumed = recbole_sancf.train(resume="run", **team)
    assert helper.wait(60) == 0
    torch.testing.assert_close(weights(resumed.path), weights(train(**own).path), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"world_size": 1}, "at least group_offset"),
        ({"protocol": "recbole"}, "needs --protocol=paper"),
        ({"model": "MultiVAE"}, "needs nproc=1"),
    ],
)
def test_what_cannot_be_shared_out_is_refused(train, options, message):
    with pytest.raises(RunError, match=message):
        train(nproc=2, **options)
