"""The controller that takes workloads to their targets."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

from plimsoll.controllers.advisor import Advisor
from plimsoll.controllers.apply.admission import Admission
from plimsoll.controllers.apply.briefing import Asker, Briefing
from plimsoll.controllers.apply.hands import act
from plimsoll.controllers.apply.hourly import HourlyAdvice
from plimsoll.controllers.apply.reporting import ApplyMetrics, Reporter
from plimsoll.controllers.apply.shelf import BUDGET, Shelf, Stored, name_of
from plimsoll.controllers.apply.surroundings import Surroundings
from plimsoll.controllers.settings import ApplySettings
from plimsoll.controllers.tools import Tools
from plimsoll.errors import PlimsollError
from plimsoll.kube.client import Conflict, NotFound
from plimsoll.kube.events import RECHECK_SECONDS
from plimsoll.model.live import PAUSED_ANNOTATION
from plimsoll.model.live_pod import LivePod
from plimsoll.model.owners import Ref
from plimsoll.model.units import HOUR, Resource
from plimsoll.plan.reasons import Finding, Reason
from plimsoll.plan.rollout import budget
from plimsoll.plan.rollout.brief import Brief
from plimsoll.plan.rollout.hourly import follow_hour
from plimsoll.plan.rollout.record import Record
from plimsoll.plan.rollout.scene import SECONDS_AFTER_REFUSAL, Evict, Pass, Resize, Scene
from plimsoll.plan.rollout.step import refused, step
from plimsoll.runtime.watching import Informers
from plimsoll.runtime.work_queue import WorkQueue
from plimsoll.transport import gather_or_cancel

_WORKERS = 4
# So that an object which is deleted and applied again keeps its good size and its failures.
_SECONDS_UNCLAIMED = HOUR

_log = logging.getLogger(__name__)


class ApplyController:
    def __init__(
        self, tools: Tools, settings: ApplySettings, advisor: Advisor, metrics: ApplyMetrics
    ) -> None:
        self._tools, self._settings, self._advisor, self._metrics = tools, settings, advisor, metrics
        self._inventory, self._writer = advisor.inventory, tools.writer
        self._surroundings = Surroundings(
            tools.api, self._inventory, advisor.wake_publishers, self._wake_refused
        )
        self._ground, self._shelf = self._surroundings.ground, Shelf(tools, self.wake)
        self._briefing, self._reporter = (
            Briefing(advisor, self._surroundings),
            Reporter(tools.writer, metrics),
        )
        self._hourly = HourlyAdvice(advisor.library, tools.settings.risks[Resource.CPU], self.wake)
        self._admission = Admission(
            self._inventory, self._briefing, self._shelf, self._ground, self._wait_of, metrics
        )
        on_failure = tools.metrics.errors.labels("apply").inc
        # A rollback must not queue behind a thousand workloads that have yet to begin.
        self._under_way, self._others = (WorkQueue("apply", self._visit, on_failure) for _ in range(2))
        self._visiting: set[Ref] = set()
        # One change at a time is checked, charged and made.
        self._spending = asyncio.Lock()
        self._has_resize = False
        # What we have done, until the watch shows it.
        self._unheard: dict[Ref, list[Resize | Evict]] = defaultdict(list)
        self._unclaimed_since: dict[Ref, float] = {}
        self.informers = [*self._surroundings.informers, self._shelf.informer]
        self._watching = Informers([*self.informers, *self._inventory.informers])
        self._inventory.listeners.append(self.wake)
        advisor.applier = self

    def close(self) -> None:
        self._advisor.applier = None
        self._inventory.listeners.remove(self.wake)
        self._surroundings.close()

    @property
    def admission(self) -> Admission | None:
        return None if self._settings.is_dry_run or not self._watching.have_synced else self._admission

    @property
    def is_ready(self) -> bool:
        return self._watching.have_synced

    @property
    def rival(self) -> str | None:
        return self._surroundings.rival

    def wake(self, ref: Ref | None) -> None:
        """None wakes all."""
        publishers = self._advisor.publishers
        if ref is None:
            for each in {
                *self._shelf.refs.values(),
                *(aim for publisher in publishers for aim in publisher.targets),
            }:
                self._enqueue(each)
        elif ref in self._metrics.standing or any(ref in each.targets for each in publishers):
            self._enqueue(ref)

    def _wake_refused(self, reason: Reason, namespace: str) -> None:
        for ref, standing in self._metrics.standing.items():
            if standing is reason and namespace in ("", ref.namespace):
                self._enqueue(ref)

    def _enqueue(self, ref: Ref) -> None:
        record = self._shelf.get(ref).record
        (
            self._under_way if record and (record.trials or record.undoings or record.cuts) else self._others
        ).add(ref)

    async def lead(self) -> None:
        await self._watching.synced()
        self._has_resize = await self._tools.api.serves("v1", "pods/resize")
        if not self._has_resize:
            _log.warning("this cluster cannot resize pods in place, which came with Kubernetes 1.33")
        self._advisor.wake_publishers()
        self.wake(None)
        try:
            queues = (each.run(_WORKERS) for each in (self._under_way, self._others))
            await gather_or_cancel([*queues, self._hourly.run(), self._keep_budget()])
        finally:
            for each in self._metrics.standing, self._metrics.deferred, self._metrics.gauges:
                each.clear()

    async def _keep_budget(self) -> NoReturn:
        """It is there from the start, so that it can be paused."""
        while True:
            if self._shelf.budget_version is None:
                with suppress(Conflict):
                    async with self._spending:
                        await self._shelf.spend(budget.Spending())
            self._metrics.gauges |= {
                "paused": bool(self._shelf.pause),
                "left": self._allowance(time.time())[0],
            }
            await asyncio.sleep(1)

    def _allowance(self, now: float, *, is_hourly: bool = False) -> tuple[int, Finding]:
        settings, spending = self._settings, self._shelf.spending or budget.Spending()
        most = (settings.hourly_budget if is_hourly else settings.budget).of(len(self._ground.ledger.tenants))
        spent = budget.recent(spending.hourly_changes if is_hourly else spending.changes, now)
        what = "changes of hourly CPU" if is_hourly else "pod changes"
        return max(most - spent, 0), Finding(Reason.BUDGET, f"the cluster's {most} {what} an hour are spent")

    def _wait_of(self, brief: Brief, now: float) -> Finding | None:
        where = f"ConfigMap {self._tools.settings.namespace}/{BUDGET}"
        if self._shelf.spending is None:
            return Finding(
                Reason.PAUSED, f"{where} cannot be read: delete it, or use the Plimsoll that wrote it"
            )
        if self._shelf.pause:
            return Finding(
                Reason.PAUSED,
                f"{where} has {PAUSED_ANNOTATION}: {self._shelf.pause[:600]}",
            )
        if brief.options.is_paused:
            return Finding(Reason.PAUSED, f"it has the annotation {PAUSED_ANNOTATION}")
        for windows in self._settings.windows, brief.options.windows:
            if windows and not any(each.is_open(now) for each in windows):
                return Finding(Reason.WINDOW, f"changes wait for {'; '.join(each.text for each in windows)}")
        return None

    async def _visit(self, ref: Ref) -> float | None:
        if ref in self._visiting or self._watching.problem():
            return 0.05 if ref in self._visiting else 5
        self._visiting.add(ref)
        try:
            return await self._reconcile(ref)
        finally:
            self._visiting.remove(ref)

    async def _reconcile(self, ref: Ref) -> float | None:
        askers = self._briefing.askers(ref)
        deciding = askers[0] if askers and askers[0].brief else None
        wait = await (self._drive(ref, deciding) if deciding else self._let_go(ref, is_off=bool(askers)))
        for other in askers[bool(deciding) :]:
            why = f"{askers[0].item.metadata.name} has the same target, and is older"
            await self._reporter.set_condition(other, [Finding(Reason.RIVAL, why)] if other.brief else [])
        return wait

    async def _let_go(self, ref: Ref, *, is_off: bool) -> float | None:
        self._reporter.forget(ref)
        self._hourly.requests(ref, ())
        self._unheard.pop(ref, None)
        left = self._unclaimed_since.setdefault(ref, time.monotonic()) + _SECONDS_UNCLAIMED - time.monotonic()
        if self._shelf.get(ref).version and not is_off and left > 0:
            return left
        del self._unclaimed_since[ref]
        if not self._settings.is_dry_run:
            await self._shelf.forget(ref)
        return None

    def _scene(self, ref: Ref) -> tuple[Scene, set[str]] | None:
        """And the containers whose CPU is hourly. None if it is off, or our last change is not in it."""
        asker = next(iter(self._briefing.askers(ref)), None)
        pods = {each.metadata.uid: each for each in self._inventory.pods_of(ref) if isinstance(each, LivePod)}
        if not (asker and asker.brief) or any(_is_unheard(each, pods) for each in self._unheard[ref]):
            return None
        del self._unheard[ref]
        brief, now, hourly = self._briefing.cautious(ref, asker, asker.brief), time.time(), set()
        if brief.options.is_hourly and brief.is_our_advice and brief.method.resizes and self._has_resize:
            hourly = {name for name, resource in brief.target.slots if resource == Resource.CPU}
            brief = replace(brief, target=brief.target.only(lambda _, resource: resource != Resource.CPU))
        kills = sorted((kill.time, kill.pod, name) for name, kill in self._inventory.kills_of(ref))
        scene = Scene(
            brief,
            pods,
            self._inventory.replicas(ref),
            self._inventory.revision(ref),
            {pod: (when, name) for when, pod, name in kills},
            self._ground,
            self._has_resize,
            self._tools.settings.webhooks is not None,
            self._settings.soak,
            now,
            self._wait_of(brief, now),
            *self._allowance(now),
        )
        return scene, hourly

    async def _drive(self, ref: Ref, asker: Asker) -> float | None:
        self._unclaimed_since.pop(ref, None)
        stored, found = self._shelf.get(ref), self._scene(ref)
        if found is None:
            return 1
        if stored.record is None:
            message = f"ConfigMap {name_of(ref)} cannot be read: delete it, or use the Plimsoll that wrote it"
            await self._reporter.report(ref, asker, [Finding(Reason.INVALID, message)])
            return RECHECK_SECONDS
        scene, hourly = found
        if self._settings.is_dry_run:
            await self._reporter.report(ref, asker, await self._rehearse(scene))
            return SECONDS_AFTER_REFUSAL

        this = step(stored.record, scene)
        if this.changes or this.has_fallen or this.has_begun:
            async with self._spending:
                # Again, just before acting: others may have taken the room or the budget meanwhile.
                if (found := self._scene(ref)) is None:
                    return 1
                this = step(stored.record, scene := found[0])
                await self._charge(ref, this, scene.now)
                await self._carry_out(ref, asker, stored, this)
        else:
            await self._carry_out(ref, asker, stored, this)
        findings = this.findings
        if not this.actions:
            findings = await self._follow_hour(ref, this.record, hourly, findings)
        await self._reporter.report(ref, asker, findings)
        idle = RECHECK_SECONDS if findings[0].reason is Reason.AT_TARGET else SECONDS_AFTER_REFUSAL
        return 0 if this.changes else min([idle, *(at - scene.now for at in this.wake_at if at > scene.now)])

    async def _charge(self, ref: Ref, this: Pass, now: float) -> None:
        if (spending := self._shelf.spending) is None:
            return
        counts = {"changes": this.changes, "rollouts": this.has_begun, "falls": this.has_fallen}
        await self._spend(spending.plus(now, None, str(ref), **counts), now)

    async def _spend(self, spending: budget.Spending, now: float) -> None:
        spending, why = budget.tripped(spending, len(self._metrics.standing), now)
        if why:
            _log.warning("the breaker has stopped all changes: %s", why)
        await self._shelf.spend(spending, why and f"the breaker tripped: {why}")

    async def _carry_out(self, ref: Ref, asker: Asker, stored: Stored, this: Pass) -> None:
        stored = await self._shelf.save(ref, stored, this.record)
        try:
            for action in this.actions:
                with suppress(Conflict, NotFound):
                    if refusal := await self._act(
                        ref, action, "eviction" if isinstance(action, Evict) else "resize"
                    ):
                        this.record = refused(this.record, action, refusal, time.time())
                        this.wake_at.append(time.time())
            await self._shelf.save(ref, stored, this.record)
        finally:
            await self._reporter.announce(ref, asker, this.news)
            if this.has_rolled_back:
                await self._count_rollback(ref)

    async def _count_rollback(self, ref: Ref) -> None:
        for _ in range(_WORKERS):
            with suppress(Conflict):
                async with self._spending:
                    if spending := self._shelf.spending:
                        await self._spend(spending.plus(now := time.time(), None, str(ref), rollbacks=1), now)
                    return
            await asyncio.sleep(0.5)

    async def _act(self, ref: Ref, action: Resize | Evict, how: str) -> str | None:
        refusal = await act(self._writer, self._ground, action)
        if refusal is None:
            self._unheard[ref].append(action)
            self._metrics.changes[how] += 1
        return refusal

    async def _rehearse(self, scene: Scene) -> list[Finding]:
        """The first change, as far as the API server's admission."""
        this = step(Record(), scene)
        actions = this.actions or [Evict(scene.pods[uid]) for uid in this.record.departures]
        for action, news in zip(actions, reversed(this.news), strict=False):
            refusal = (
                await act(self._writer, self._ground, action, is_dry_run=True)
                if self._settings.asks_server
                else None
            )
            verdict = f"; the API server would {f'refuse: {refusal}' if refusal else 'accept it'}"
            return [Finding(Reason.DRY_RUN, f"would be {news.message}{verdict * self._settings.asks_server}")]
        return this.findings

    async def _follow_hour(
        self, ref: Ref, record: Record, containers: set[str], findings: list[Finding]
    ) -> list[Finding]:
        self._metrics.deferred.pop(ref, None)
        if not (requests := self._hourly.requests(ref, containers)):
            return findings
        async with self._spending:
            found, spending = self._scene(ref), self._shelf.spending
            if not (found and spending):
                return findings
            scene = found[0]
            # Windows do not apply: a request that was lowered at night has to rise in the morning.
            if obstacle := scene.brief.hold or (
                scene.wait if scene.wait and scene.wait.reason is Reason.PAUSED else None
            ):
                return [obstacle, *findings]
            hour = follow_hour(record, scene, requests, lambda node: spending.is_crowded(node, scene.now))
            self._metrics.deferred[ref], (left, spent) = (
                len(hour.deferred),
                self._allowance(scene.now, is_hourly=True),
            )
            nodes = {each.spec.node_name for each in hour.deferred}
            crowded = {node: scene.now for node in nodes if spending.crowded.get(node, 0) < scene.now - HOUR}
            resize = hour.resize if left else None
            hour.findings += [spent] if hour.resize and not left else []
            if resize or crowded:
                await self._shelf.spend(spending.plus(scene.now, crowded, hourly_changes=bool(resize)))
            if resize and (refusal := await self._act(ref, resize, "hourly")):
                raise PlimsollError(f"cannot change the CPU of {resize.pod.metadata.name}: {refusal}")
        quiet = Reason.AT_TARGET, Reason.NO_TARGET
        found_now = [*(each for each in findings if each.reason not in quiet), *hour.findings]
        return found_now or [Finding(Reason.AT_TARGET, "no pod needs a change; CPU follows the hour")]


def _is_unheard(action: Resize | Evict, pods: Mapping[str, LivePod]) -> bool:
    if (pod := pods.get(action.pod.metadata.uid)) is None:
        return False
    # An eviction first gives the pod a condition, and then deletes it.
    return pod.active if isinstance(action, Evict) else pod is action.pod
