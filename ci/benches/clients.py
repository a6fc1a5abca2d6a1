"""The gateway beside the client library, and the commands that transfer many records."""

import csv
import json
import shutil
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from .common import RELEASE, ROOT, row, table

RPSTAR = RELEASE / "rpstar"
PORT = 7480
KEY_COUNT = 1_000_000
VALUE = "v" * 100
IN_FLIGHT = 512
REPEATS = 5
# The gateway gets whichever way of keeping IN_FLIGHT requests in flight suits it best.
CONNECTION_COUNTS = [1, 2, 8]
TRANSFER_SIZES = [1_000_000, 10_000_000]


def run_command(*command, **options):
    return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True, **options).stdout


@contextmanager
def start_server(*arguments):
    with subprocess.Popen([RPSTAR, *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            server.stdout.readline()
            yield
        finally:
            server.kill()


@contextmanager
def start_cluster():
    """Yields the directory of one RP*C node, on the project's disk: the default temporary directory may be in memory."""
    with tempfile.TemporaryDirectory(dir=RELEASE) as directory:
        flags = ["--protocol", "rp-c", "--nodes", 1, "--port", PORT, "--bucket-capacity", 1 << 30]
        run_command(RPSTAR, "init", directory, *flags)
        with start_server("up", directory):
            yield Path(directory)


def gateway():
    benchmark = shutil.which("valkey-benchmark") or "redis-benchmark"
    run_command(ROOT / "ci/install", f"{benchmark}:redis-tools")
    table("One RP*C node", "Client library", "Through the gateway", "Ratio")
    with start_cluster() as directory, tempfile.TemporaryDirectory() as socket_directory:
        socket = Path(socket_directory) / "gateway.sock"

        def measure_library(workload):
            flags = ["--keys", KEY_COUNT, "--in-flight", IN_FLIGHT, "--cluster", directory, "--json"]
            return json.loads(run_command(RPSTAR, "bench", workload, *flags))["per_second"]

        def measure_gateway(command, connection_count):
            flags = ["-c", connection_count, "-P", IN_FLIGHT // connection_count, "-n", KEY_COUNT, "-r", KEY_COUNT]
            report = run_command(benchmark, "-s", socket, *flags, "--csv", *command)
            return float(list(csv.reader(report.splitlines()))[1][1])

        lines = "".join(f"key:{number:012}\t{VALUE}\n" for number in range(KEY_COUNT))
        run_command(RPSTAR, "load", "-", "--format", "tsv", "--cluster", directory, input=lines)
        measure_library("put")
        workloads = [("Durable writes", "put", ["SET", "key:__rand_int__", VALUE]), ("Reads", "get", ["GET", "key:__rand_int__"])]
        with start_server("gateway", "--cluster", directory, "--socket", socket):
            for title, workload, command in workloads:
                best_count = max(CONNECTION_COUNTS, key=lambda count: measure_gateway(command, count))
                pairs = [(measure_library(workload), measure_gateway(command, best_count)) for _ in range(REPEATS)]
                library_rate, gateway_rate = map(statistics.median, zip(*pairs))
                row(title, f"{library_rate:,.0f}/s", f"{gateway_rate:,.0f}/s", f"{gateway_rate / library_rate:.2f}×")


def measure_transfer(directory, *arguments):
    """Returns the command's time, and its peak resident memory as last sampled."""
    start_time = time.perf_counter()
    peak_kibibytes = 0
    with subprocess.Popen([RPSTAR, *arguments, "--cluster", directory], stdout=subprocess.DEVNULL) as process:
        # `ru_maxrss` would include this interpreter's memory from before the `exec`.
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kibibytes = next((int(line.split()[1]) for line in status.splitlines() if "VmHWM" in line), peak_kibibytes)
            time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return f"{time.perf_counter() - start_time:.1f} s, {peak_kibibytes / 1024:.0f} MiB"


def transfer():
    table("Records, on one RP*C node", "`load`", "`scan --json`", "`backup`", "`restore`")
    for record_count in TRANSFER_SIZES:
        with tempfile.TemporaryDirectory(dir=RELEASE) as files:
            lines, backup = Path(files) / "records.jsonl", Path(files) / "backup"
            with lines.open("w") as file:
                file.writelines(f'{{"key":"key:{number:012}","value":"{number:016}"}}\n' for number in range(record_count))
            with start_cluster() as directory:
                commands = [["load", lines], ["scan", "--json"], ["backup", backup]]
                cells = [measure_transfer(directory, *command) for command in commands]
            with start_cluster() as directory:
                row(f"{record_count:,}", *cells, measure_transfer(directory, "restore", backup))
