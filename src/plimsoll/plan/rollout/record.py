"""What is stored of one workload's rollouts. Each change is recorded before it is made."""

from msgspec import Struct

from plimsoll.model.sizes import Sizes
from plimsoll.model.slim import Slim
from plimsoll.plan.reasons import Reason
from plimsoll.plan.rollout.target import Goals, Target

VERSION = 1


class Runs(Slim, frozen=True):
    """How a container has fared so far."""

    most_restarts: int = 0
    last_end: float = 0


class Refusal(Slim, frozen=True):
    """The API server's."""

    at: float
    message: str


class Trial(Slim, frozen=True):
    """A pod that has been given a size which is not proved yet."""

    pod: str
    goals: Goals
    good: Sizes  # what it goes back to
    size: Sizes
    asked_at: float
    runs: dict[str, Runs] = {}
    # It is new, restarting or was unready before, so being unready is no failure yet.
    is_starting: bool = False
    is_sent: bool = False
    refusal: Refusal | None = None
    in_effect_at: float | None = None


class Departure(Slim, frozen=True):
    """A pod that is evicted, until its replacement has come."""

    pod: str
    asked_at: float
    # The latest creation time among its fellows, and the UIDs of that second. Any later pod is new.
    newest: float
    newest_uids: tuple[str, ...]
    gone_at: float | None = None
    refusal: Refusal | None = None


class Undoing(Slim, frozen=True):
    size: Sizes
    asked_at: float
    resize_refusal: Refusal | None = None
    eviction_refusal: Refusal | None = None
    # The containers whose higher memory limit may not have reached the pod's own cgroup yet,
    # and those of them that ran when the last resize was asked for.
    raised: tuple[str, ...] = ()
    runs: dict[str, Runs] = {}
    is_on_detour: bool = False


class Failure(Slim, frozen=True):
    rollout: int
    revision: str  # of the workload
    reason: Reason
    message: str
    pod: str
    goals: Goals
    good: Sizes = {}
    size: Sizes = {}
    killed: str = ""  # the container that ran out of memory


class Cut(Slim, frozen=True):
    """The pods whose memory a rollout, now ended, lowered from one size to another."""

    rollout: int
    until: float
    goals: Goals
    good: Sizes
    size: Sizes
    is_shared: bool  # so it stands for any pod of that size, such as a new one
    pods: tuple[str, ...] = ()  # by name


class Record(Struct, omit_defaults=True, rename="camel"):
    """Pods are by UID."""

    good: Target = Target()
    # The last target, and when it last fell steeply.
    seen: Target = Target()
    fell_at: float = 0
    candidate: Target | None = None
    rollout: int = 0  # when it began, which new pods carry
    is_proved: bool = False  # by the canary
    trials: dict[str, Trial] = {}
    # The last whose pod has gone. It tells what the rollout lowered, should no other be left.
    last_gone: Trial | None = None
    departures: dict[str, Departure] = {}
    undoings: dict[str, Undoing] = {}
    failures: list[Failure] = []
    cuts: list[Cut] = []
    good_before: dict[int, Target] = {}  # by the rollout of each cut
    kills_judged: float = 0  # the time of the last that was held against the cuts

    def end_rollout(self) -> None:
        self.candidate, self.is_proved, self.trials, self.departures = None, False, {}, {}
        self.last_gone = None


class Birthmark(Slim, frozen=True):
    """The annotation of a pod that was given the candidate when it was created."""

    version: int
    rollout: int
    goals: Goals
    good: Sizes
