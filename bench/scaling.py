"""Runs each kind of input at a usual size and at ten times it, and prints how CPU time and peak memory grew beside
what the job needs. It fails if one grew more than twice as fast as that."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

from harness import MOTET, count, print_table
from scaling_inputs import CASES, Case, Job

FACTOR, MARGIN = 10, 2
NEEDS = ("constant", "linear", "quadratic")
# Less than this is lost in the noise of starting, so a ratio is taken over at least this much.
LEAST_S, LEAST_MB = 0.01, 2
# A child's peak memory starts at its parent's, so each run gets a small parent.
LAUNCHER = """
import os, signal, sys
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ)
signal.signal(signal.SIGTERM, lambda number, frame: os.kill(child, number))
_, status, usage = os.wait4(child, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024e-6, file=open("cost", "w"), flush=True)
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    seconds: float
    mb: float

    def less(self, other: "Cost") -> "Cost":
        return Cost(self.seconds - other.seconds, self.mb - other.mb)


def send_requests(url: str, job: Job) -> None:
    connection = HTTPConnection(url.removeprefix("http://"))
    for route, request in job.requests:
        connection.request("POST", route, json.dumps(request))
        response = connection.getresponse()
        answer = response.read()
        if response.status != 200:
            raise SystemExit(f"{route} answered {answer!r}")


def run_once(motet: Path, job: Job, cache: str) -> Cost:
    flags = ("--threads", 1, "--device", "cpu", "--seed", 1, "--quiet")
    command = [sys.executable, "-IS", "-c", LAUNCHER, *map(str, (motet, *job.arguments, *flags))]
    environment = {name: value for name, value in os.environ.items() if name != "MOTET_API_KEY"}
    Path("input").write_text(job.input, "utf-8")
    with (
        open("input") as given,
        open("errors", "w") as errors,
        subprocess.Popen(
            command, stdin=given, stdout=subprocess.PIPE, stderr=errors, env=environment | {"MOTET_CACHE": cache}
        ) as process,
    ):
        assert process.stdout
        if job.requests and (url := process.stdout.readline().decode().strip()):
            try:
                send_requests(url, job)
            finally:
                process.terminate()
        process.stdout.read()
    if process.returncode:
        raise SystemExit(f"motet {job.arguments[0]} failed:\n{Path('errors').read_text()[-2000:]}")
    return Cost(*map(float, Path("cost").read_text().split()))


def measure(motet: Path, case: Case, n_rounds: int) -> tuple[Cost, Cost]:
    """At the usual size and the large one: the least of the rounds, less that of start-up."""
    sizes = (0, case.usual, FACTOR * case.usual)
    costs: dict[int, list[Cost]] = {size: [] for size in sizes}
    with tempfile.TemporaryDirectory() as cache:
        for size in (0, *sizes * n_rounds):  # The first converts the model.
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                costs[size].append(run_once(motet, case.make(size), cache))
    start, usual, large = (Cost(*map(min, zip(*costs[size][-n_rounds:], strict=True))) for size in sizes)
    return usual.less(start), large.less(start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="how the inputs' names begin (default: all)")
    parser.add_argument("--motet", type=Path, default=MOTET)
    parser.add_argument("--rounds", type=count, default=3)
    args = parser.parse_args()
    cases = [case for case in CASES if case.name.startswith(tuple(args.names or [""]))]
    if not cases:
        parser.error(f"the inputs are {', '.join(case.name for case in CASES)}")
    too_fast = []

    def row(case: Case) -> list[str]:
        usual, large = measure(args.motet.resolve(), case, args.rounds)
        time, memory = large.seconds / max(usual.seconds, LEAST_S), large.mb / max(usual.mb, LEAST_MB)
        if time > MARGIN * FACTOR**case.time or memory > MARGIN * FACTOR**case.memory:
            too_fast.append(case.name)
        times = [f"{usual.seconds:.2f}, {large.seconds:.2f}", f"{time:.1f}", NEEDS[case.time]]
        memories = [f"{usual.mb:z.1f}, {large.mb:z.1f}", f"{memory:z.1f}", NEEDS[case.memory]]
        return [f"`{case.name}`", case.size.format(f"{case.usual:,}"), *times, *memories]

    print_table(["Input", "Usual size", "CPU s", "Ratio", "Needs", "Peak MB", "Ratio", "Needs"], map(row, cases))
    if too_fast:
        raise SystemExit(f"these grew faster than they need to: {', '.join(too_fast)}")


if __name__ == "__main__":
    main()
