#!/usr/bin/env python3
"""Runs soaks of a minute on random simulated fabrics, and counts their wrong verdicts.

usage: random-soak.py SIMULATOR healthy|faulty FIRST_SEED SEEDS

The fabrics are those of random-mesh.py. A fault begins at a random time, and may pass.
It prints each wrong verdict with the command that repeats it, and then the counts.
"""

import collections
import importlib
import os
import sys
import tempfile

mesh = importlib.import_module("random-mesh")
SECONDS = 60


def add_fault(fabric):
    """Returns the hosts that must not pass. They are all if the whole fabric has the fault."""
    pick = fabric.random
    effect = pick.choice(["slower=5", "slower=10", "stall", "cut", "fail"])
    # The rails are measured one after the other, and a fault must last for several readings.
    share = SECONDS // len(fabric.rails)
    rail = pick.randrange(len(fabric.rails))
    length = pick.uniform(18, 25) if "slower" in effect else pick.uniform(6, 15)
    start = rail * share + pick.uniform(1, share - length)
    when = f"at={start:.2f}s" + pick.choice([f" for={length:.2f}s"] * 2 + [""])
    if pick.random() < 0.2:
        fabric.lines.append(f"{effect} {when}")
        return fabric.hosts
    faulty = pick.sample(fabric.hosts, pick.randint(1, max(1, len(fabric.hosts) // 3)))
    where = pick.choice(["host", "host", "host" if effect == "cut" else "from"])
    fabric.lines += [f"{where}={host} {effect} {when}" for host in faulty]
    return faulty


def find_mistake(fabric, faulty, status, report, seconds):
    """Returns what is wrong with the verdicts or the time, or None."""
    mistake = mesh.find_mistake(fabric, faulty, [], status, report)
    if faulty == fabric.hosts and status == 1:
        is_whole = all(each["verdict"] == "fail" for each in report["host_verdicts"])
        mistake = "a part was blamed for the whole" if report["suspects"] and not is_whole else None
    return mistake or ("over 10% late" if seconds > 1.1 * SECONDS else None)


def main():
    simulator, kind, first, seeds = sys.argv[1:]
    counts = collections.Counter()
    for seed in range(int(first), int(first) + int(seeds)):
        fabric = mesh.Fabric(seed)
        fabric.options += ["--duration", f"{SECONDS}s"]
        faulty = add_fault(fabric) if kind == "faulty" else []
        with tempfile.NamedTemporaryFile("r") as ends:
            os.environ["SIMULATION_LOG"] = ends.name
            status, report = fabric.run(simulator, seed)
            seconds = next(float(line.split()[-1]) for line in ends if line.startswith("coordinator"))
        mistake = find_mistake(fabric, faulty, status, report, seconds)
        counts[mistake or "right"] += 1
        if mistake:
            print(f"{mistake}: {fabric.command}", file=sys.stderr)
    print(", ".join(f"{count} {name}" for name, count in sorted(counts.items())))


main()
