"""Time Lanewise beside its peers, check every result, and print a Markdown table a suite.

A ratio is the fastest peer's time over ours. The peers are PyTorch's: cudnn, flash
(FlashAttention-2, or PyTorch's own fused kernel on the CPU) and flex (compiled FlexAttention);
and, where it is installed, FlashInfer: flashinfer2 and flashinfer3 are its fa2 and fa3 back ends.
The state suite's are each of FlashInfer's algorithms, and mamba (mamba-ssm's Triton kernel).
The mla suite's is gather: PyTorch's gather, matmul and softmax.
The host suite's are sdpa, with the back end that PyTorch picks, and flex.
The exit code is 1 if a result of ours is wrong or missing.
`python -m benchmarks publish FILE...` writes what --json saved into the docs.
"""

import argparse
import faulthandler
import os
import re
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import torch

from .devices import Cpu, Cuda, Device
from .host import Host
from .latency import Latency, empty_caches
from .library import Library, Schedule
from .measure import Throughput, Variant, cause, explain
from .optional import peer_versions
from .report import Report
from .results import OURS, Row, Table
from .suites import Suite, suites
from .warm import warm

BUILD = Path(__file__).parents[1] / "build"


def parse_schedule(text: str) -> tuple[str, Schedule]:
    if not re.fullmatch(r"\w+=-?\d+(,\w+=-?\d+)*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form rows=128,cols=176")
    return text, {name: int(value) for name, value in re.findall(r"(\w+)=(-?\d+)", text)}


def parse_pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="+", choices=["all", *suites(1)])
    add("--library", type=Path, default=BUILD / "lib/liblanewise.so")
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
    add("--only", type=parse_pattern, default="", metavar="REGEX", help="rows whose names match")
    add(
        "--schedule",
        type=parse_schedule,
        action="append",
        default=[],
        metavar="NAME=N,...",
        help="also time these schedule overrides, as one more column; may be repeated",
    )
    add("--algorithms", action="store_true", help="also time each algorithm of the state update")
    add("--timeout", type=float, default=90, help="end the run if a row takes this many seconds")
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


def choose_suites(args: argparse.Namespace) -> dict[str, Suite]:
    """The suites cut down to the rows and peers asked for. Raises ValueError on bad arguments."""
    every = suites(args.shrink)
    known = {peer for suite in every.values() for peer in suite.peers}
    peers = known if args.peers is None else set(args.peers.split(",")) - {"none"}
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
        if rows := [each for each in suite.workloads if args.only.search(each.name)]:
            about = suite.about + (f"; lengths divided by {args.shrink}" if args.shrink > 1 else "")
            kept = [
                peer
                for peer in suite.peers
                if peer in peers and f"{name}:{peer}" not in args.without
            ]
            chosen[name] = replace(
                suite, about=about, peers=kept, workloads=rows, device=args.device or suite.device
            )
    if not chosen:
        raise ValueError(f"no row's name matches {args.only.pattern!r}")
    if any(suite.device == "cuda" for suite in chosen.values()) and not torch.cuda.is_available():
        raise ValueError("PyTorch finds no GPU; only the cpu suite and --device cpu work without")
    return chosen


def restart_if_lost(device: Device, report: Report) -> None:
    """After a kernel faults, CUDA fails every call until the process ends. Go on in a new one."""
    try:
        device.wait()
    except RuntimeError:
        explain(device.kind, "the context is lost; going on in a new process")
        flags = [*sys.argv[1:], "--json", str(report.path), "--resume"]
        os.execv(sys.executable, [sys.executable, "-m", "benchmarks", *flags])


def choose_variants(suite: Suite, args: argparse.Namespace) -> dict[str, Variant]:
    algorithms = suite.algorithms if args.algorithms else ()
    return {
        OURS: Variant(),
        **{name: Variant(spec={"algorithm": name}) for name in algorithms},
        **{text: Variant(schedule) for text, schedule in args.schedule},
    }


def still_to_do(chosen: dict[str, Suite], report: Report) -> dict[str, Suite]:
    return {
        name: replace(
            suite, workloads=[w for w in suite.workloads if w.name not in report.done(name)]
        )
        for name, suite in chosen.items()
        if not report.ended(name)
    }


def run_suite(
    name: str,
    suite: Suite,
    library: Library,
    device: Device,
    report: Report,
    args: argparse.Namespace,
) -> None:
    device.cool_down = suite.cool_down
    method: Latency | Host | Throughput
    if name == "latency":
        method = Latency(library, device)
    elif name == "host":
        method = Host(library, device)
    else:
        method = Throughput(
            library, device, choose_variants(suite, args), suite.workloads, suite.alone
        )
    table = Table(
        about=suite.about,
        shrink=args.shrink,
        names=[each.name for each in suites(args.shrink)[name].workloads],
        peers=list(suite.peers),
        ours=list(method.columns),
        figures=list(method.figures),
        rows=[],
        ended=False,
    )
    versions = [f"PyTorch {torch.__version__}", *peer_versions(suite.peers)]
    machine = "; ".join([device.name, *versions, f"Lanewise {library.version}"])
    report.begin(name, table, machine)
    for workload in suite.workloads:
        row = Row(name=workload.name, machine=machine, peers={}, ours={})
        faulthandler.dump_traceback_later(args.timeout, exit=True)  # A kernel may hang.
        try:
            method.measure(workload, suite.peers, row)
        except Exception as error:
            row["failure"] = cause(error)
            explain(workload.name, row["failure"])
        faulthandler.cancel_dump_traceback_later()
        report.add(name, row)
        restart_if_lost(device, report)
    report.end(name)


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        try:
            chosen = choose_suites(args)
            # Ours always starts empty, so that no stored tuning stands in for a default schedule.
            empty_caches(scratch, peers_too="latency" in chosen)
            library = Library(args.library)
            report = Report(args.json or Path(scratch, "results.json"), args.resume)
        except (OSError, ValueError) as error:
            parser.error(str(error))
        chosen = still_to_do(chosen, report)
        kinds = {suite.device for suite in chosen.values()}
        devices = {kind: Cuda() if kind == "cuda" else Cpu() for kind in kinds}
        start = time.perf_counter()
        warm(library, chosen, args.shrink, args.timeout)
        explain("compiling", f"done at {time.perf_counter() - start:.0f} s")
        for name, suite in chosen.items():
            run_suite(name, suite, library, devices[suite.device], report, args)
            explain(name, f"done at {time.perf_counter() - start:.0f} s")
    return 0 if report.all_right() else 1
