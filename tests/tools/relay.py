"""usage: relay.py ACT PORT

Stands between one client and the listener on PORT of loopback, and changes their control connection
as ACT says. It has no key. It prints its own port, and writes all that passes to the file "wire".

  watch          changes nothing
  strip-key      tells each end that the other has no key
  take-over      lets the TLS handshake pass, and then sends a request of its own in plain text
  repeat         after the session, sends all that the client sent again, on a new connection
  alter, replay, drop
                 flips a bit in, repeats, or leaves out a TLS record from the client
  alter-reply    flips a bit in a TLS record from the listener
"""
import contextlib
import json
import select
import socket
import struct
import sys

APPLICATION_DATA = 23
CHANGED_RECORD = 5  # by then the TLS handshake is over
REQUEST = {"type": "request", "command": "put", "timeout_ms": 1000, "host": {},
           "transfer": {"name": b"planted".hex()}}


def frame(members):
    body = json.dumps(members).encode()
    return b"UCXT" + struct.pack(">I", len(body)) + body


def receive(connection):
    """Returns a whole frame or TLS record, or nothing at the end."""
    head = connection.recv(5, socket.MSG_WAITALL)
    if len(head) < 5:
        return b""
    if head.startswith(b"UCXT"):
        head += connection.recv(3, socket.MSG_WAITALL)
        return head + connection.recv(int.from_bytes(head[4:], "big"), socket.MSG_WAITALL)
    return head + connection.recv(int.from_bytes(head[3:], "big"), socket.MSG_WAITALL)


def change_frame(act, members):
    if act == "strip-key":
        members["auth"] = False
    return frame(members)


def change_record(act, record):
    flipped = record[:8] + bytes([record[8] ^ 1]) + record[9:]
    return {"alter": flipped, "alter-reply": flipped, "replay": record * 2, "drop": b""}.get(act, record)


def drain(connection):
    while connection.recv(4096):
        pass


def relay(act, client, listener, wire, said):
    victim = listener if act == "alter-reply" else client
    records = 0
    while ready := select.select([client, listener], [], [], 30)[0]:
        source = ready[0]
        if not (data := receive(source)):
            return
        wire.write(data)
        said += data if source is client else b""
        if data.startswith(b"UCXT"):
            data = change_frame(act, json.loads(data[8:]))
        elif source is victim and data[0] == APPLICATION_DATA:
            records += 1
            if act == "take-over" and records == 2:
                listener.sendall(frame(REQUEST))
                drain(listener)
                return
            data = change_record(act, data) if records == CHANGED_RECORD else data
        (listener if source is client else client).sendall(data)


def main(act, port):
    with socket.create_server(("127.0.0.1", 0)) as server, open("wire", "wb") as wire:
        print(server.getsockname()[1], flush=True)
        server.settimeout(120)
        with server.accept()[0] as client, socket.create_connection(("127.0.0.1", int(port))) as listener:
            said = bytearray()
            with contextlib.suppress(ConnectionError):
                relay(act, client, listener, wire, said)
    if act == "repeat":
        with socket.create_connection(("127.0.0.1", int(port)), 30) as again, contextlib.suppress(ConnectionError):
            again.sendall(said)
            drain(again)


main(*sys.argv[1:])
