"""usage: peer.py ACT PORT

A second implementation of the handshake, from src/cluster/channel.h, that then misbehaves as ACT
says. It talks only over loopback, and prints the last thing that it was told.
"""
import ctypes
import ctypes.util
import hmac
import json
import os
import select
import socket
import struct
import sys
import time

PROTOCOL = 2
GREETING = {"protocol": PROTOCOL, "ucxtool": "0", "auth": True}
OLD_GREETING = {"protocol": 1, "ucxtool": "0.2.0", "auth": True, "nonce": "5" * 64}
REQUEST = {"type": "request", "command": "bench", "measures": True, "timeout_ms": 10000,
           "host": {"role": "client", "hostname": "test", "ucxtool": "0", "ucx": "0", "kernel": "0",
                    "cpu": "0", "affinity": "0", "gpu": None, "ucx_config": {},
                    "ucx_config_files": []}}
START = {"type": "start", "count": 1, "settings": {}, "cpus": "", "timeout_ms": 10000}
OPEN = {"type": "open", "runner": 0, "mode": "tag", "memory": "host", "largest": 8}
CONNECT_TO_ITSELF = {"type": "connect", "runner": 0}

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
    "huge-window": [REQUEST, START, OPEN, CONNECT_TO_ITSELF,
                    {"type": "row", "runner": 0, "size": 8, "window": 262145,
                     "latency": False, "both_ways": False, "seed": 1}],
    "too-many-files": [dict(REQUEST, command="send", measures=False,
                            transfer={"entries": 20_000_001, "directory": ""})],
    "huge-frame": [REQUEST, {"type": "dance", "padding": "x" * (4 << 20)}],
    "early-finish": [dict(REQUEST, command="send", measures=False,
                          transfer={"is_one_file": True, "entries": 1}), {"type": "finish"}],
    "early-commit": [dict(REQUEST, command="send", measures=False, transfer={"is_one_file": True, "entries": 1}),
                     dict(START, has_job=True), {"type": "commit", "runner": 0}],
    "mistyped": [REQUEST, dict(START, count="1")],
    "silence": [REQUEST],
    "heartbeats-only": [REQUEST] + [{"type": "beat", "progress": "0"}] * 6000,
}


class Tls:
    """TLS with a pre-shared key on a socket that blocks. Python's own module has that only from 3.13."""

    def __init__(self, connection, is_server=False, key=None):
        self.connection = connection
        self.library = ctypes.CDLL(ctypes.util.find_library("ssl"))
        shared = hmac.digest((key or os.environ["UCXTOOL_KEY"]).encode(), b"ucxtool", "sha256")
        pointer, count = ctypes.c_void_p, ctypes.c_uint

        def give_key(*arguments):
            if not is_server:
                ctypes.memmove(arguments[2], b"ucxtool\0", 8)
            ctypes.memmove(arguments[-2], shared, len(shared))
            return len(shared)

        identity = [] if is_server else [pointer, count]
        self.callback = ctypes.CFUNCTYPE(count, pointer, pointer, *identity, pointer, count)(give_key)
        self.ssl = self.new("SSL_new", self.new("SSL_CTX_new", self.new("TLS_method")))
        self.call("SSL_set_ciphersuites", b"TLS_AES_128_GCM_SHA256")
        self.call("SSL_set_psk_server_callback" if is_server else "SSL_set_psk_client_callback", self.callback)
        self.call("SSL_set_fd", connection.fileno())
        self.is_proven = self.call("SSL_accept" if is_server else "SSL_connect") == 1

    def new(self, name, *arguments):
        function = getattr(self.library, name)
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))

    def call(self, name, *arguments):
        return getattr(self.library, name)(self.ssl, *arguments)

    def sendall(self, data):
        if self.call("SSL_write", data, len(data)) <= 0:
            raise ConnectionError

    def recv(self, length, _flags=0):
        data, buffer = b"", ctypes.create_string_buffer(length)
        while len(data) < length and (count := self.call("SSL_read", buffer, length - len(data))) > 0:
            data += buffer.raw[:count]
        return data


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
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 120, 0))
    connection.connect(("127.0.0.1", port))
    return connection


def answer(connection):
    """Call it once the challenge has come. Returns the connection to go on with."""
    send(connection, dict(GREETING, type="answer"))
    return Tls(connection)


def challenge(connection, key=None):
    send(connection, dict(GREETING, type="challenge"))
    receive(connection)
    return Tls(connection, is_server=True, key=key)


def misbehave(act, port):
    connection = connect(port)
    receive(connection)
    first = {"older": dict(OLD_GREETING, type="answer"), "no-proof": REQUEST,
             "newer": {"type": "answer", "protocol": PROTOCOL + 1, "ucxtool": "9.0.0"}}
    if act in first:
        send(connection, first[act])
    else:
        connection = answer(connection)
    frame = receive(connection)
    try:
        for order in AFTER_HANDSHAKE.get(act, []):
            while order is CONNECT_TO_ITSELF and frame["type"] != "opened":
                frame = receive(connection)
            send(connection, dict(order, peer=frame) if order is CONNECT_TO_ITSELF else order)
            while order["type"] == "request" and frame["type"] not in ("accepted", "error"):
                frame = receive(connection)
            time.sleep(0.02 if order["type"] == "beat" else 0)
    except ConnectionError:
        pass
    while frame["type"] != "error":
        frame = receive(connection)
    print(frame["message"])


def crowd(port):
    """Of these connections, every other one stops in the middle of the TLS handshake."""
    connections = []
    for index in range(600):
        connections.append(connect(port))
        if index % 2 == 1:
            send(connections[-1], dict(GREETING, type="answer"))
            connections[-1].sendall(b"\x16\x03\x01")
    print(len(connections), flush=True)
    time.sleep(300)


def strangers(port):
    for _ in range(1000):
        with connect(port) as connection:
            receive(connection)
            send(connection, {"type": "dance"})
            receive(connection)


def flooded(port):
    """A client that is slow to answer, while another host takes every slot."""
    client = connect(port, "127.0.0.2")
    receive(client)
    flood = []
    for _ in range(600):
        flood.append(connect(port))
        receive(flood[-1])
    print(receive(answer(client))["type"])


def large_report(port):
    """A client whose report has 300 kB. It ends when the listener has dealt with that."""
    connection = connect(port)
    receive(connection)
    connection = answer(connection)
    for frame in (dict(REQUEST, measures=False),
                  {"type": "result", "row": {"id": "x" * 300_000}}, {"type": "finish"}):
        send(connection, frame)
    while connection.recv(4096):
        pass


def relay_changed(port, **changes):
    """Relays one client's frames, with these changes to the transfer that it asks for."""
    client, listener = accept_one(0), connect(port)
    client.settimeout(None)
    try:
        while ready := select.select([client, listener], [], [], 20)[0]:
            frame = receive(ready[0])
            if frame["type"] == "request":
                frame["transfer"].update(changes)
            send(listener if ready[0] is client else client, frame)
    except (struct.error, ConnectionError):
        pass


def understate(port):
    relay_changed(port, entries=1)


def overreach(port):
    relay_changed(port, deletes=True, changes_kinds=True)


def accept_one(port):
    with socket.create_server(("127.0.0.1", port)) as server:
        print(server.getsockname()[1], flush=True)
        server.settimeout(120)
        return server.accept()[0]


def impostor(port):
    """A listener without the key."""
    print(challenge(accept_one(port), key="another key").is_proven)


def other_listener(port, greeting):
    """Prints the type of the client's first frame, and 0 if the client then leaves."""
    connection = accept_one(port)
    send(connection, dict(greeting, type="challenge"))
    print(receive(connection)["type"], len(connection.recv(1)))


def predecessor(port):
    other_listener(port, OLD_GREETING)


def successor(port):
    other_listener(port, {"protocol": PROTOCOL + 1, "ucxtool": "9.0.0"})


def old_login(_port):
    """What ssh starts on a host that has release 0.2.0. It waits until the client leaves."""
    body = json.dumps(dict(OLD_GREETING, type="ready")).encode()
    os.write(1, b"\1ucxtool is ready\nUCXT" + struct.pack(">I", len(body)) + body)
    sys.stdin.buffer.read()


def leader(port):
    """A rank 0 that has the key, and gives a rank a variable that is no setting of UCX."""
    connection = challenge(accept_one(port))
    send(connection, {"type": "welcome"})
    frame = receive(connection)
    send(connection, {"type": "admitted", "leader": "rank 0", "timeout_ms": 20000})
    send(connection, dict(START, settings={"LD_PRELOAD": "x.so"}))
    while frame["type"] != "error":
        frame = receive(connection)
    print(frame["message"])


def unconfirming_rank(port):
    """Rank 1 of a mesh, without a key. Its link fails, and it never confirms the abort."""
    connection = connect(port)
    receive(connection)
    send(connection, dict(GREETING, type="answer", auth=False))
    receive(connection)
    send(connection, dict(REQUEST, type="join", command="mesh", rank=1, ranks=2))
    replies = {"beat": {"type": "beat"}, "describe": {"type": "capabilities"}, "stop": {"type": "stopped", "log": []},
               "read_counters": {"type": "counters", "totals": []},
               "open": {"type": "error", "kind": "peer", "message": "no"}}
    deadline = time.monotonic() + 120
    while (order := receive(connection)["type"]) != "outcome" and time.monotonic() < deadline:
        if order in replies:
            send(connection, replies[order])
    print(order)


def main(act, port):
    if act in ("crowd", "strangers", "flooded", "large-report", "understate", "overreach", "impostor",
               "predecessor", "successor", "old-login", "leader", "unconfirming-rank"):
        globals()[act.replace("-", "_")](int(port))
    else:
        misbehave(act, int(port))


main(*sys.argv[1:])
