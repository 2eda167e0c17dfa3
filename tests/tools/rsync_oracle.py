"""usage: rsync_oracle.py UCXTOOL FIRST_SEED COUNT

For each seed, makes random sources, an old destination and arguments, and runs rsync -rlpt and
ucxtool sync on copies of them. Both must leave the same tree, or both must fail. $UCXTOOL_SSH must
run its command on this machine.
"""
import hashlib
import json
import os
import random
import shutil
import stat
import subprocess
import sys
from pathlib import Path

NAMES = ["a", "b", "c.o", "d.txt", "lib", ".h", "x y", "e*", "\u00e9", "[f]"]
PATTERN_PARTS = NAMES[:7] + ["*", "*", "**", "**", "*.o", "?", "[ab]", "[!a]*", "l**", "e\\*", "**.txt"]
SET_TIMES_END = 1_600_000_000
MIB = 1 << 20


def random_time(rng):
    return rng.randrange(10**9, SET_TIMES_END) * 10**9 + rng.choice([0, rng.randrange(10**9)])


def random_entry(rng, depth):
    """A file's data is a list of seeds, one for each MiB, with None for a hole."""
    entry = {"time": random_time(rng), "kind": rng.choices("fdl", [6, 4 if depth < 3 else 0, 1])[0]}
    if entry["kind"] == "d":
        entry.update(mode=rng.choice([0o755, 0o700, 0o555, 0o1777]), entries=random_entries(rng, depth + 1))
    elif entry["kind"] == "l":
        entry["target"] = rng.choice(["a", "../b", "/nowhere", "."])
    else:
        size = rng.choices([0, rng.randrange(1, 5000), rng.randrange(MIB, 5 * MIB)], [2, 12, 1])[0]
        entry.update(mode=rng.choice([0o644, 0o755, 0o400]), size=size, group=rng.choice([None] * 6 + [0, 1]))
        entry["data"] = [rng.choice([rng.random()] * 3 + [None]) for _ in range(-(-size // MIB))]
    return entry


def random_entries(rng, depth):
    return {name: random_entry(rng, depth) for name in rng.sample(NAMES, rng.randrange(0, 6))}


def edited(rng, entry, depth):
    """Returns the entry as it may have been earlier."""
    old = dict(entry)
    edit = rng.choices(["none", "other", "mode", "time", "data", "unseen"], [10, 2, 1, 1, 2, 1])[0]
    if edit == "other" and depth > 0:
        return random_entry(rng, depth)
    if edit == "mode" and "mode" in old:
        old["mode"] = 0o750
    if edit in ("time", "data"):
        old["time"] = random_time(rng)
    if edit in ("data", "unseen") and old.get("data"):
        old["data"] = [seed if rng.random() < 0.5 else rng.random() for seed in old["data"]]
    if old["kind"] == "d":
        kept = {name: edited(rng, each, depth + 1) for name, each in old["entries"].items() if rng.random() < 0.85}
        old["entries"] = {**(random_entries(rng, depth + 1) if rng.random() < 0.5 else {}), **kept}
    return old


def write(path, entry, groups):
    """`groups` has the first file of each group of hard links, or is None to make no links."""
    if entry["kind"] == "d":
        path.mkdir()
        for name, each in entry["entries"].items():
            write(path / name, each, groups)
    elif entry["kind"] == "l":
        path.symlink_to(entry["target"])
    elif groups is not None and entry["group"] is not None and groups.setdefault(entry["group"], path) != path:
        os.link(groups[entry["group"]], path)
        return
    else:
        with open(path, "wb") as file:
            for block, seed in enumerate(entry["data"]):
                file.seek(block * MIB)
                file.write(b"" if seed is None else random.Random(seed).randbytes(min(MIB, entry["size"] - block * MIB)))
            file.truncate(entry["size"])
    if entry["kind"] != "l":
        path.chmod(entry["mode"])
    os.utime(path, ns=(0, entry["time"]), follow_symlinks=False)


def snapshot(root):
    """A time that neither the test nor a copy has set is None."""
    found = {}
    inodes = {}
    for path in sorted(root.rglob("*")):
        status = path.lstat()
        what = None
        if stat.S_ISLNK(status.st_mode):
            what = os.readlink(path)
        elif stat.S_ISREG(status.st_mode):
            what = (hashlib.md5(path.read_bytes()).hexdigest(), inodes.setdefault(status.st_ino, str(path.relative_to(root))))
        time = status.st_mtime_ns if status.st_mtime < SET_TIMES_END else None
        found[str(path.relative_to(root))] = (oct(status.st_mode), what, time)
    return found


def differences(expected, actual):
    """A directory whose time rsync has left to chance may have any."""
    for path in sorted(expected.keys() | actual.keys()):
        one, other = expected.get(path), actual.get(path)
        if one != other and not (one and other and one[2] is None and one[:2] == other[:2]):
            yield f"{path}: expected {one}, found {other}"


def random_pattern(rng):
    parts = "/".join(rng.choices(PATTERN_PARTS, k=rng.choice([1, 1, 1, 2, 2, 3])))
    return rng.choice(["", "", "", "/", "/src/"]) + parts + rng.choice(["", "", "", "/", "/***"])


def remove(path):
    subprocess.run(["chmod", "-R", "u+rwx", path], check=True)
    shutil.rmtree(path)


def make_case(rng, top):
    """Makes the sources, and the same old destination under each of four directories."""
    tree = {"kind": "d", "mode": rng.choice([0o755, 0o555]), "time": random_time(rng), "entries": random_entries(rng, 0)}
    keeps_links = rng.random() < 0.3
    write(top / "src", tree, {})
    names = sorted(tree["entries"])
    form = rng.choice(["src/", "src/", "src", "src/.", "one", "some"] if names else ["src/", "src"])
    sources = {"one": [f"src/{name}" for name in rng.sample(names, min(1, len(names)))],
               "some": [f"src/{name}" for name in names[:3]]}.get(form, [form])
    old = edited(rng, tree, 0)
    if form == "src":
        old = {**old, "mode": 0o755, "entries": {"src": old, "extra": random_entry(rng, 2)}}
    old["mode"] |= 0o700 if form in ("one", "some") else 0
    exists = rng.random() < 0.8
    for copy in ("rsync", "host1", "host2", "host3"):
        (top / copy).mkdir()
        if exists and copy != "host2":
            write(top / copy / "dst", old, {} if keeps_links else None)
    options = [f"--{rng.choice(['exclude'] * 5 + ['include'])}={random_pattern(rng)}" for _ in range(rng.choice([0, 0, 1, 2, 4]))]
    options += ["-H"] * keeps_links + ["--delete"] * (rng.random() < 0.6) + ["-c"] * (rng.random() < 0.2)
    return options, sources, rng.choice(["dst", "dst", "dst/"])


def run_case(ucxtool, seed, top):
    """Yields what is wrong."""
    rng = random.Random(seed)
    options, sources, destination = make_case(rng, top)
    way = rng.choice(["push", "pull", "local", "many"])
    own = [f"--pairs={rng.choice([1, 1, 3])}", "--no-sync", "--json"]
    operands = {
        "push": [*sources, f"host1:{top}/host1/{destination}"],
        "pull": [*(f"host1:{top}/{source}" for source in sources), f"host1/{destination}"],
        "local": [*sources, f"host1/{destination}"],
        "many": [*sources, f"host[1-3]:{destination}"],
    }[way]
    command = [ucxtool, "sync", *options, *own, *operands]

    def run(*arguments):
        return subprocess.run(arguments, cwd=top, env={**os.environ, "HOSTS_ROOT": str(top)},
                              capture_output=True, text=True, timeout=100, check=False)

    before = snapshot(top / "host1")
    oracle = run("rsync", "-rlpt", *options, *sources, f"rsync/{destination}")
    if os.geteuid() != 0 and "Permission denied" in oracle.stderr:
        print(f"seed {seed} is skipped: without privilege, rsync fails on a read-only directory, so there is no tree to compare with")
        return
    preview = run(*command, "--dry-run") if rng.random() < 0.3 else None
    problems = list(differences(before, snapshot(top / "host1")))
    ours = run(*command)
    if (ours.returncode == 0) != (oracle.returncode == 0):
        problems.append(f"rsync: {oracle.returncode} {oracle.stderr}; ucxtool: {ours.returncode} {ours.stderr}")
    if preview is not None and preview.returncode != ours.returncode:
        problems.append(f"the dry run had the status {preview.returncode}: {preview.stderr}")
    for host in ("host1", "host3") if way == "many" else ("host1",):
        problems += differences(snapshot(top / "rsync") if oracle.returncode == 0 else before, snapshot(top / host))
    if not problems and ours.returncode == 0 and rng.random() < 0.3 and (top / "host1/dst").is_dir():
        again = json.loads(run(*command, "-v").stdout)["results"]
        problems += [f"a second run changes {row['changes']}" for row in again[:1] if row["changes"] and "dst" in before]
    if problems:
        yield f"seed {seed}: {' '.join(command[1:])}"
        yield from problems[:6]


def main():
    ucxtool, first, count = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    failed = 0
    for seed in range(first, first + count):
        top = Path(f"case{seed}").resolve()
        top.mkdir()
        problems = list(run_case(ucxtool, seed, top))
        for problem in problems:
            print(problem, flush=True)
        failed += bool(problems)
        if not problems:
            remove(top)
    print(f"{failed} of {count} cases differ")
    return 1 if failed else 0


sys.exit(main())
