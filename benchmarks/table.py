"""Time every feature beside the peer's best set-up, and write the table into docs/benchmarks.md.

python benchmarks/table.py [PATTERN]

With a pattern, only the rows that match it are timed, and the page is left as it is.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

from common import OFFLINE, WORK, program
from table_rows import PEER, ROWS

PAGE = Path(__file__).resolve().parents[1] / "docs/benchmarks.md"
SECONDS_A_ROW = 15  # a quick row gets more rounds than its least, until these are over
TITLES = ["feature", "input", "seconds", "peer's", "times as fast", "MB", "peer's", "a tenth: time ×", "MB"]


@contextmanager
def worker(package, job, arguments):
    """Yield a function from a count to the seconds that the job takes for it, and its peak megabytes so far."""
    command = [program(package), Path(__file__).with_name("table_jobs.py"), json.dumps([job, package, arguments])]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryDirectory(dir=WORK) as scratch,
        (log := Path(scratch, "log")).open("w") as errors,
        subprocess.Popen(command, cwd=scratch, env=os.environ | OFFLINE, stderr=errors, **pipes) as process,
    ):

        def timed(count):
            os.sync()  # so that no side waits for the other's files to be written
            print(count, file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                sys.exit(f"{package} failed in {job}, with {arguments}:\n{log.read_text()[-3000:]}")
            return tuple(map(float, answer.split()))

        yield timed


def cells_of(row):
    own_job, *peer_jobs = row.sides(row.count)
    tenth = max(row.count // 10, 1)
    with ExitStack() as stack:
        jobs = [("lookonce", *own_job), *((PEER, *job) for job in peer_jobs)]
        sides = [stack.enter_context(worker(*job)) for job in jobs]
        for side, (_, name, _) in zip(sides, jobs, strict=True):
            side(0 if name == "command" else tenth)  # to warm up, which a command cannot
        has_tenth = tenth < row.count
        small_megabytes = sides[0](tenth)[1] if has_tenth else 0  # before the whole input raises the peak
        rounds, growths, started = [], [], time.perf_counter()
        while len(rounds) < row.rounds or time.perf_counter() - started < SECONDS_A_ROW:
            # A shared machine's speed drifts, so each round has a tenth of its own.
            small_seconds = sides[0](tenth)[0] if has_tenth else None
            rounds.append([side(row.count) for side in sides])
            if small_seconds:
                growths.append(rounds[-1][0][0] / small_seconds)
    (seconds, megabytes), *peers = [(median(took for took, _ in own), own[-1][1]) for own in zip(*rounds, strict=True)]
    cells = [row.feature, f"{row.count:,} {row.given}", figure(seconds), "", "", f"{megabytes:,.0f}", "", "", ""]
    if peers:
        peer_seconds, peer_megabytes = min(peers)
        cells[3:5], cells[6] = [figure(peer_seconds), f"**{peer_seconds / seconds:.2f}**"], f"{peer_megabytes:,.0f}"
    if has_tenth:
        cells[7:] = f"{median(growths):.1f}", f"{small_megabytes:,.0f}"
    return cells


def figure(seconds):
    return f"{seconds:#.3g}".rstrip(".")


def line(cells):
    return f"| {' | '.join(cells)} |\n"


if __name__ == "__main__":
    WORK.mkdir(parents=True, exist_ok=True)
    table = line(TITLES) + "|---|---|" + "--:|" * (len(TITLES) - 2) + "\n"
    for row in ROWS:
        if not sys.argv[1:] or re.search(sys.argv[1], f"{row.feature} {row.given}"):
            print(measured := line(cells_of(row)), end="", flush=True)
            table += measured
    if not sys.argv[1:]:
        PAGE.write_text(re.sub(r"(^\|.*\n)+", lambda _: table, PAGE.read_text("utf-8"), count=1, flags=re.M), "utf-8")
