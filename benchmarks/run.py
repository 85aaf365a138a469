"""Time Lanewise beside its peers, check every result, and print a Markdown table a suite.

docs/benchmarks.md has the method, the suites and their peers.
The exit code is 1 if a result of ours is wrong or missing.
`python -m benchmarks publish FILE...` writes what --json saved into the docs.
`python -m benchmarks activations TEXT FILE` saves what --activations reads.
"""

import argparse
import faulthandler
import json
import os
import re
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import torch

import lanewise

from .devices import Cuda, Device
from .host import Host
from .latency import Latency
from .markdown import summary, table_head, table_row
from .measure import TARGET, Throughput, cause, explain
from .optional import package_versions
from .results import BLOCK_MASK, Row, Table, is_right
from .suites import Suite, suites
from .warm import warm
from .workload import Schedule

QUICK_LOAD_SECONDS = 0.02
TIMEOUTS = {"cuda": 90, "cpu": 400}  # Seconds for a row.


def parse_schedule(text: str) -> tuple[str, Schedule]:
    if not re.fullmatch(r"\w+=-?\d+(,\w+=-?\d+)*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form rows=128,cols=176")
    return text, {name: int(value) for name, value in re.findall(r"(\w+)=(-?\d+)", text)}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="+", choices=["all", *suites(1)])
    add("--json", type=Path, help="the file to save the results in, after each row")
    add("--peers", metavar="A,B", help="these peers alone, or 'none' (default: all of a suite's)")
    add(
        "--without",
        type=lambda text: text.split(","),
        action="extend",
        default=[],
        metavar="SUITE[:PEER],...",
        help="leave out a suite, or one peer of a suite, as in prefill:flex,cpu",
    )
    add("--only", default="", metavar="REGEX", help="rows whose names match")
    add(
        "--schedule",
        type=parse_schedule,
        action="append",
        default=[],
        metavar="NAME=N,...",
        help="also time these schedule overrides, as one more column; may be repeated",
    )
    add(
        "--quick",
        action="store_true",
        help="to compare schedules or builds: a short load, no BlockMask, and by default no peers",
    )
    add("--activations", type=Path, metavar="FILE", help="for the prefill suite's trained rows")
    add("--algorithms", action="store_true", help="also time each algorithm of the state update")
    add("--timeout", type=float, help="end the run if a row takes this many seconds")
    add("--device", choices=("cpu", "cuda"), help="run here, not on the suite's own device")
    add(
        "--shrink",
        type=int,
        choices=(1, 4, 16, 64),
        default=1,
        help="divide each length by this, to try the benchmarks quickly",
    )
    add("--resume", action="store_true", help="go on from the rows that the --json file holds")
    return parser


def choose_suites(args: argparse.Namespace, done: dict[str, Table]) -> dict[str, Suite]:
    """The suites cut down to the peers and rows asked for and not `done`. Raises ValueError."""
    if args.activations and not args.activations.is_file():
        raise ValueError(f"--activations {args.activations} is not a file")
    every = suites(args.shrink, args.activations)
    known = {peer for suite in every.values() for peer in suite.peers}
    asked = args.peers or ("none" if args.quick else None)
    peers = known if asked is None else set(asked.split(",")) - {"none"}
    if peers - known:
        raise ValueError(f"unknown peer {min(peers - known)!r}; there are {sorted(known)}")
    parts = {f"{name}:{peer}" for name, suite in every.items() for peer in suite.peers}
    if unknown := set(args.without) - parts - set(every):
        raise ValueError(f"--without {min(unknown)} names no suite, nor a peer of one")
    chosen = {}
    for name in every if "all" in args.suites else args.suites:
        suite = every[name]
        if name in args.without:
            continue
        past = {row["name"] for row in done[name]["rows"]} if name in done else set()
        if rows := [
            w for w in suite.workloads if re.search(args.only, w.name) and w.name not in past
        ]:
            about = suite.about + (f"; lengths divided by {args.shrink}" if args.shrink > 1 else "")
            kept = [
                peer
                for peer in suite.peers
                if peer in peers and f"{name}:{peer}" not in args.without
            ]
            algorithms = suite.algorithms if args.algorithms else ()
            columns = {**suite.columns, **{each: ({"algorithm": each}, {}) for each in algorithms}}
            columns |= {text: ({}, schedule) for text, schedule in args.schedule}
            if args.quick:
                columns.pop(BLOCK_MASK, None)
            suite = replace(suite, about=about, peers=kept, workloads=rows, columns=columns)
            chosen[name] = replace(suite, device=args.device or suite.device)
    if not chosen and not done:
        raise ValueError(f"no row's name matches {args.only!r}; trained rows need --activations")
    if any(suite.device == "cuda" for suite in chosen.values()) and not torch.cuda.is_available():
        raise ValueError("PyTorch finds no GPU; only the cpu suite and --device cpu work without")
    return chosen


def restart_if_lost(device: Device, results: Path) -> None:
    """After a kernel faults, CUDA fails every call until the process ends. Go on in a new one."""
    try:
        device.wait()
    except RuntimeError:
        explain(device.kind, "the context is lost; going on in a new process")
        flags = [*sys.argv[1:], "--json", str(results), "--resume"]
        os.execv(sys.executable, [sys.executable, "-m", "benchmarks", *flags])


def emit(*lines: str) -> None:
    print(*lines, sep="\n", flush=True)


def run_suite(
    name: str, suite: Suite, device: Device, tables: dict[str, Table], args: argparse.Namespace
) -> None:
    """Prints and saves each row as it comes."""
    device.load = QUICK_LOAD_SECONDS if args.quick else suite.load
    apart: dict[str, type[Latency | Host]] = {"latency": Latency, "host": Host}
    method = apart[name](device) if name in apart else Throughput(device, suite)
    versions = [f"PyTorch {torch.__version__}", *package_versions([name, *suite.peers])]
    machine = "; ".join([device.name, *versions, f"Lanewise {lanewise.__version__}"])
    if device.kind == "cuda" and os.getenv(TARGET):
        machine += f" for {os.environ[TARGET]}"
    if name not in apart:
        machine += f"; timed after {device.load:g} s of load"
    if name not in tables:
        whole = suites(args.shrink, args.activations)[name]
        tables[name] = Table(
            about=suite.about,
            shrink=args.shrink,
            quick=args.quick,
            names=[*(each.name for each in whole.workloads), *whole.absent],
            peers=list(suite.peers),
            ours=list(method.columns),
            figures=list(method.figures),
            rows=[],
        )
        emit("", f"## {name}: {suite.about}", "", machine, "", *table_head(tables[name]))
    if suite.absent:
        explain(name, f"{len(suite.absent)} rows are not measured, for want of --activations")
    table = tables[name]
    for workload in suite.workloads:
        row = Row(name=workload.name, machine=machine, peers={}, ours={}, figures={})
        # A kernel may hang.
        faulthandler.dump_traceback_later(args.timeout or TIMEOUTS[device.kind], exit=True)
        try:
            method.measure(workload, suite.peers, row)
        except Exception as error:
            row["failure"] = cause(error)
            explain(workload.name, row["failure"])
        faulthandler.cancel_dump_traceback_later()
        table["rows"].append(row)
        args.json.write_text(json.dumps(tables, indent=1) + "\n")
        last = workload is suite.workloads[-1]
        emit(table_row(table, row), *(["", *summary(name, table)] if last else []))
        restart_if_lost(device, args.json)


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        args.json = args.json or Path(scratch, "results.json")
        try:
            tables: dict[str, Table] = json.loads(args.json.read_text()) if args.resume else {}
            chosen = choose_suites(args, tables)
            args.json.write_text(json.dumps(tables))
        except (OSError, ValueError, re.error) as error:
            parser.error(str(error))
        # Ours always starts empty, so that no stored tuning stands in for a default schedule.
        theirs = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR") if "latency" in chosen else ()
        os.environ |= {x: tempfile.mkdtemp(dir=scratch) for x in ("LANEWISE_CACHE_DIR", *theirs)}
        os.environ.setdefault("FLASH_ATTENTION_CUTE_DSL_CACHE_ENABLED", "1")
        kinds = {suite.device for suite in chosen.values()}
        devices = {kind: Cuda() if kind == "cuda" else Device() for kind in kinds}
        start = time.perf_counter()
        warm(chosen, args.shrink, args.activations, args.timeout or TIMEOUTS["cuda"])
        explain("compiling", f"done at {time.perf_counter() - start:.0f} s")
        for name, suite in chosen.items():
            run_suite(name, suite, devices[suite.device], tables, args)
            explain(name, f"done at {time.perf_counter() - start:.0f} s")
    return 0 if all(is_right(row) for table in tables.values() for row in table["rows"]) else 1
