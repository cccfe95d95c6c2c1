"""A server process that listens on loopback."""

import socket
import subprocess
import time

from tests.lab.binaries import binary

_handed_out = set()


def free_port():
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        if port not in _handed_out:
            _handed_out.add(port)
            return port


class Process:
    def __init__(self, name, folder, *arguments):
        self._log = folder / f"{name}.log"
        with self._log.open("ab") as log:
            self._process = subprocess.Popen([binary(name), *map(str, arguments)], stdout=log, stderr=log)

    def wait_until(self, is_ready):
        def ready():
            if self._process.poll() is not None:
                raise RuntimeError(f"exited early:\n{self._log.read_text()[-3000:]}")
            try:
                return is_ready()
            except OSError:
                return False

        try:
            eventually(ready, seconds=180)
        except BaseException:
            self.stop()
            raise

    def stop(self):
        self._process.kill()
        self._process.wait()


def eventually(condition, seconds=60, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(pause)
    return result
