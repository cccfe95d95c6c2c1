"""Where a service listens."""

from typing import NamedTuple

LOOPBACK = "127.0.0.1"


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, default_port: int) -> "Address":
        """`HOST:PORT`, `[IPV6]:PORT`, `HOST`, or `:PORT` for every interface. Raises ValueError."""
        host, colon, port = text.rpartition(":")
        if not colon or text.endswith("]"):
            host, port = text, str(default_port)
        is_host = not host.isdecimal() and (":" not in host or host.startswith("["))
        if not (is_host and port.isdecimal() and 0 < int(port) < 2**16):
            raise ValueError(f"{text!r} is not an address such as 127.0.0.1:{default_port}")
        return cls(host.strip("[]") or "0.0.0.0", int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
