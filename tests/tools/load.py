"""usage: load.py UCXTOOL HOST LISTENER_PID CLIENTS

Runs mixed clients against a listener, 32 at a time, and kills one in ten. The listener has
"--dir served", the region "r" and the handler "upper". It prints a line of JSON on what came of
them, with the listener's memory and descriptors after each tenth of the run.
"""
import json
import os
import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

AT_ONCE = 32
SLOT = 1 << 20
KINDS = ["send", "put", "get", "region", "echo", "handler", "tree"] * 7 + ["bench"]


class Killed(Exception):
    pass


class Client:
    usual_seconds = 0.1

    def __init__(self, number, program, host):
        self.number, self.program, self.host = number, program, host
        self.random = random.Random(number)
        self.name = f"c{number}"
        self.data = self.random.randbytes(self.random.choice([1, 5000, 200_000, SLOT]))
        self.tls = self.random.choice(["shm", "tcp"])
        self.served = Path("served", self.name)
        self.own = Path("own", self.name)

    def run(self, command, *arguments, given=None):
        words = [self.program, command, self.host, *map(str, arguments), "-q", "--tls", self.tls]
        began = time.monotonic()
        doomed = self.number % 10 == 9
        with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              stderr=subprocess.PIPE) as process:
            try:
                out, errors = process.communicate(
                    given, timeout=self.random.uniform(0, Client.usual_seconds) if doomed else 200)
            except subprocess.TimeoutExpired:
                process.kill()
                raise Killed if doomed else AssertionError(f"{command} hung")
        assert process.returncode == 0, f"{command}: status {process.returncode}: {errors.decode()}"
        Client.usual_seconds += (time.monotonic() - began - Client.usual_seconds) / 20
        return out

    def send(self):
        self.own.write_bytes(self.data)
        self.run("send", self.own)
        return self.served.read_bytes()

    def tree(self):
        (self.own / "below").mkdir(parents=True)
        (self.own / "head").write_bytes(self.data[:100])
        (self.own / "below/tail").write_bytes(self.data[100:])
        self.run("send", self.own)
        return (self.served / "head").read_bytes() + (self.served / "below/tail").read_bytes()

    def put(self):
        self.run("put", self.name, "-", given=self.data)
        return self.served.read_bytes()

    def get(self):
        self.served.write_bytes(self.data)
        self.run("get", self.name, "-o", self.own)
        return self.own.read_bytes()

    def region(self):
        offset = self.slot * SLOT
        self.run("put", "r", "-", "--offset", offset, given=self.data)
        return self.run("get", "r", "--offset", offset, "--length", len(self.data))

    def echo(self):
        return self.run("am", "echo", given=self.data)

    def handler(self):
        text = self.data.hex().encode()
        reply = self.run("am", "upper", given=text)
        return self.data if reply == text.upper() else reply

    def bench(self):
        self.run("bench", "-s", "8,64K", "-n", 10, "--warmup", 1, "-r", 1, "--wait", "sleep")
        return self.data

    def attempt(self, slots):
        kind = self.random.choice(KINDS)
        self.slot = slots.pop(0)
        try:
            return "right" if getattr(self, kind)() == self.data else f"{self.name}: wrong {kind}"
        except Killed:
            return "killed"
        except (AssertionError, OSError) as error:
            return f"{self.name} over {self.tls}: {error}"
        finally:
            slots.append(self.slot)
            for path in self.own, self.served:
                # The listener may still be putting a killed client's tree in place.
                with suppress(FileNotFoundError, IsADirectoryError):
                    path.unlink()
                shutil.rmtree(path, ignore_errors=True)


def at_rest(pid):
    """The listener's resident kilobytes and its descriptors, once it has no client."""
    deadline = time.monotonic() + 20
    while subprocess.run(["pgrep", "-P", pid], stdout=subprocess.DEVNULL).returncode == 0:
        assert time.monotonic() < deadline, "the listener keeps processes of past clients"
        time.sleep(0.05)
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return {"kib": int(status["RssAnon"].split()[0]), "descriptors": len(os.listdir(f"/proc/{pid}/fd"))}


def main(program, host, pid, count):
    tenth = int(count) // 10
    slots = list(range(4 * AT_ONCE))
    outcomes, samples = [], []
    began = time.monotonic()
    os.mkdir("own")
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for first in range(0, 10 * tenth, tenth):
            outcomes += pool.map(lambda number: Client(number, program, host).attempt(slots),
                                 range(first, first + tenth))
            samples.append(at_rest(pid))
    print(json.dumps({"right": outcomes.count("right"), "killed": outcomes.count("killed"),
                      "failed": [each for each in outcomes if each not in ("right", "killed")],
                      "seconds": round(time.monotonic() - began), "listener": samples}))


main(*sys.argv[1:])
