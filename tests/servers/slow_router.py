"""A router that holds every packet back. The kernel's own netem is missing from many machines.

    slow_router.py SECONDS NAME...

It makes a TUN device of each name. Packets for 10.0.0.1 go to the first, those for 10.0.0.2 to the second, and so on.
"""

import fcntl
import os
import select
import struct
import sys
import time
from collections import deque
from contextlib import suppress

TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x0001, 0x1000  # from linux/if_tun.h
LARGEST_PACKET = 65_535
DESTINATION = slice(16, 20)  # of an IPv4 header


def device(name):
    descriptor = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(descriptor, TUNSETIFF, struct.pack("16sH", name.encode(), IFF_TUN | IFF_NO_PI))
    return descriptor


def route(delay, names):
    devices = {bytes([10, 0, 0, number]): device(name) for number, name in enumerate(names, 1)}
    print("ready", flush=True)
    waiting = deque()
    while True:
        timeout = max(0, waiting[0][0] - time.monotonic()) if waiting else None
        for source in select.select(list(devices.values()), [], [], timeout)[0]:
            waiting.append((time.monotonic() + delay, os.read(source, LARGEST_PACKET)))
        while waiting and waiting[0][0] <= time.monotonic():
            _, packet = waiting.popleft()
            with suppress(KeyError, OSError):  # There is no such host, or it is not up yet.
                os.write(devices[packet[DESTINATION]], packet)


if __name__ == "__main__":
    route(float(sys.argv[1]), sys.argv[2:])
