"""`plimsoll estimator` as a process, and grpcurl to call it."""

import http.client
import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.lab.binaries import binary
from tests.lab.process import eventually, free_port

SERVICE = "github.com.karmada_io.karmada.pkg.estimator.service.Estimator"
CLUSTER = "member1"


class Estimator:
    def __init__(self, kubeconfig, log, *flags):
        self.port, self.probe_port, self.log = free_port(), free_port(), log
        self.command = [sys.executable, "-m", "plimsoll", "estimator", f"--cluster-name={CLUSTER}"]
        self.command += [f"--kubeconfig={kubeconfig}", f"--server-port={self.port}", *map(str, flags)]
        with log.open("wb") as file:
            self.process = subprocess.Popen(
                [*self.command, f"--bind-address=127.0.0.1:{self.probe_port}"], stderr=file
            )

    def stop(self):
        self.process.kill()
        self.process.wait()

    def get(self, path):
        assert self.process.poll() is None, self.log.read_text()
        connection = http.client.HTTPConnection("127.0.0.1", self.probe_port, timeout=30)
        with suppress(ConnectionError):
            connection.request("GET", path)
            with connection.getresponse() as reply:
                return reply.status, reply.read().decode()
        return None, ""

    def ready(self, seconds=60):
        eventually(lambda: self.get("/readyz")[0] == 200, seconds)
        return self

    def call(self, method, request, flags=("-plaintext",)):
        """The count, or grpcurl's complaint."""
        command = [binary("grpcurl"), *flags, "-connect-timeout", "5", "-import-path", Path(__file__).parent]
        command += ["-proto", "estimator.proto", "-d", "@", f"127.0.0.1:{self.port}", f"{SERVICE}/{method}"]
        body = json.dumps({"cluster": CLUSTER} | request)
        done = subprocess.run(command, input=body, capture_output=True, text=True, check=False)
        return done.stderr if done.returncode else next(iter(json.loads(done.stdout).values()), 0)
