#!/usr/bin/env python3
"""training-run.py job DIR: works in DIR as a training job does, until the file "stop" exists.
training-run.py watch DIR...: checks these copies until then, and prints each fault.
training-run.py check DIR...: checks once that each is a whole copy of some moment."""
import os
import shutil
import sys
import time

SHARDS = ("model", "optimizer")
DEADLINE = time.monotonic() + 3600


def goes_on():
    return not os.path.exists("stop") and time.monotonic() < DEADLINE


def shard(step, name):
    return f"{name} {step:09}\n".encode() * 20000


def line(number):
    return f"line {number:09}\n".encode()


def replace(path, data):
    with open(path + ".tmp", "wb") as file:
        file.write(data)
    os.rename(path + ".tmp", path)


def job(top):
    """It stages every other checkpoint under another name, and writes the rest in place."""
    lines = 0
    with open(f"{top}/train.log", "ab", buffering=0) as log:
        for step in range(10**9):
            final = f"{top}/step-{step}"
            staged = final + ".tmp" * (step % 2)
            os.mkdir(staged)
            for tick in range(100):
                if tick in (10, 20):
                    name = SHARDS[tick // 10 - 1]
                    replace(f"{staged}/{name}", shard(step, name))
                if tick == 30:
                    os.rename(staged, final)
                    os.symlink(f"step-{step}", f"{top}/latest.tmp")
                    os.rename(f"{top}/latest.tmp", f"{top}/latest")
                    shutil.rmtree(f"{top}/step-{step - 2}", ignore_errors=True)
                log.write(line(lines))
                with open(f"{top}/events.log", "ab") as events:
                    events.write(line(lines))
                lines += 1
                time.sleep(0.003)
                if not goes_on():
                    return


def dangles(top):
    """The link counts only if it is the same before and after the look at its target."""
    try:
        target = os.readlink(f"{top}/latest")
    except FileNotFoundError:
        return False
    is_whole = all(os.path.exists(f"{top}/{target}/{name}") for name in SHARDS)
    return not is_whole and os.readlink(f"{top}/latest") == target


def watch(*tops):
    while goes_on():
        for top in filter(dangles, tops):
            print(f"{top}/latest dangles", flush=True)
        time.sleep(0.001)


def check(*tops):
    for top in tops:
        assert os.path.islink(f"{top}/latest") and not dangles(top), f"{top}/latest dangles"
        for name in ("train.log", "events.log"):
            with open(f"{top}/{name}", "rb") as file:
                text = file.read()
            whole = b"".join(map(line, range(text.count(b"\n") + 1)))
            assert text and whole.startswith(text), f"{top}/{name} is torn"
        steps = [name for name in os.listdir(top) if name.startswith("step-")]
        assert len(steps) <= 4, f"{top} keeps {steps}"
        for step in steps:
            for name in set(SHARDS) & set(os.listdir(f"{top}/{step}")):
                with open(f"{top}/{step}/{name}", "rb") as file:
                    assert file.read() == shard(int(step[5:].split(".")[0]), name), f"{step} is torn"


{"job": job, "watch": watch, "check": check}[sys.argv[1]](*sys.argv[2:])
