"""What the user can choose about advice."""

from dataclasses import dataclass
from enum import StrEnum


class LimitPolicy(StrEnum):
    NONE = "none"
    KEEP = "keep"
    RATIO = "ratio"
    HEADROOM = "headroom"


@dataclass(frozen=True)
class ResourcePolicy:
    limit: LimitPolicy
    headroom: float = 0.25


DEFAULT_CPU = ResourcePolicy(LimitPolicy.KEEP)
DEFAULT_MEMORY = ResourcePolicy(LimitPolicy.HEADROOM)
