"""Fixtures."""

import os
import sys
import urllib.request
from concurrent.futures import Future
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.error import URLError

import numpy as np
import pytest
import torch
from hypothesis import Phase, settings

import recbole_sancf
from tests.helpers import (
    write_dataset,
)

# The tests run in several processes, whose threads would only wait for each other.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # runs the kernels in numpy

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, phases=[Phase.generate]
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    def loopback_only(url, **options):
        if not getattr(url, "full_url", url).startswith("http://127.0.0.1:"):
            raise URLError("tests have no network")
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, **options)

    monkeypatch.setattr(urllib.request, "urlopen", loopback_only)


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch, request):
    """Stock RecBole writes to the working directory, reads sys.argv and changes global settings."""
    torch.autograd.set_detect_anomaly(False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["test"])
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


@pytest.fixture(scope="session")
def tastes(tmp_path_factory):
    """160 users in 8 groups. Each takes 12 of the 20 items of their group."""
    rng = np.random.default_rng(0)
    rows = [
        (f"u{user}", f"i{20 * (user % 8) + item}", when)
        for user in range(160)
        for when, item in enumerate(rng.permutation(20)[:12])
    ]
    return write_dataset(tmp_path_factory.mktemp("data"), "tastes", rows)


@pytest.fixture
def train(tastes):
    """`recbole_sancf.train` for one epoch on `tastes`, unless told otherwise."""

    def run(model="SANCF", **options):
        small = {"n_layers": 3, "embedding_size": 8} if model == "SANCF" else {}
        return recbole_sancf.train(model, **{**tastes, "epochs": 1, **small, **options})

    return run


class _ThisProcess:
    def submit(self, function, *arguments):
        future = Future()
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future

    def shutdown(self, kill_workers):
        pass


@pytest.fixture
def quick_studies(monkeypatch):
    """One worker, in this process, and no figures. Those take most of a small study's time."""
    monkeypatch.setattr("recbole_sancf.study.executor.new_process", lambda threads: _ThisProcess())
    monkeypatch.setattr("recbole_sancf.study.executor.core_count", lambda: 1)
    monkeypatch.setattr("recbole_sancf.reporting.html._figures", lambda *_: [])
    monkeypatch.setattr("recbole_sancf.reporting.figures.slice_data", lambda *_: {})


@pytest.fixture
def compare(tastes, quick_studies):
    def run(*sources, **options):
        small = {"datasets": "tastes", "data_path": tastes["data_path"], "epochs": 1, "seeds": 1}
        return recbole_sancf.compare(*sources, **{**small, "output_dir": "study", **options})

    return run


@pytest.fixture
def serve():
    """Starts a server on loopback with one answer, and returns its address."""
    servers = []

    def start(body, status=200, promised=None):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(status)
                self.send_header("Content-Length", str(promised or len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        servers.append(HTTPServer(("127.0.0.1", 0), Handler))
        Thread(target=servers[-1].serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}/data?signature={'0' * 300}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
