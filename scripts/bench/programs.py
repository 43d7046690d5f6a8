"""Runs tryst and its peers, and reads their figures."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
MODELS = HERE.parent.parent / "configs" / "bench"
# The ways to spread a run over cores.
ONE_THREAD, TWO_THREADS, TWO_NODES, BY_DEFAULT = "--threads=1", "--threads=2", "--nodes=2", ""


def output(*command: object) -> str:
    quiet = {**os.environ, "SYSTEMC_DISABLE_COPYRIGHT_MESSAGE": "1"}
    return subprocess.check_output([str(word) for word in command], env=quiet, text=True)


@dataclass
class Run:
    counts: dict[str, int]
    stats: dict[str, dict[str, float]]
    digest: str
    seconds: float
    """Of the whole command, from its start to its exit."""
    peak_bytes: int


@dataclass
class Programs:
    target: Path

    def tryst(self, model: str, spread: str = ONE_THREAD, **params: object) -> Run:
        command = [f"{self.target}/release/tryst", "run", f"{MODELS}/{model}.toml", "--json"]
        command += [f"--set={name}={value}" for name, value in params.items()]
        command += spread.split()
        with tempfile.TemporaryFile() as printed, tempfile.NamedTemporaryFile() as peak:
            # A child's peak begins at its parent's, so the parent is GNU time, which is small.
            measured = ["time", "--format=%M", f"--output={peak.name}", *command]
            began = time.perf_counter()
            subprocess.run(measured, stdout=printed, check=True)
            seconds = time.perf_counter() - began
            peak_bytes = int(peak.read()) * 1024
            printed.seek(0)
            summary = json.load(printed)
        return Run(summary["counts"], summary["stats"], summary["digest"], seconds, peak_bytes)

    def systemc(self, workload: str, processes: int, operations: int) -> float:
        return float(output(self.target / "peers/systemc-peer", workload, processes, operations))

    def systemc_noc(self, side: int, cycles: int) -> list[float]:
        return [float(word) for word in output(self.target / "peers/systemc-noc", side, cycles).split()]

    def systemc_edf(self, duration: int) -> list[float]:
        return [float(word) for word in output(self.target / "peers/systemc-edf", duration).split()]

    def exchange_with_systemc(self, values: int) -> float:
        """The seconds for one exchange. It also checks that every value has come back."""
        program = (self.target / "peers/systemc-echo").resolve()
        command = [self.target / "release/tryst", "run", HERE / "echo.toml", "--json", "--trust"]
        summary = json.loads(output(*command, f"--set=program='{program}'", f"--set=values={values}"))
        if summary["stats"]["sink"]["count"] != values:
            raise RuntimeError(f"SystemC has not sent back all {values} values")
        return float(summary["run"]["wall_seconds"]) / (2 * values)

    def socket(self, trips: int) -> float:
        return float(output(self.target / "peers/systemc-round_trip", trips))

    def simpy(self, workload: str, processes: int, operations: int) -> float:
        return float(output(sys.executable, HERE / "peer.py", workload, processes, operations))

    def simpy_gallery(self, model: str, horizon: int) -> float:
        return float(
            output(sys.executable, "-B", HERE.parent.parent / "tests/gallery/run.py", model, horizon)
        )

    def in_python(self, workload: str, subject: str, size: int) -> float:
        return float(output(sys.executable, "-B", HERE / "package.py", workload, subject, size))

    def go(self, operations: int) -> float:
        return float(output(self.target / "peers/go", operations))

    def zeromq(self, trips: int) -> float:
        with tempfile.TemporaryDirectory() as folder:
            return float(output(self.target / "release/examples/round_trip", folder, trips))
