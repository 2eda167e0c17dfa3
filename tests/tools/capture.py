"""usage: capture.py FILE INTERFACE

Writes every packet of INTERFACE to FILE, until it gets SIGTERM. Run it in a network
namespace of the test's own. It makes FILE once it is capturing.
"""
import signal
import socket
import sys

ALL_PROTOCOLS = 3
SO_RCVBUFFORCE = 33
stops = []
signal.signal(signal.SIGTERM, lambda *_: stops.append(True))

with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ALL_PROTOCOLS)) as wire:
    wire.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 27)
    wire.bind((sys.argv[2], 0))
    wire.settimeout(0.05)
    with open(sys.argv[1], "wb") as file:
        for _ in range(10**6):
            try:
                file.write(wire.recv(1 << 17))
            except TimeoutError:
                if stops:
                    break
