#!/usr/bin/env python3
"""Runs mesh on random simulated fabrics, and counts its wrong verdicts.

usage: random-mesh.py SIMULATOR healthy|faulty FIRST_SEED SEEDS

It prints each wrong verdict with the command that repeats it, and then the counts.
"""

import json
import os
import random
import shlex
import subprocess
import sys

RAIL_FAULTS = {"slow rail": "slower=3", "dead rail": "fail", "late rail": "latency=40us"}


class Fabric:
    """A sound but noisy and uneven fabric, and the options of one run on it."""

    def __init__(self, seed):
        self.random = pick = random.Random(seed)
        self.pattern = pick.choice(["pairs", "quick"])
        self.shape = pick.choice(["even", "even", "shared", "two rates", "racks", "uplink"])
        count = pick.randint(4, 7) if self.pattern == "pairs" else pick.randint(5, 16)
        self.hosts = list("abcdefghijklmnop"[:count])
        self.ranks = list(self.hosts)
        self.rails = ["r0", "r1"] if pick.random() < 0.3 else ["r0"]
        self.gbits = dict.fromkeys(self.hosts, 100)
        self.options = pick.choice([[], ["-t", "bw"]])
        self.lines = [
            f"devices={','.join(self.rails)} noise={pick.choice([1, 3, 5, 8])}%",
            f"outliers={pick.choice([0, 1, 2])}% wander={pick.choice([0, 3, 5])}%",
            f"drops={pick.choice([0, 0, 0.5])}%",
        ]
        cut = pick.randint(2, count - 2)
        self.parts = [self.hosts]
        one, other = (f"[{''.join(part)}]" for part in (self.hosts[:cut], self.hosts[cut:]))
        if self.shape == "shared":
            self.hosts = self.hosts[: pick.randint(4, 5)]
            self.ranks = [f"{host}-{i}" for host in self.hosts for i in range(pick.randint(1, 3))]
            self.parts = [self.hosts]
        elif self.shape == "two rates":
            self.parts = [self.hosts[: count // 2], self.hosts[count // 2 :]]
            self.gbits.update(dict.fromkeys(self.parts[0], 25))
            self.lines.append(f"host=[{''.join(self.parts[0])}] port=25Gb/s nominal=25Gb/s")
        elif self.shape in ("racks", "uplink"):
            self.parts = [self.hosts[:cut], self.hosts[cut:]] if self.shape == "uplink" else self.parts
            effect = "latency=12us" if self.shape == "racks" else "rate=100Gb/s"
            self.lines += [f"from={one} to={other} {effect}", f"from={other} to={one} {effect}"]

    def add_faults(self):
        """Returns the hosts that must not pass, and the links of which something must be named."""
        pick = self.random
        kinds = ["slow", "sender", "late", "loss", "dead", "gone", "mtu", "limit", "errors", "link"]
        kinds += ["throttled"] + list(RAIL_FAULTS) * (len(self.rails) - 1)
        kinds += ["slow rate"] * (self.shape == "two rates")
        kinds += ["majority", "flapping"] * (self.pattern == "pairs")
        kind = self.kind = pick.choice(kinds)
        rail = pick.choice(self.rails)
        if kind in RAIL_FAULTS:
            self.lines.append(f"device={rail} {RAIL_FAULTS[kind]}")
            self.options = ["-t", "lat"] if kind == "late rail" else self.options
            return self.hosts, []
        if kind == "slow rate":
            self.lines.append(f"host=[{''.join(self.parts[0])}] device={rail} port={pick.uniform(1, 12):.1f}Gb/s")
            return self.parts[0], []
        # Some link between two sound hosts of the best rate must be left to compare with, and no
        # uplink may hold that one back.
        best = self.parts[-1]
        spared = pick.randrange(len(best) - 1)
        candidates = [host for host in self.hosts if host not in best[spared : spared + 2]]
        if self.shape == "two rates":
            candidates = [host for host in candidates if host != self.parts[0][-1]]
        if self.shape == "racks" and kind == "late":
            kind = "slow"
        if kind == "link":
            at = pick.randrange(len(self.hosts) - 1)
            ends = self.hosts[at : at + 2] if self.pattern == "quick" else pick.sample(self.hosts, 2)
            if self.shape == "shared" and self.pattern == "quick":
                kind = "slow"
            else:
                effect = pick.choice(["rate=5Gb/s", "fail", "loss=1%"])
                self.lines.append(f"from={ends[0]} to={ends[1]} device={rail} {effect}")
                return [], [ends]
        count = pick.randint(1, max(1, len(self.hosts) // 3))
        if kind == "majority":
            count = len(candidates)
        if kind == "flapping":
            count = 1
        faulty = pick.sample(candidates, min(count, len(candidates)))
        for host in faulty:
            slow = f"{self.gbits[host] * pick.uniform(0.05, 0.5):.1f}Gb/s"
            where = f"host={host} device={rail}"
            self.lines.append(
                {
                    "slow": f"{where} port={slow}",
                    "majority": f"{where} port={slow}",
                    "sender": f"from={host} device={rail} rate={slow}",
                    "late": f"{where} latency=40us",
                    "loss": f"{where} loss={pick.choice([0.5, 1, 3])}%",
                    "dead": f"{where} {pick.choice(['fail', 'stall', 'down'])}",
                    "gone": f"host={host} unreachable",
                    "mtu": f"{where} largest=1435",
                    "limit": f"{where} port=10Gb/s",
                    "errors": f"{where} counter=rx_crc_errors on=run",
                    "throttled": f"host={host} quota=25%",
                    "flapping": f"host={host} cut at=1s for=1.5s every=4s",
                }[kind]
            )
        if kind == "late":
            self.options = []
        if kind == "limit":
            self.options += ["--min-bandwidth", "15Gb/s", "--tolerance", "95%"]
        return faulty, []

    def run(self, simulator, seed):
        environment = {"SCENARIO": "; ".join(self.lines), "SEED": str(seed)}
        command = [simulator, "mesh", "--json", "--pattern", self.pattern, "--hosts", ",".join(self.ranks)]
        command += self.options + ["--per-device"] * (len(self.rails) - 1)
        command += ["--device", "r0"] * (len(self.rails) == 1)
        self.command = " ".join(f"{name}={shlex.quote(value)}" for name, value in environment.items())
        self.command += " " + shlex.join(command)
        inherited = {name: value for name, value in os.environ.items() if name != "UCX_NET_DEVICES"}
        run = subprocess.run(command, env={**inherited, **environment}, capture_output=True, check=False)
        if run.returncode not in (0, 1, 7):
            sys.exit(f"status {run.returncode}: {self.command}\n{run.stderr.decode()}")
        return run.returncode, json.loads(run.stdout)


def find_mistake(fabric, faulty, links, status, report):
    """Returns what is wrong with the verdicts, or None."""
    machines = [rank.split("-")[0] for rank in fabric.ranks]
    verdicts = [(machines[each["rank"]], each["verdict"]) for each in report["host_verdicts"]]
    named = [{machines[each[key]] for key in ("rank", "from", "to") if key in each} for each in report["suspects"]]
    if not faulty and not links:
        return None if status == 0 else "a false alarm" if named else "no answer"
    if status != 1:
        return "a fault without status 1"
    if any(host in faulty and verdict == "pass" for host, verdict in verdicts):
        return "a faulty host passed"
    if any(not any(each <= set(ends) for each in named) for ends in links):
        return "a faulty link passed"
    innocent = set(fabric.hosts) - set(faulty) - {end for ends in links for end in ends}
    if any(host in innocent and verdict == "fail" for host, verdict in verdicts):
        return "a sound host failed too"
    return None


def main():
    simulator, kind, first, seeds = sys.argv[1:]
    counts = {}
    for seed in range(int(first), int(first) + int(seeds)):
        fabric = Fabric(seed)
        faulty, links = fabric.add_faults() if kind == "faulty" else ([], [])
        mistake = find_mistake(fabric, faulty, links, *fabric.run(simulator, seed))
        counts[mistake or "right"] = counts.get(mistake or "right", 0) + 1
        if mistake:
            print(f"{mistake}: {fabric.command}", file=sys.stderr)
    print(", ".join(f"{count} {name}" for name, count in sorted(counts.items())))


if __name__ == "__main__":
    main()
