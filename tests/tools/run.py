"""usage: run.py [-f PATTERN] [BATS_FLAG...] FILE|FOLDER...

Runs bats files side by side, and holds the reports that their tests saw to the schema. It ends with
the failures, each with the start of its explanation, and a count. scripts/run-tests calls it.

  TEST_TIER   quick, fabric or all (default: quick for a folder, and all for a file)
  TEST_JOBS   how many jobs run at once (default: two for each CPU, up to 16)
  TEST_ROUND  system, sanitized or new-ucx: leaves out the tests that are not for that round of CI
  TEST_SKIPS  "fail" makes a failure of every skip but those of skip_even_in_ci

A test has the tags of a line "# bats test_tags=A,B" before it, and of "# bats file_tags=A,B". With
none of the first three it is in the quick tier, and must pass however busy the machine is.

  fabric      It needs sshd, Slurm, MPI or a shaped link.
  slow        It takes seconds, for more of what a quick test shows. It runs with the fabric tier.
  alone       It is of the fabric tier, and measures. Nothing runs beside it.
  not:ROUND   That round leaves it out.
"""
import argparse
import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import validate

SCHEMA = Path(__file__).resolve().parents[2] / "man/report.schema.json"
ROUNDS = ["system", "sanitized", "new-ucx"]
FABRIC_TAGS = {"fabric", "slow", "alone"}
TIERS = ["quick", "fabric", "all"]
TESTS_IN_JOB = 8
TAGS = {*FABRIC_TAGS, *(f"not:{name}" for name in ROUNDS)}
REPEATED_LINES, REPEATED_WIDTH = 8, 200
running = set()
failures = []


def tests_of(path):
    """Yields the name and the tags of each test, as bats reads them."""
    tags = {"file": set(), "test": set()}
    for line in path.read_text(encoding="utf-8").splitlines():
        if match := re.match(r"\s*#\s*bats\s+(file|test)_tags=(.*)", line):
            tags[match[1]] = set(match[2].replace(",", " ").split())
            if unknown := tags[match[1]] - TAGS:
                sys.exit(f"{path}: '{min(unknown)}' is not one of the tags {', '.join(sorted(TAGS))}")
        elif match := (re.match(r"\s*@test\s+(.*\S)\s+\{", line)
                       or re.search(r"([^\s()]+)\s*\(?\)?\s+\{\s+#\s*@test\s*$", line)):
            yield re.sub(r"""^['"]|['"]$""", "", match[1]), tags["file"] | tags["test"]
            tags["test"] = set()


def plan(files, pattern, round_name):
    """The jobs, each a file and names of its tests: those that run side by side, and those that run alone."""
    together, alone = [], []
    for path, tier in files:
        tests = [(name, tags) for name, tags in tests_of(path)
                 if re.search(pattern, name) and f"not:{round_name}" not in tags
                 and tier in ("all", "fabric" if tags & FABRIC_TAGS else "quick")]
        names = [name for name, tags in tests if "alone" not in tags]
        together += [(path, names[first:first + TESTS_IN_JOB]) for first in range(0, len(names), TESTS_IN_JOB)]
        alone.append((path, [name for name, tags in tests if "alone" in tags]))
    # The run must not end with one long job, and the others' processors idle.
    together.sort(key=lambda job: -len(job[1]))
    return together, [job for job in alone if job[1]]


def outcome_of(line):
    """What a line of TAP counts as, if anything, and the line to show."""
    if line.startswith("not ok "):
        return "failed", line
    if not line.startswith("ok "):
        return None, line
    if " # skip" not in line:
        return "passed", line
    if os.environ.get("TEST_SKIPS") != "fail" or " # skip (even in CI) " in line:
        return "skipped", line
    return "failed", "not " + line.replace(" # skip", " # must not skip here:", 1)


def failures_in(path, lines):
    """Yields each failure in the output of one job, cut to the lines that the end of the run repeats."""
    for failure in re.findall(r"^not ok (.*(?:\n#.*)*)", "\n".join(lines), re.MULTILINE):
        name, *reasons = failure.splitlines()
        yield "\n".join([f"# FAILED in {path}: {name}", *(line[:REPEATED_WIDTH] for line in reasons[:REPEATED_LINES])])


def run_job(path, names, flags, show):
    """Runs those tests of one file, gives each line to show(), and returns the counts."""
    counts = Counter()
    lines = []

    def add(line):
        lines.append(line)
        show(line)

    began = time.monotonic()
    pattern = "|".join(re.sub(r"[][\\.^$*+?(){}|]", r"\\\g<0>", name) for name in names)
    reports = Path(tempfile.mkdtemp(dir=os.environ["TEST_RUN"]))
    # Linux shares the CPUs fairly among sessions. Within one, a compiler starves a process that yields.
    with subprocess.Popen(["bats", "--tap", *flags, "-f", f"^({pattern})$", path], start_new_session=True,
                          env={**os.environ, "TEST_REPORTS": str(reports)}, stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace") as bats:
        running.add(bats)
        for line in bats.stdout:
            outcome, line = outcome_of(line.rstrip("\n"))
            counts[outcome] += 1
            if not re.fullmatch(r"1\.\.\d+", line):
                add(line)
    running.remove(bats)
    ran = counts["passed"] + counts["skipped"]
    if not counts["failed"] and (bats.returncode != 0 or ran != len(names)):
        counts["failed"] += 1
        add(f"not ok {path}: bats ran {ran} of {len(names)} tests, with status {bats.returncode}")
    for report in sorted(reports.glob("*/*")):
        if problem := validate.problem_of(SCHEMA, report):
            counts["failed"] += 1
            add(f"not ok a report of the test {report.parent.name}\n# {problem}")
    failures.extend(failures_in(path, lines))
    show(f"# {path}: {len(names)} in {time.monotonic() - began:.0f} s")
    return counts


def run_jobs(jobs, flags, at_once):
    counts = Counter()
    if min(at_once, len(jobs)) <= 1:
        for job in jobs:
            counts += run_job(*job, flags, print)
        return counts
    pool = ThreadPoolExecutor(at_once)
    outputs = {}
    try:
        for job in jobs:
            lines = []
            outputs[pool.submit(run_job, *job, flags, lines.append)] = lines
        for future in as_completed(outputs):
            counts += future.result()
            print("\n".join(outputs[future]))
    finally:
        pool.shutdown(cancel_futures=True)
    return counts


def interrupt(number, _):
    """The jobs have sessions of their own, which no signal from a terminal reaches."""
    for bats in list(running):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(bats.pid, signal.SIGINT)
    sys.exit(128 + number)


def main():
    parser = argparse.ArgumentParser(usage=__doc__.removeprefix("usage: "), allow_abbrev=False)
    parser.add_argument("-f", "--filter", default="")
    parser.add_argument("paths", nargs="+", type=Path)
    arguments, flags = parser.parse_known_intermixed_args()
    round_name = os.environ.get("TEST_ROUND")
    if round_name and round_name not in ROUNDS:
        sys.exit(f"TEST_ROUND is not one of {', '.join(ROUNDS)}")
    at_once = int(os.environ.get("TEST_JOBS") or min(2 * len(os.sched_getaffinity(0)), 16))
    tier = os.environ.get("TEST_TIER")
    if tier and tier not in TIERS:
        sys.exit(f"TEST_TIER is not one of {', '.join(TIERS)}")
    files = []
    for path in arguments.paths:
        if not path.exists():
            sys.exit(f"{path} does not exist")
        files += [(each, tier or "quick") for each in sorted(path.glob("*.bats"))] if path.is_dir() else [(path, tier or "all")]
    together, alone = plan(files, arguments.filter, round_name)

    sys.stdout.reconfigure(line_buffering=True, errors="replace")
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, interrupt)
    counts = Counter()
    with tempfile.TemporaryDirectory(prefix="ucxtool-tests-") as os.environ["TEST_RUN"]:
        # Some of the others free gigabytes, and a VM then pauses to give those back.
        for kind, jobs, width in [("alone", alone, 1), ("side by side", together, at_once)]:
            began = time.monotonic()
            counts += run_jobs(jobs, flags, width)
            if jobs:
                print(f"# {kind}: {time.monotonic() - began:.0f} s")
    for failure in failures:
        print(failure)
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 1 if counts["failed"] or not counts["passed"] + counts["skipped"] else 0


sys.exit(main())
