"""What the agent's flags decide."""

from dataclasses import dataclass
from pathlib import Path

from plimsoll.guard.state import Limits


@dataclass(frozen=True)
class Settings:
    node_name: str
    interval: int
    cgroup_root: Path
    proc_root: Path
    state_dir: Path
    interfaces: frozenset[str]
    limits: Limits
    taint_effect: str
    is_dry_run: bool
    most_inactivity: int
