"""Real nodes on loopback, beside Valkey with the same durability, data and cores."""

import csv
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .common import RELEASE, ROOT, row, table

KEYS = 1_000_000
VALUE = "v" * 100
IN_FLIGHT = 512
PORT = 7470
METRICS_ADDRESS = "127.0.0.1:7469"
REPEATS = 5
TIMEOUT_SECONDS = 300
# A virtual disk can stall while the host takes back the memory that the previous run has freed.
SETTLE_SECONDS = 40
# Each kind of work: its requests, and how many are in flight.
WORK = {"put": (1_500_000, IN_FLIGHT), "get": (2_000_000, IN_FLIGHT), "scan": (50_000, IN_FLIGHT), "one": (50_000, 1)}
# Valkey gets whichever way of keeping that many in flight suits it best.
CONNECTIONS = [1, 8, 32]


def output(*command, **options):
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, timeout=TIMEOUT_SECONDS, **options)
    done.check_returncode()
    return done.stdout


@contextmanager
def scratch():
    """On the disk that holds the project, since a temporary directory may be in memory."""
    with tempfile.TemporaryDirectory(dir=RELEASE) as directory:
        yield Path(directory)


@contextmanager
def serving(ready, *command):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            if not any(ready in line for line in server.stdout):
                sys.exit(f"{command} did not start")
            yield server
        finally:
            server.kill()


def find_peer():
    """The prefix of the peer's commands."""
    if shutil.which("valkey-server"):
        return "valkey"
    subprocess.run([ROOT / "ci/install", "redis-server:redis-server"], check=True)
    return "redis"


def measure_peer_rates(name):
    def measure_rate(work, *command):
        requests, in_flight = WORK[work]

        def measure_once(connections):
            load = ["-c", connections, "-P", in_flight // connections, "-n", requests, "-r", KEYS, "--csv"]
            return float(list(csv.reader(output(f"{name}-benchmark", "-p", PORT, *load, *command).splitlines()))[1][1])

        best = max((it for it in CONNECTIONS if it <= in_flight), key=measure_once)
        return statistics.median(measure_once(best) for _ in range(REPEATS))

    def fill(command):
        lines = "".join(command.format(key=f"key:{number:012}") + "\r\n" for number in range(KEYS))
        output(f"{name}-cli", "-p", PORT, "--pipe", input=lines)

    with scratch() as directory:
        settings = ["--bind", "127.0.0.1", "--port", PORT, "--dir", directory, "--save", "", "--appendonly", "yes"]
        with serving("Ready to accept", f"{name}-server", *settings, "--appendfsync", "always"):
            fill("SET {key} " + VALUE)
            get = ["GET", "key:__rand_int__"]
            rates = {"put": measure_rate("put", "SET", get[1], VALUE), "get": measure_rate("get", *get), "one": measure_rate("one", *get)}
            # A sorted set has no values, so each member is a key with its value.
            fill("ZADD sorted 0 {key}" + VALUE)
            return rates | {"scan": measure_rate("scan", "ZRANGEBYLEX", "sorted", "[key:__rand_int__", "+", "LIMIT", 0, 100)}


def rpstar(directory, *arguments):
    return json.loads(output(RELEASE / "rpstar", *arguments, "--json", env=os.environ | {"RPSTAR_CLUSTER": str(directory)}))


def node(directory, id, *flags):
    return serving("is up", RELEASE / "rpstar", "node", id, "--cluster", directory, *flags)


@contextmanager
def filled(protocol, count, *flags):
    """A cluster's directory and its processes, holding every key."""
    with scratch() as directory, ExitStack() as running:
        rpstar(directory, "init", directory, "--protocol", protocol, "--nodes", count, "--port", PORT, *flags)
        servers = [running.enter_context(node(directory, id)) for id in range(count)]
        rpstar(directory, "bench", "put", "--keys", KEYS, "--timeout", "60s")
        yield directory, servers


def measure_rpstar_rates(protocol, count):
    # Four RP* nodes come to four buckets, or in RP*S to three and their root.
    capacity = 2 * KEYS if count == 1 else KEYS * 2 // 5
    flags = [] if protocol == "moulinette" else ["--bucket-capacity", capacity]
    with filled(protocol, count, *flags) as (directory, _):

        def measure_once(work):
            requests, in_flight = WORK[work]
            load = ["--keys", KEYS, "--requests", requests, "--in-flight", in_flight, "--timeout", "60s"]
            report = rpstar(directory, "bench", work.replace("one", "get"), *load)
            if report["records"] != requests * (100 if work == "scan" else 1):
                sys.exit(f"{protocol} missed records: {report}")
            return report["per_second"]

        return {work: statistics.median(measure_once(work) for _ in range(REPEATS)) for work in WORK}


def nodes():
    name = find_peer()
    peer_rates = measure_peer_rates(name)

    def format_cells(rates):
        format_rate = lambda work: f"{1e6 / rates[work]:.1f} µs" if work == "one" else f"{rates[work]:,.0f}/s"
        return [format_rate(work) + ("" if rates is peer_rates else f" ({rates[work] / peer_rates[work]:.2f}×)") for work in WORK]

    table("Store", "Nodes", "Durable writes", "Reads", "Scans of 100", "One read at a time")
    row(output(f"{name}-server", "--version").split(" sha=")[0], "1", *format_cells(peer_rates))
    for count in [1, 4]:
        for protocol in ["rp-n", "rp-c", "rp-s", "moulinette"]:
            row(protocol, str(count), *format_cells(measure_rpstar_rates(protocol, count)))


def measure_wait(condition):
    start = time.perf_counter()
    while not condition():
        if time.perf_counter() - start > TIMEOUT_SECONDS:
            sys.exit("the cluster did not converge")
        time.sleep(0.1)
    return time.perf_counter() - start


def get_cpu_seconds(servers):
    fields = [Path(f"/proc/{server.pid}/stat").read_text().rsplit(")", 1)[1].split() for server in servers]
    return sum(int(it[11]) + int(it[12]) for it in fields) / os.sysconf("SC_CLK_TCK")


def recovery():
    table("With a million records", "Measured")
    with filled("rp-c", 1, "--bucket-capacity", 2 * KEYS) as (directory, [server]), ExitStack() as running:
        restarts = []
        # The log is then of several lengths, from just compacted to nearly due.
        for _ in range(6):
            rpstar(directory, "bench", "put", "--keys", KEYS, "--requests", KEYS // 8)
            server.kill()
            server.wait()
            start = time.perf_counter()
            server = running.enter_context(node(directory, 0))
            restarts.append(time.perf_counter() - start)
        row("An RP* node restarts after `kill -9`", f"{min(restarts):.2f} to {max(restarts):.2f} s")

    with filled("moulinette", 5) as (directory, servers):

        def is_healthy():
            loads = [it["load"] for it in rpstar(directory, "status", "--timeout", "200ms")["nodes"] if it["up"]]
            return sum(loads) == 2 * KEYS and max(loads) - min(loads) <= 1

        measure_wait(is_healthy)
        # Each CL lists the whole table when it first leads.
        time.sleep(40)
        before = get_cpu_seconds(servers)
        time.sleep(10)
        row("Five healthy Moulinette CLs use, of one core", f"{(get_cpu_seconds(servers) - before) / 10:.1%}")
        servers[0].kill()
        row("They repair the loss of one, and are even again", f"{measure_wait(is_healthy):.1f} s")


def get_peak_memory(server):
    status = Path(f"/proc/{server.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) << 10


def count_compactions():
    with urllib.request.urlopen(f"http://{METRICS_ADDRESS}/metrics") as response:
        lines = response.read().decode().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("rpstar_compactions_total"))


def measure_large_store(protocol, key_count, value_size):
    """Loads one node, then overwrites its keys until it has compacted. Returns the slowest overwrite in seconds, and
    the peak resident bytes over the load, the overwrites, reads of every key and a restart."""
    flags = [] if protocol == "moulinette" else ["--bucket-capacity", 10_000_000]
    load = ["--keys", key_count, "--timeout", "60s"]
    put = ["bench", "put", *load, "--value-size", value_size]
    with scratch() as directory:
        rpstar(directory, "init", directory, "--protocol", protocol, "--nodes", 1, "--port", PORT, *flags)
        with node(directory, 0, "--metrics", METRICS_ADDRESS) as server:
            rpstar(directory, *put)
            initial_count = count_compactions()
            latencies = []
            while count_compactions() == initial_count:
                in_flight = min(IN_FLIGHT, (512 << 10) // value_size)
                latencies.append(rpstar(directory, *put, "--requests", key_count // 2, "--in-flight", in_flight)["max_us"])
            rpstar(directory, "bench", "get", *load)
            peak_memory = get_peak_memory(server)
        with node(directory, 0) as server:
            return max(latencies) / 1e6, max(peak_memory, get_peak_memory(server))


def measure_slowest_sync(byte_count):
    """The disk's own worst latency, which bounds that of a durable put: appends 512 KiB at a time, and syncs each."""
    chunk = os.urandom(512 << 10)
    latencies = []
    with scratch() as directory, open(directory / "file", "wb", buffering=0) as file:
        for _ in range(byte_count // len(chunk)):
            file.write(chunk)
            start = time.perf_counter()
            os.fdatasync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            latencies.append(time.perf_counter() - start)
    return max(latencies)


def compaction():
    table("Protocol", "Values", "Data", "Slowest put during compaction", "Slowest bare sync", "Peak resident memory")
    for protocol in ["rp-c", "moulinette"]:
        for key_count, value_size in [(2_500, 65_536), (16_384, 65_536), (1 << 20, 1_024)]:
            time.sleep(SETTLE_SECONDS)
            latency, memory = measure_large_store(protocol, key_count, value_size)
            data = f"{key_count * value_size >> 20:,} MiB"
            # The overwrites and the compaction each write the data about once.
            latencies = [f"{it * 1e3:.0f} ms" for it in [latency, measure_slowest_sync(2 * key_count * value_size)]]
            row(protocol, f"{value_size >> 10} KiB", data, *latencies, f"{memory >> 20:,} MiB")
