"""Python actors on a real cluster on loopback. It needs etcd."""

import contextlib
import os
import socket
import subprocess

import pytest
from support import TRYST, result, until, write

import tryst


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


@contextlib.contextmanager
def started(*words, **variables):
    with subprocess.Popen(words, env={**os.environ, **variables}, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


@contextlib.contextmanager
def cluster_of(leader_trusts, nodes_trust):
    clients = free_address()
    config = write("c.toml", f'etcd.endpoints = ["{clients}"]')
    urls = [f"--{way}-client-urls=http://{clients}" for way in ("listen", "advertise")]
    cluster = tryst.Cluster(config)

    def is_up():
        with contextlib.suppress(tryst.Error):
            states = [member["state"] for member in cluster.status()]
            return len(states) == 3 and "leader" in states

    with contextlib.ExitStack() as stack:
        stack.enter_context(started("etcd", *urls, f"--listen-peer-urls=http://{free_address()}"))
        for role, trusts in (("coordinator", leader_trusts), ("node", nodes_trust), ("node", nodes_trust)):
            # Only a member's config counts, and not the variable that stands for `--trust`.
            variables = {"TRYST_CLUSTER_TRUST": str(trusts).lower(), "TRYST_TRUST": "1"}
            stack.enter_context(started(TRYST, role, "--config", config, **variables))
        until(is_up)
        yield cluster


def ring():
    async def stage(a):
        if a.index == 0:
            await a.send("out", 0)
        while True:
            a.record("got", number := await a.recv("in"))
            await a.delay(a.random.exponential(1))
            await a.send("out", number + 1)

    model = tryst.Model(stop_time=30)
    model.actor("stage", stage, count=4)
    model.channel("stage[i].out", "stage[(i + 1) % 4].in", each=4)
    return model


def test_a_cluster_that_trusts_gives_the_result_of_one_process():
    model = ring()
    with cluster_of(True, True) as cluster:
        alone = result(model.run())
        assert result(model.run(cluster=cluster, nodes=2, placement="round-robin")) == alone
        number = model.submit(cluster, label="later")
        assert result(cluster.results(number)) == alone
        assert [run["id"] for run in cluster.runs(label="later")] == [number]
        options = {"seeds": 3, "figures": "transfers"}
        assert model.sweep(cluster=cluster, **options).runs.equals(model.sweep(**options).runs)


@pytest.mark.parametrize("leader_trusts", [False, True])
def test_no_member_runs_python_unless_its_config_allows_that(leader_trusts):
    with cluster_of(leader_trusts, False) as cluster:
        for work in (ring().run, ring().sweep):
            with pytest.raises(tryst.Error, match="`trust = true`"):
                work(cluster=cluster)
