"""usage: peer.py ACT PORT

A second implementation of the handshake, from ucxtool-protocol(7), that then misbehaves as ACT
says. It talks only over loopback, and prints the last thing that it was told.
"""
import hashlib
import hmac
import json
import os
import select
import socket
import struct
import sys
import time

NONCE = "5" * 64
REQUEST = {"type": "request", "command": "bench", "measures": True, "timeout_ms": 1000,
           "host": {"role": "client", "hostname": "test", "ucxtool": "0", "ucx": "0", "kernel": "0",
                    "cpu": "0", "affinity": "0", "gpu": None, "ucx_config": {},
                    "ucx_config_files": []}}
START = {"type": "start", "count": 1, "settings": {}, "cpus": ""}
OPEN = {"type": "open", "runner": 0, "mode": "tag", "memory": "host", "largest": 8}

AFTER_HANDSHAKE = {
    "no-request": [{"type": "dance"}],
    "unknown-frame": [REQUEST, {"type": "dance"}],
    "no-such-runner": [REQUEST, {"type": "run", "runner": 7}],
    "too-many-runners": [REQUEST, dict(START, count=100000)],
    "out-of-turn": [REQUEST, START, {"type": "run", "runner": 0, "count": 1}],
    "unknown-mode": [REQUEST, START, dict(OPEN, mode="smoke")],
    "not-an-address": [REQUEST, START, OPEN,
                       {"type": "connect", "runner": 0, "peer": {"worker": "zz"}}],
    "unknown-op": [REQUEST, START,
                   {"type": "coll_open", "runner": 0, "engine": "ucx", "memory": "host", "rank": 0,
                    "ranks": 1, "largest": 8},
                   {"type": "coll_connect", "runner": 0},
                   {"type": "coll_row", "runner": 0, "op": 9}],
    "preload": [REQUEST, dict(START, settings={"LD_PRELOAD": "x.so"})],
    "huge-message": [REQUEST, START, dict(OPEN, largest=(64 << 30) + 1)],
    "huge-window": [REQUEST, START, dict(OPEN, window=65537)],
    "too-many-files": [dict(REQUEST, command="send", measures=False,
                            transfer={"entries": 20_000_001, "directory": ""})],
    "huge-frame": [REQUEST, {"type": "dance", "padding": "x" * (4 << 20)}],
    "newer-feature": [dict(REQUEST, needs=["teleport"])],
    "early-finish": [dict(REQUEST, command="send", measures=False,
                          transfer={"one_file": True, "entries": 1}), {"type": "finish"}],
    "mistyped": [REQUEST, dict(START, count="1")],
    "silence": [REQUEST],
    "heartbeats-only": [REQUEST] + [{"type": "beat", "pulse": "0"}] * 100,
}


def send(connection, frame):
    """Of a frame that is over the limit only the header goes, which must be enough."""
    body = json.dumps(frame).encode()
    connection.sendall(b"UCXT" + struct.pack(">I", len(body)) + (body if len(body) <= 4 << 20 else b""))


def receive(connection):
    _, length = struct.unpack(">4sI", connection.recv(8, socket.MSG_WAITALL))
    return json.loads(connection.recv(length, socket.MSG_WAITALL))


def connect(port, source="127.0.0.1"):
    connection = socket.socket()
    connection.bind((source, 0))
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 20, 0))
    connection.connect(("127.0.0.1", port))
    return connection


def answer_to(challenge):
    statement = f"ucxtool client {challenge['nonce']} {NONCE}".encode()
    proof = hmac.new(os.environ["UCXTOOL_KEY"].encode(), statement, hashlib.sha256).hexdigest()
    return {"type": "answer", "protocol": 1, "auth": True, "nonce": NONCE, "proof": proof}


def misbehave(act, port):
    connection = connect(port)
    answer = answer_to(receive(connection))
    if act == "replay":
        connection = connect(port)
        receive(connection)
    send(connection, {"newer": dict(answer, protocol=2), "no-proof": REQUEST}.get(act, answer))
    frame = receive(connection)
    try:
        for order in AFTER_HANDSHAKE.get(act, []):
            send(connection, order)
            while order is REQUEST and frame["type"] != "accepted":
                frame = receive(connection)
            time.sleep(0.1 if order["type"] == "beat" else 0)
    except ConnectionError:
        pass
    while frame["type"] != "error":
        frame = receive(connection)
    print(frame["message"])


def crowd(port):
    connections = [connect(port) for _ in range(600)]
    print(len(connections), flush=True)
    time.sleep(60)


def strangers(port):
    for _ in range(1000):
        with connect(port) as connection:
            receive(connection)
            send(connection, {"type": "dance"})
            receive(connection)


def flooded(port):
    """A client that is slow to answer, while another host takes every slot."""
    client = connect(port, "127.0.0.2")
    answer = answer_to(receive(client))
    flood = []
    for _ in range(600):
        flood.append(connect(port))
        receive(flood[-1])
    send(client, answer)
    print(receive(client)["type"])


def large_report(port):
    """A client whose report has 300 kB. It ends when the listener has dealt with that."""
    connection = connect(port)
    send(connection, answer_to(receive(connection)))
    for frame in (dict(REQUEST, measures=False),
                  {"type": "result", "row": {"id": "x" * 300_000}}, {"type": "finish"}):
        send(connection, frame)
    while connection.recv(4096):
        pass


def understate(port):
    """Relays one client's frames, and tells the listener that its list has a single entry."""
    client, listener = accept_one(0), connect(port)
    client.settimeout(None)
    try:
        while ready := select.select([client, listener], [], [], 20)[0]:
            frame = receive(ready[0])
            if frame["type"] == "request":
                frame["transfer"]["entries"] = 1
            send(listener if ready[0] is client else client, frame)
    except (struct.error, ConnectionError):
        pass


def accept_one(port):
    with socket.create_server(("127.0.0.1", port)) as server:
        print(server.getsockname()[1], flush=True)
        server.settimeout(20)
        return server.accept()[0]


def impostor(port):
    """A listener without the key."""
    connection = accept_one(port)
    send(connection, {"type": "challenge", "protocol": 1, "auth": True, "nonce": NONCE})
    send(connection, {"type": "welcome", "proof": receive(connection)["proof"]})
    print(len(connection.recv(1)))


def successor(port):
    """A listener of a later protocol version."""
    connection = accept_one(port)
    send(connection, {"type": "challenge", "protocol": 2, "ucxtool": "9.0.0"})
    print(len(connection.recv(1)))


def leader(port):
    """A rank 0 that has the key, and gives a rank a variable that is no setting of UCX."""
    connection = accept_one(port)
    send(connection, {"type": "challenge", "protocol": 1, "auth": True, "nonce": NONCE})
    statement = f"ucxtool server {NONCE} {receive(connection)['nonce']}".encode()
    proof = hmac.new(os.environ["UCXTOOL_KEY"].encode(), statement, hashlib.sha256).hexdigest()
    send(connection, {"type": "welcome", "proof": proof})
    frame = receive(connection)
    send(connection, {"type": "admitted", "hub": "rank 0", "timeout_ms": 20000, "features": ["groups"]})
    send(connection, dict(START, settings={"LD_PRELOAD": "x.so"}))
    while frame["type"] != "error":
        frame = receive(connection)
    print(frame["message"])


def unconfirming_rank(port):
    """Rank 1 of a mesh, without a key. Its link fails, and it never confirms the abort."""
    connection = connect(port)
    receive(connection)
    send(connection, {"type": "answer", "protocol": 1, "auth": False, "nonce": NONCE})
    receive(connection)
    send(connection, dict(REQUEST, type="join", command="mesh", rank=1, ranks=2, features=["groups"]))
    replies = {"beat": {"type": "beat"}, "survey": {"type": "done"}, "stop": {"type": "stopped", "log": []},
               "read_counters": {"type": "counters", "devices": {}},
               "open": {"type": "error", "kind": "peer", "message": "no"}}
    deadline = time.monotonic() + 30
    while (order := receive(connection)["type"]) != "outcome" and time.monotonic() < deadline:
        if order in replies:
            send(connection, replies[order])
    print(order)


def main(act, port):
    if act in ("crowd", "strangers", "flooded", "large-report", "understate", "impostor",
               "successor", "leader", "unconfirming-rank"):
        globals()[act.replace("-", "_")](int(port))
    else:
        misbehave(act, int(port))


main(*sys.argv[1:])
