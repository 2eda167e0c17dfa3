"""usage: rsync_oracle.py UCXTOOL FAULT_LIBRARY FIRST_SEED COUNT [UID]

For each seed, makes random sources, an old destination and arguments, and runs rsync -rlpt and
ucxtool sync on copies of them. Both must leave the same tree, or both must fail. rsync also gets -c,
since sync must find a change that has kept the size and the time.

In some cases a second writer changes the destination just before the commit. sync must then either
fail and change nothing more, or leave what rsync makes of the changed destination.

With UID, that user owns all files and runs sync. rsync stays root, since it fails on a read-only
directory otherwise. $UCXTOOL_SSH must run its command on this machine.
"""
import hashlib
import json
import os
import random
import shutil
import stat
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

NAMES = ["a", "b", "c.o", "d.txt", "lib", ".h", "x y", "e*", "\u00e9", "[f]"]
PATTERN_PARTS = NAMES[:7] + ["*", "*", "**", "**", "*.o", "?", "[ab]", "[!a]*", "l**", "e\\*", "**.txt"]
SET_TIMES_END = 1_600_000_000
MIB = 1 << 20
PATIENCE_S = 100
# sync reads a copy that is not this much younger than its source.
CLOCK_MARGIN_S = 3.1
UNSETTLED = 7


def random_time(rng):
    return rng.randrange(10**9, SET_TIMES_END) * 10**9 + rng.choice([0, rng.randrange(10**9)])


def random_entry(rng, depth):
    """A file's data is a list of seeds, one for each MiB, with None for a hole."""
    entry = {"time": random_time(rng), "kind": rng.choices("fdl", [6, 4 if depth < 3 else 0, 1])[0]}
    if entry["kind"] == "d":
        entry.update(mode=rng.choice([0o755, 0o700, 0o750, 0o555, 0o1777]), entries=random_entries(rng, depth + 1))
    elif entry["kind"] == "l":
        entry["target"] = rng.choice(["a", "../b", "/nowhere", "."])
    else:
        size = rng.choices([0, rng.randrange(1, 5000), rng.randrange(MIB, 5 * MIB)], [2, 12, 1])[0]
        entry.update(mode=rng.choice([0o644, 0o755, 0o400, 0o640, 0o664]), size=size, group=rng.choice([None] * 6 + [0, 1]))
        entry["data"] = [rng.choice([rng.random()] * 3 + [None]) for _ in range(-(-size // MIB))]
    return entry


def random_entries(rng, depth):
    return {name: random_entry(rng, depth) for name in rng.sample(NAMES, rng.randrange(0, 6))}


def all_entries(entry, path=()):
    for name, each in entry.get("entries", {}).items():
        yield (*path, name), each, entry
        yield from all_entries(each, (*path, name))


def aim_links(rng, tree, outside):
    """Few links dangle, and none makes a cycle, in which rsync would go on for very long."""
    for path, entry, parent in all_entries(tree):
        targets = [name for name, each in parent["entries"].items() if each["kind"] != "l"]
        targets += ["../" * len(path) + "outside/" + name for name, each in outside["entries"].items() if each["kind"] != "l"]
        if entry["kind"] == "f" and rng.random() < 0.3:
            entry["kind"] = "l"
            targets.remove(path[-1])
        if entry["kind"] == "l":
            entry["target"] = rng.choice(targets * 8 + ["nowhere"])


def random_list(rng, tree):
    paths = [path for path, _, _ in all_entries(tree)]
    lines = [rng.choice(["", "", "", "/", "./"]) + "/".join(path) + rng.choice(["", "", "/"])
             for path in rng.sample(paths, min(len(paths), rng.choice([2, 3, 8])))]
    return "".join(f"{line}\n" for line in lines + rng.choices(["", "# a", ".", "missing"], [8, 8, 2, 1]))


def edited(rng, entry, depth, may_hide):
    """Returns the entry as it may have been earlier. With `may_hide`, a file may differ only in its data."""
    old = dict(entry)
    edit = rng.choices(["none", "other", "mode", "time", "data", "unseen"], [10, 2, 1, 1, 2, 2 * may_hide])[0]
    if edit == "other" and depth > 0:
        return random_entry(rng, depth)
    if edit == "mode" and "mode" in old:
        old["mode"] = 0o750
    if edit in ("time", "data"):
        old["time"] = random_time(rng)
    if edit in ("data", "unseen") and old.get("data"):
        old["data"] = [seed if rng.random() < 0.5 else rng.random() for seed in old["data"]]
    if old["kind"] == "d":
        kept = {name: edited(rng, each, depth + 1, may_hide) for name, each in old["entries"].items() if rng.random() < 0.85}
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


def visible_paths(root):
    return [path for path in sorted(root.rglob("*")) if ".ucxtool-partial-" not in str(path)]


def snapshot(root):
    """A time that neither the test nor a copy has set is None."""
    found = {}
    inodes = {}
    for path in visible_paths(root):
        status = path.lstat()
        what = None
        if stat.S_ISLNK(status.st_mode):
            what = os.readlink(path)
        elif stat.S_ISREG(status.st_mode):
            what = (hashlib.md5(path.read_bytes()).hexdigest(), inodes.setdefault(status.st_ino, str(path.relative_to(root))))
        modified = status.st_mtime_ns if status.st_mtime < SET_TIMES_END else None
        found[str(path.relative_to(root))] = (oct(status.st_mode), what, modified, (status.st_uid, status.st_gid))
    return found


def differences(expected, actual, with_directory_times=True):
    """A directory whose time rsync has left to chance may have any."""
    for path in sorted(expected.keys() | actual.keys()):
        one, other = expected.get(path), actual.get(path)
        if one and other and (one[2] is None or (one[1] is None and not with_directory_times)):
            other = (*other[:2], one[2], other[3])
        if one != other:
            yield f"{path}: expected {one}, found {other}"


def random_pattern(rng):
    parts = "/".join(rng.choices(PATTERN_PARTS, k=rng.choice([1, 1, 1, 2, 2, 3])))
    return rng.choice(["", "", "", "/", "/src/"]) + parts + rng.choice(["", "", "", "/", "/***"])


def remove(path):
    subprocess.run(["chmod", "-R", "u+rwx", path], check=True)
    shutil.rmtree(path)


@contextmanager
def as_user(uid):
    """The user cannot search the directories above the test's, so paths must be relative."""
    if uid is not None:
        os.setegid(uid)
        os.seteuid(uid)
    try:
        yield
    finally:
        if uid is not None:
            os.seteuid(0)
            os.setegid(0)


class Case:
    """The sources of an aged case are older than their copies, so sync trusts their sizes and times."""

    def __init__(self, program, fault_library, seed, uid):
        self.program, self.fault_library, self.seed, self.uid = program, fault_library, seed, uid
        self.rng = rng = random.Random(seed)
        self.top = Path(f"case{seed}")
        self.is_aged = rng.random() < 0.5
        self.keeps_links = rng.random() < 0.3
        self.tree = {"kind": "d", "mode": rng.choice([0o755, 0o555]), "time": random_time(rng), "entries": random_entries(rng, 0)}
        self.follows = rng.choice([[], [], [], ["-L"], ["--copy-unsafe-links"]])
        self.owners = rng.choice([[], [], ["-o"], ["-g"], ["-og"]]) if uid is None and os.geteuid() == 0 else []
        self.has_list = rng.random() < 0.25
        self.outside = {**self.tree, "entries": random_entries(rng, 2) if self.follows else {}}
        if self.follows:
            aim_links(rng, self.outside, {"entries": {}})
            aim_links(rng, self.tree, self.outside)
        self.top.mkdir()
        self.top.chmod(0o777)
        if self.is_aged:
            self.write_sources()

    def write_sources(self):
        with as_user(self.uid):
            write(self.top / "src", self.tree, {})
            write(self.top / "outside", self.outside, {})
        # Without -g, sync gives a copy the source's group where rsync would open it to another.
        for path in visible_paths(self.top / "src") if self.owners else []:
            os.lchown(path, self.rng.choice([0, 4001]), self.rng.choice([0, 4002]) if "g" in self.owners[0] else 0)

    def write_destinations(self):
        """Makes the same old destination under three of four directories, and returns the sources."""
        rng = self.rng
        names = sorted(self.tree["entries"])
        form = rng.choice(["src/", "src/", "src", "src/.", "one", "some"] if names else ["src/", "src"])
        form = "src/" if self.has_list else form
        old = edited(rng, self.tree, 0, not self.is_aged)
        if form == "src":
            old = {**old, "mode": 0o755, "entries": {"src": old, "extra": random_entry(rng, 2)}}
        old["mode"] |= 0o700 if form in ("one", "some") or self.has_list else 0
        exists = rng.random() < 0.8
        with as_user(self.uid):
            for copy in ("rsync", "host1", "host2", "host3"):
                (self.top / copy).mkdir()
                if exists and copy != "host2":
                    write(self.top / copy / "dst", old, {} if self.keeps_links else None)
        if not self.is_aged:
            self.write_sources()
        return {"one": [f"src/{name}" for name in rng.sample(names, min(1, len(names)))],
                "some": [f"src/{name}" for name in names[:3]]}.get(form, [form])

    def start(self, *arguments, **variables):
        return subprocess.Popen(arguments, cwd=self.top, env={**os.environ, "HOSTS_ROOT": str(self.top.resolve()), **variables},
                                stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def run(self, *arguments):
        return finish(self.start(*arguments))

    def rsync(self, *arguments):
        """Root would own what it makes."""
        result = self.run("rsync", "-lptc" if self.has_list else "-rlptc", *arguments)
        for path in visible_paths(self.top / "rsync") if self.uid is not None else []:
            os.lchown(path, self.uid, self.uid)
        return result

    def disturb(self, root):
        """Does to a destination what a second writer might."""
        rng = random.Random(self.seed)
        path = rng.choice(visible_paths(root))
        is_directory = path.is_dir() and not path.is_symlink()
        change = rng.choice(["add", "add", "chmod"] if is_directory else ["replace", "remove", "chmod", "write"])
        if change in ("remove", "replace"):
            path.unlink()
        if change == "add":
            path /= rng.choice(["late", "late.o", "late.txt"])
        if change in ("add", "replace"):
            write(path, random_entry(rng, 3), None)
            os.lchown(path, root.stat().st_uid, root.stat().st_gid)
        elif change == "chmod" and not path.is_symlink():
            path.chmod(0o711)
        elif change == "write" and not path.is_symlink():
            before = path.stat()
            with open(path, "r+b") as file:
                file.write(b"?" * min(1, before.st_size))
            os.utime(path, ns=(0, before.st_mtime_ns))

    def run_disturbed(self, command):
        """Returns the result, and the destination as the second writer left it."""
        process = self.start(*command, "--timeout", str(PATIENCE_S), LD_PRELOAD=self.fault_library, FAULT="pause", PAUSE_AT="commit")
        deadline = time.monotonic() + PATIENCE_S
        while not (self.top / "paused").exists() and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.01)
        if process.poll() is None:
            self.disturb(self.top / "host1")
            self.disturb(self.top / "rsync")
        disturbed = snapshot(self.top / "rsync")
        for folder in ("", "host1", "host2", "host3"):
            (self.top / folder / "go").touch()
        result = finish(process)
        for folder in ("host1", "host3"):
            (self.top / folder / "go").unlink()
            (self.top / folder / "paused").unlink(missing_ok=True)
        return result, disturbed

    def check(self):
        """Yields what is wrong."""
        rng, top = self.rng, self.top
        sources = self.write_destinations()
        options = [f"--{rng.choice(['exclude'] * 5 + ['include'])}={random_pattern(rng)}" for _ in range(rng.choice([0, 0, 1, 2, 4]))]
        options += ["-H"] * self.keeps_links + ["-c"] * (rng.random() < 0.2) + ["-u"] * (rng.random() < 0.25) + self.follows + self.owners
        options += rng.choice([[], [], ["--delete"], ["--delete"], ["--delete-before"]])
        if self.has_list:
            (top / "list").write_text(random_list(rng, self.tree))
            options += ["--files-from=list"] + ["-r"] * (rng.random() < 0.5)
        destination = rng.choice(["dst"] * 6 + ["dst/"] * 3 + ["new/er/dst", "new/dst/"])
        options += ["--mkpath"] * destination.startswith("new")
        way = rng.choice(["push", "pull", "local", "many"])
        operands = {
            "push": [*sources, f"host1:{top.resolve()}/host1/{destination}"],
            "pull": [*(f"host1:{top.resolve()}/{source}" for source in sources), f"host1/{destination}"],
            "local": [*sources, f"host1/{destination}"],
            "many": [*sources, f"host[1-3]:{destination}"],
        }[way]
        command = [*self.program, "sync", *options, f"--pairs={rng.choice([1, 1, 3])}", "--allow-empty-source",
                   "--no-sync", "--json", *operands]
        before = snapshot(top / "host1")
        is_disturbed = way != "many" and "dst" in before and not {"--delete-before", "--mkpath"} & set(options) and rng.random() < 0.6
        preview = self.run(*command, "--dry-run") if is_disturbed or rng.random() < 0.3 else None
        # A run with nothing to do may be complete as soon as it has looked.
        is_disturbed = is_disturbed and preview.returncode == 0 and json.loads(preview.stdout)["results"][0]["changes"] != []
        problems = list(differences(before, snapshot(top / "host1")))
        ours, before = self.run_disturbed(command) if is_disturbed else (self.run(*command), before)
        oracle = self.rsync(*options, *sources, f"rsync/{destination}")
        if (ours.returncode == 0) != (oracle.returncode == 0) and not (is_disturbed and ours.returncode == UNSETTLED):
            problems.append(f"rsync: {oracle.returncode} {oracle.stderr}; ucxtool: {ours.returncode} {ours.stderr}")
        if preview is not None and not is_disturbed and preview.returncode != ours.returncode:
            problems.append(f"the dry run had the status {preview.returncode}: {preview.stderr}")
        expected = snapshot(top / "rsync") if ours.returncode == 0 else before
        for host in ("host1", "host3") if way == "many" else ("host1",):
            problems += differences(expected, snapshot(top / host), not is_disturbed)
        problems += [f"{path} is left" for path in top.rglob(".ucxtool-partial-*")]
        # The other names of a file that -u leaves alone are sent each time.
        is_settled = not is_disturbed and not {"-u", "-H"} <= set(options)
        if not problems and is_settled and ours.returncode == 0 and rng.random() < 0.3 and (top / "host1/dst").is_dir():
            again = json.loads(self.run(*command, "-v").stdout)["results"]
            problems += [f"a second run changes {row['changes']}" for row in again[:1] if row["changes"] and "dst" in before]
        if problems:
            yield f"seed {self.seed}: {' '.join(command[len(self.program):])}"
            yield from problems[:6]


def finish(process):
    stdout, stderr = process.communicate(timeout=PATIENCE_S)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def main():
    ucxtool, fault_library, first, count = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
    uid = int(sys.argv[5]) if len(sys.argv) > 5 else None
    # The capability lets that user read a build in root's home.
    program = [ucxtool] if uid is None else ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups",
                                             "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search", ucxtool]
    cases = [Case(program, fault_library, seed, uid) for seed in range(first, first + count)]
    aged_at = time.time() + CLOCK_MARGIN_S
    failed = 0
    for case in sorted(cases, key=lambda case: case.is_aged):
        time.sleep(max(0, aged_at - time.time()) if case.is_aged else 0)
        problems = list(case.check())
        for problem in problems:
            print(problem, flush=True)
        failed += bool(problems)
        if not problems:
            remove(case.top)
    print(f"{failed} of {count} cases differ")
    return 1 if failed else 0


sys.exit(main())
