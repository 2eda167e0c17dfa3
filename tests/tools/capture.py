"""usage: capture.py FILE

Writes every packet of the loopback interface to FILE, until it gets SIGTERM. Run it in a network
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
    wire.bind(("lo", 0))
    wire.settimeout(0.05)
    with open(sys.argv[1], "wb") as file:
        for _ in range(10**6):
            try:
                file.write(wire.recv(1 << 17))
            except TimeoutError:
                if stops:
                    break
