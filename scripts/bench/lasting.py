"""The costs of checkpoints, and of a sweep on a cluster."""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from programs import MODELS, Programs


def seconds(programs: Programs, folder: str, *words: object) -> float:
    command = [str(programs.target.resolve() / "release/tryst"), *map(str, words)]
    environment = {**os.environ, "XDG_STATE_HOME": folder}
    began = time.perf_counter()
    subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
    return time.perf_counter() - began


def run(programs: Programs, model: str, *flags: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return seconds(programs, folder, "run", MODELS.resolve() / f"{model}.toml", "--threads=1", *flags)


def save_and_restore(programs: Programs) -> float:
    """It resumes a million Lua actors, and saves them again at once. That includes loading the model."""
    with tempfile.TemporaryDirectory() as folder:
        seconds(programs, folder, "run", MODELS.resolve() / "sleepers.toml", "--out=out", "--pause-at=1")
        return seconds(programs, folder, "resume", "out", "--threads=1", "--pause-at=1")


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


@contextmanager
def cluster(programs: Programs, folder: str) -> Iterator[None]:
    """Starts etcd, a coordinator and two nodes with a slot each, and describes them in `c.toml`."""
    address, tryst = free_address(), str(programs.target.resolve() / "release/tryst")
    Path(folder, "c.toml").write_text(f"etcd.endpoints = ['{address}']\nnode.slots = 1")
    etcd = ["etcd", "--data-dir=etcd", f"--listen-peer-urls=http://{free_address()}"]
    etcd += [f"--{role}-client-urls=http://{address}" for role in ("listen", "advertise")]
    environment = {"PATH": os.environ["PATH"], "XDG_STATE_HOME": folder, "TRYST_CONFIG": "c.toml"}
    with ExitStack() as started:
        for command in [etcd, [tryst, "coordinator"], [tryst, "node"], [tryst, "node"]]:
            process = subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL)
            started.enter_context(process)
            started.callback(process.terminate)
        # It ends once both nodes are ready.
        seconds(
            programs,
            folder,
            "run",
            MODELS.resolve() / "mm1.toml",
            "--set=n=1",
            "--cluster=c.toml",
            "--nodes=2",
        )
        yield


def sweep(programs: Programs, is_on_cluster: bool) -> float:
    """10,000 runs of about 10 ms each."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        words = ["sweep", MODELS.resolve() / "mm1.toml", "--set=n=40000", "--seeds=10000"]
        if is_on_cluster:
            stack.enter_context(cluster(programs, folder))
            words.append("--cluster=c.toml")
        return seconds(programs, folder, *words)
