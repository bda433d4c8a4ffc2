"""A motor board at the far end of a pseudo-terminal."""

import fcntl
import os
import select
import struct
import termios
import threading
import time
import tty


class Board:
    """`on_move` hears where the motors truly are, in µm from where they stood at power-on."""

    def __init__(self, on_move=lambda place_um: None, speed_up=1.0):
        self.on_move, self.speed_up = on_move, speed_up
        self.lines = []
        self.silent = False
        self.openings = 0
        self.moving = False
        self.stepped_s = 0.0
        self.lock = threading.RLock()
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        # Packet mode reports the flush with which pyserial opens a port, which stands in for DTR.
        fcntl.ioctl(self._master, termios.TIOCPKT, struct.pack("i", 1))
        self.port = os.ttyname(self._slave)
        self._plugged_in = True
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.unplug()

    def unplug(self):
        if self._plugged_in:
            self._plugged_in = False
            self._thread.join()
            os.close(self._master)
            os.close(self._slave)

    def now_s(self):
        return time.monotonic() * self.speed_up

    def say(self, *lines):
        if not self.silent:
            os.write(self._master, "".join(f"{line}\r\n" for line in lines).encode("latin-1"))

    def moved_to(self, place_um):
        self.stepped_s = time.monotonic()
        self.on_move(place_um)

    def _run(self):
        while self._plugged_in:
            ready, _, _ = select.select([self._master], [], [], 0.003 if self.moving else 0.02)
            packet = os.read(self._master, 1024) if ready else b"\0"
            with self.lock:
                self.tick()
                if packet[0] & termios.TIOCPKT_FLUSHREAD:
                    self.openings += 1
                    self.opened()
                elif not self.silent:
                    for byte in packet[1:]:
                        self.receive(chr(byte))
                self.tick()
