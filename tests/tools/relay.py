"""usage: relay.py ACT PORT

Stands between one client and the listener on PORT of loopback, and changes their control connection
as ACT says. It has no key. It prints its own port, and writes all that passes to the file "wire".

  watch          changes nothing
  strip-mark     takes the mark for TLS out of the listener's nonce
  strip-flag     takes the request for TLS out of the client's answer
  take-over      lets the proofs pass, and then sends a request of its own in plain text
  alter, replay, drop
                 flips a bit in, repeats, or leaves out a TLS record from the client
  alter-reply    flips a bit in a TLS record from the listener
"""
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
    if act == "strip-mark" and members["type"] == "challenge":
        members["nonce"] = "0" * 32 + members["nonce"][32:]
    if act == "strip-flag" and members["type"] == "answer":
        del members["tls"]
    return frame(members)


def change_record(act, record):
    flipped = record[:8] + bytes([record[8] ^ 1]) + record[9:]
    return {"alter": flipped, "alter-reply": flipped, "replay": record * 2, "drop": b""}.get(act, record)


def relay(act, client, listener, wire):
    victim = listener if act == "alter-reply" else client
    records = 0
    while ready := select.select([client, listener], [], [], 30)[0]:
        source = ready[0]
        if not (data := receive(source)):
            return
        wire.write(data)
        if data.startswith(b"UCXT"):
            members = json.loads(data[8:])
            data = change_frame(act, members)
            if act == "take-over" and members["type"] == "welcome":
                listener.sendall(frame(REQUEST))
                while listener.recv(4096):
                    pass
                return
        elif source is victim and data[0] == APPLICATION_DATA:
            records += 1
            data = change_record(act, data) if records == CHANGED_RECORD else data
        (listener if source is client else client).sendall(data)


def main(act, port):
    with socket.create_server(("127.0.0.1", 0)) as server, open("wire", "wb") as wire:
        print(server.getsockname()[1], flush=True)
        server.settimeout(30)
        with server.accept()[0] as client, socket.create_connection(("127.0.0.1", int(port))) as listener:
            try:
                relay(act, client, listener, wire)
            except ConnectionError:
                pass


main(*sys.argv[1:])
