"""A real Dask cluster on loopback, whose workers die, lie and stall."""

import signal
import socket
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster

import checker
from certify import cluster
from certify.bounds.branch_and_bound.expansion import Expander
from certify.bounds.branch_and_bound.workers import Workers
from certify.model.scaling import problem_for
from certify.runtime.executors import Processes
from certify.search.auto import portfolio, schedule
from certify.search.start import Start
from certify.sources import model_file
from certify.tasks.gate import deciding
from tests.certify import node
from tests.examples import ROOT
from tests.networks import question_for, random_network

CLAIMS = 'model = "net.onnx"\n' + "".join(
    f'[[claim]]\nname = "c{k}"\nbox = "-1:{k + 1}"\nat_most = {7.5 if k else 6}\n' for k in range(4)
)


class Nodes:
    def __init__(self, client):
        self.client, self.address, self.processes = client, client.scheduler.address, []

    def fill(self):
        self.processes = [process for process in self.processes if process.poll() is None]
        command = [sys.executable, "-m", "tests.certify.node", self.address]
        for _ in range(2 - len(self.processes)):
            self.processes.append(subprocess.Popen(command, cwd=ROOT, stderr=subprocess.DEVNULL))
        self.client.wait_for_workers(2, 120)
        self.client.run(node.behave, None)

    def spoil_one(self, fault, after=0):
        self.client.run(node.behave, fault, after, workers=[min(self.client.nthreads())])

    def killed(self):
        return [process.poll() for process in self.processes].count(-signal.SIGKILL)

    def calls(self):
        return sum(self.client.run(node.count_calls).values())


@pytest.fixture(scope="module")
def started():
    node.stay_on_loopback()
    quiet = {"dashboard": False, "dashboard_address": f"{node.LOOPBACK}:0"}
    with (
        LocalCluster(n_workers=0, host=node.LOOPBACK, dashboard_address=None, scheduler_kwargs=quiet) as scheduler,
        Client(scheduler, set_as_default=False) as client,
    ):
        nodes = Nodes(client)
        yield nodes
        for process in nodes.processes:
            process.kill()
            process.wait()


@pytest.fixture
def nodes(started):
    started.fill()
    return started


def batch():
    network = random_network([3, 12, 12, 1])
    start = Start.of(problem_for(network, question_for(network, (-2, 2))))
    expander = Expander(start.problem, [start.case.goal], start.case.region, np.full(3, 0.1))
    leaves = expander.plant(start.case).leaves
    for _ in range(3):
        leaves = expander.expand(0, leaves, 0).leaves
    return expander, leaves, expander.expand(0, leaves, 0).bounds


def verdicts(done):
    return [claim["verdict"] for claim in done.json["claims"]]


def test_claims_are_decided_although_a_worker_is_killed_midway(nodes, model, lipcert):
    Path("claims.toml").write_text(CLAIMS)
    nodes.spoil_one("die")
    done = lipcert(f"run claims.toml --cluster {nodes.address} --json")
    assert verdicts(done) == ["refuted", "proved", "proved", "proved"]
    assert nodes.killed() == 1 and nodes.calls() >= 4
    assert all(checker.check(claim["certificate"], model).lower > 6 for claim in done.json["claims"])


@pytest.mark.slow
def test_a_tree_keeps_growing_although_a_worker_is_killed_midway(nodes, lipcert, monkeypatch):
    monkeypatch.setattr("certify.bounds.branch_and_bound.workers.PATIENCE", 30)
    monkeypatch.setattr(schedule, "searches", lambda *given: islice(portfolio.searches(*given), 1))  # the tree alone
    random = np.random.default_rng(1)
    layers = [
        (random.normal(size=shape), random.normal(size=shape[0])) for shape in [(12, 3), (12, 12), (12, 12), (1, 12)]
    ]
    path = model_file(layers, ".", "relu")
    nodes.spoil_one("die", after=1)
    done = lipcert(f"bound {path} --box -2:2 --cluster {nodes.address} --json")
    assert done.code == 0 and float(done.json["upper"]) <= 1.0101 * float(done.json["lower"])
    assert nodes.killed() == 1 and nodes.calls() > 2
    assert checker.check(done.json["certificate"], path).upper <= float(done.json["upper"])


def test_a_false_certificate_from_the_cluster_passes_nothing(nodes, model, lipcert):
    Path("claims.toml").write_text(CLAIMS)
    nodes.client.run(node.behave, "lie")
    done = lipcert(f"run claims.toml --cluster {nodes.address} --json")
    assert done.code == 1 and verdicts(done) == ["refuted", "proved", "proved", "proved"]
    assert all("the cluster's certificate was rejected" in claim["note"] for claim in done.json["claims"])


def test_a_remote_worker_rebuilds_the_expander_and_finds_the_same_bounds(nodes, monkeypatch):
    monkeypatch.setattr("certify.bounds.branch_and_bound.workers.PATIENCE", 60)
    expander, leaves, expected = batch()
    workers = Workers(expander, cluster.Cluster(nodes.client))
    pending = [workers.submit(0, leaves, 0, here=False) for _ in range(2)]
    assert [each().bounds for each in pending] == [expected] * 2
    assert list(nodes.client.run(node.count_calls).values()) == [1, 1]
    workers.close()


def test_a_stalled_cluster_holds_up_no_tree(nodes, monkeypatch):
    monkeypatch.setattr("certify.bounds.branch_and_bound.workers.PATIENCE", 0.05)
    nodes.client.run(node.behave, "stall")
    expander, leaves, expected = batch()
    workers = Workers(expander, cluster.Cluster(nodes.client))
    assert [workers.submit(0, leaves, 0, here=False)().bounds for _ in range(5)] == [expected] * 5
    assert nodes.calls() <= 1
    workers.close()


def test_a_task_that_is_given_up_frees_its_worker(nodes):
    pool = cluster.Cluster(nodes.client).pool("context", 2)
    abandoned = [pool.submit(node.until_stopped) for _ in range(2)]
    while nodes.calls() < 2:
        time.sleep(0.02)
    pool.stop()
    assert all(future.cancelled() for future in abandoned) and pool.submit(str.upper).result(60) == "CONTEXT"


def test_claims_fall_back_on_this_machine_if_the_cluster_loses_every_worker(nodes, model, lipcert, monkeypatch):
    monkeypatch.setattr(deciding, "DESERTED", 0.3)
    Path("claims.toml").write_text(CLAIMS)
    nodes.client.run(node.behave, "die")
    done = lipcert(f"run claims.toml --cluster {nodes.address} --json")
    assert nodes.killed() == 2 and verdicts(done) == ["refuted", "proved", "proved", "proved"]


def test_an_address_where_no_scheduler_listens_is_a_clear_error(model, lipcert, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind((node.LOOPBACK, 0))
        done = lipcert(f"bound net.onnx --cluster {node.LOOPBACK}:{deaf.getsockname()[1]}")
    assert done.code == 2 and "cannot reach a Dask scheduler" in done.err


def test_without_dask_the_error_names_the_extra(model, lipcert, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install '.[dask]'" in lipcert(f"bound net.onnx --cluster {node.LOOPBACK}:0").err


def test_a_local_worker_that_dies_costs_no_batch(monkeypatch):
    expander, leaves, expected = batch()
    monkeypatch.setattr(Processes, "slots", lambda _: 2)
    workers = Workers(expander)
    assert workers.submit(0, leaves, 0, here=False)().bounds == expected
    workers._pool.submit(die)
    pending = [workers.submit(0, leaves, 0, here=False) for _ in range(40)]
    assert all(each().bounds == expected for each in pending) and workers.count == 1
    workers.close()


def die(_):
    signal.raise_signal(signal.SIGKILL)
