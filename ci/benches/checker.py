"""The checker, beside stateright and SPIN. Every figure is for a whole process."""

import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

from .common import RELEASE, ROOT, row as plain_row, table

THREADS = "2"
MEMORY_GIB = 12
MAX_SECONDS = 1800
# A run that is shorter than this is repeated, and its median counts.
SHORT_RUN_SECONDS = 3
REPEATS = 5

MODELS = ["rp-n-all-faults", "rp-s-scan-split", "rp-s-index-split", "moulinette-converges", "moulinette-all-faults"]
LARGE = ["deep-rp-s-scan-split"]
# An unreduced search can finish those in DEEP, but not those in DEEPER.
DEEP = ["deep-rp-c-all-faults", "deep-rp-s-scan-split", "deep-moulinette-all-faults", "deep-moulinette-two-writers"]
DEEPER = ["deep-rp-n-three-clients", "deep-rp-c-three-clients", "deep-rp-s-three-clients"]
DEEPEST = "deep-rp-n-three-clients"
SHARED = "deep-moulinette-all-faults"
EXAMPLES = [("paxos", 4), ("paxos", 6), ("two_phase_commit", 8), ("quorum_register", 3)]
SPIN_PARTICIPANTS = 9
# The engine was not tuned on the last two.
PLAIN_MODELS = ["key_value", "philosophers", "replicated_log", "two_phase_commit", "bank", "channels"]
# stateright's DFS keeps a path for each queued state, which takes all memory on a graph with long cycles.
CYCLIC_MODELS = ["philosophers", "bank", "channels"]


@dataclass
class Run:
    seconds: float
    peak_bytes: int
    states: int


def limit_resources():
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_SECONDS,) * 2)
    resource.setrlimit(resource.RLIMIT_DATA, (2 * MEMORY_GIB << 30,) * 2)


def run_once(command, count_states, cwd):
    """Returns None if the search reached its memory limit."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=cwd, preexec_fn=limit_resources) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - start
    if os.waitstatus_to_exitcode(status) == 3 and "the memory limit" in output:
        return None
    if status != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{output}")
    return Run(seconds, usage.ru_maxrss * 1024, count_states(output))


def measure_command(command, count_states, cwd=ROOT):
    runs = [run_once(command, count_states, cwd)]
    if runs[0] is None:
        return None
    if runs[0].seconds < SHORT_RUN_SECONDS:
        runs += [run_once(command, count_states, cwd) for _ in range(REPEATS - 1)]
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def measure_check(*arguments, threads=THREADS):
    limits = ["--threads", threads, "--max-states", "1000000000", "--max-memory", f"{MEMORY_GIB}GiB"]
    command = [RELEASE / "rpstar", "check", "--json", *limits, *arguments]
    return measure_command(command, lambda output: sum(it["states"] for it in json.loads(output)["scenarios"]))


def measure_safety(scenario, engine="fast"):
    return measure_check(scenario, "--safety-only", "--no-reduce", "--engine", engine)


def measure_example(name, size, engine, threads=THREADS):
    command = [RELEASE / "examples" / name, str(size), engine, threads]
    return measure_command(command, lambda output: int(output.split()[0]))


def format_state_count(*runs):
    """Exits unless all runs counted the same states, since a speedup would then be meaningless."""
    if len({run.states for run in runs if run}) != 1:
        sys.exit(f"the counts of states differ: {runs}")
    return f"{runs[0].states:,}"


def format_cell(cell):
    return f"over {MEMORY_GIB} GiB" if cell is None else f"{cell.seconds:.2f} s" if isinstance(cell, Run) else cell


def row(*cells):
    plain_row(*map(format_cell, cells))


def format_speedup(run, *peers):
    return f"{min(peer.seconds for peer in peers if peer) / run.seconds:.1f}×"


def format_bytes_per_state(run):
    return f"{run.peak_bytes / run.states:.1f}"


def models():
    table("Scenario", "States", "stateright BFS", "stateright DFS", "rpstar", "Speed-up")
    for name in MODELS:
        result, *baselines = (measure_safety(name, engine) for engine in ["fast", "stateright-bfs", "stateright-dfs"])
        row(name, format_state_count(result, *baselines), *baselines, result, format_speedup(result, *baselines))


def examples():
    table("Model", "States", "stateright BFS", "stateright DFS", "rpstar", "Speed-up", "With `reads`", "Speed-up")
    for name, size in EXAMPLES:
        engines = ["fast", "hinted", "bfs", "dfs"]
        unhinted, hinted, *baselines = (measure_example(name, size, engine) for engine in engines)
        cells = [unhinted, format_speedup(unhinted, *baselines), hinted, format_speedup(hinted, *baselines)]
        row(f"{name} {size}", format_state_count(unhinted, hinted, *baselines), *baselines, *cells)


def build_plain_models():
    command = ["cargo", "build", "--release", "--locked", "--bench", "plain_models", "--message-format=json"]
    messages = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    return next(it["executable"] for it in map(json.loads, messages) if "bench" in it.get("target", {}).get("kind", []))


def plain():
    program = build_plain_models()
    headings = ["stateright BFS", "stateright DFS", "rpstar", "Speed-up", "Bytes a state", "Floor", "With liveness"]
    table("Plain model", "States", *headings)
    for name in PLAIN_MODELS:
        measure_engine = lambda engine: measure_command([program, name, engine, THREADS], lambda output: int(output))
        result, with_liveness, bfs = map(measure_engine, ["fast", "liveness", "bfs"])
        dfs = None if name in CYCLIC_MODELS else measure_engine("dfs")
        floor = float(subprocess.check_output([program, name, "floor", THREADS]).split()[1])
        cells = [result, format_speedup(result, bfs, dfs), format_bytes_per_state(result), f"{floor:.2f} s"]
        row(name, format_state_count(result, with_liveness, bfs, dfs), bfs, dfs or "not run", *cells, with_liveness)


def spin():
    subprocess.run([ROOT / "ci/install", "spin:spin", "cc:gcc"], check=True)
    with tempfile.TemporaryDirectory() as directory:
        build = [
            ["spin", f"-DN={SPIN_PARTICIPANTS}", "-a", ROOT / "ci/two_phase_commit.pml"],
            ["cc", "-w", "-O2", "-DSAFETY", "-DNOREDUCE", f"-DMEMLIM={MEMORY_GIB << 10}", "-o", "pan", "pan.c"],
        ]
        for command in build:
            subprocess.run(command, cwd=directory, check=True, stdout=subprocess.DEVNULL)
        stored = lambda output: int(re.search(r"errors: 0\s+(\d+) states, stored", output)[1])
        baseline = measure_command(["./pan", "-E", "-w25"], stored, directory)
    table("Two-phase commit, one thread", "States", "Time", "Bytes a state", "Speed-up")
    row("SPIN", format_state_count(baseline), baseline, format_bytes_per_state(baseline), "")
    for title, engine in [("rpstar", "fast"), ("rpstar with `reads`", "hinted")]:
        result = measure_example("two_phase_commit", SPIN_PARTICIPANTS, engine, "1")
        cells = [result, format_bytes_per_state(result), format_speedup(result, baseline)]
        row(title, format_state_count(result, baseline), *cells)


def memory():
    table("Scenario", "States", "Safety only", "Bytes a state", "With liveness", "Bytes a state", "Cost of liveness")
    for name in LARGE:
        runs = [measure_safety(name), measure_check(name, "--no-reduce")]
        cells = [cell for run in runs for cell in (run, format_bytes_per_state(run))]
        row(name, format_state_count(*runs), *cells, format_speedup(*runs))


def suite():
    table("Whole process", "States", "Time")
    runs = {
        "The standard suite": [],
        "The same, safety only": ["--safety-only"],
        "The same, with liveness and no reductions": ["--no-reduce"],
    }
    for title, flags in runs.items():
        run = measure_check(*flags)
        row(title, format_state_count(run), run)
    small = measure_check("rp-c-split-race")
    row("`rp-c-split-race` alone", format_state_count(small), f"{small.seconds * 1000:.0f} ms")


def reductions():
    table("Scenario", "States", "With liveness", "Safety only", "Plain states", "Plain, safety only", "Fewer states")
    for name in DEEP + DEEPER:
        with_liveness = measure_check(name)
        safety_only = measure_check(name, "--safety-only")
        compared = [""] * 3
        if name in DEEP:
            unreduced = measure_safety(name)
            compared = [format_state_count(unreduced), unreduced, f"{unreduced.states / safety_only.states:,.0f}×"]
        row(name, format_state_count(with_liveness), with_liveness, safety_only, *compared)


def depth():
    table("Safety only, no reductions", "States", "Time", "Bytes a state")
    run = measure_safety(DEEPEST)
    row(DEEPEST, format_state_count(run), run, format_bytes_per_state(run))


def sharing():
    flags = [SHARED, "--safety-only", "--no-reduce"]
    single_thread = measure_check(*flags, threads="1")
    table(f"`{SHARED}`, safety only, no reductions", "States", "Time", "Speed-up", "Largest peak of memory")
    with tempfile.TemporaryDirectory() as directory:
        runs = {
            "One thread": single_thread,
            "Two threads": measure_check(*flags),
            "Two threads, with `--checkpoint`": measure_check(*flags, "--checkpoint", directory),
            "Two processes of one thread": measure_check(*flags, "--processes", "2", threads="1"),
        }
    for title, run in runs.items():
        peak = f"{run.peak_bytes >> 20:,} MiB ({run.peak_bytes / single_thread.peak_bytes:.0%})"
        row(title, format_state_count(run, single_thread), run, format_speedup(run, single_thread), peak)


def simulation():
    table("Simulation", "Keys", "Buckets", "Time", "Peak memory")
    for protocol, keys in [("rp-c", 10**6), ("rp-s", 10**6), ("rp-s", 10**7), ("rp-n", 10**6)]:
        flags = ["--protocol", protocol, "--keys", str(keys), "--bucket-capacity", "1400", "--json"]
        run = measure_command([RELEASE / "rpstar", "simulate", *flags], lambda output: json.loads(output)["buckets"])
        row(protocol, f"{keys:,}", format_state_count(run), run, f"{run.peak_bytes >> 20:,} MiB")
