"""Resizing and evicting pods."""

from typing import Any

from msgspec.structs import replace

from plimsoll.controllers.writer import Writer
from plimsoll.kube.client import Forbidden, Invalid, Refused
from plimsoll.model.live_pod import LiveContainer
from plimsoll.model.units import Resource
from plimsoll.plan.check import Ground
from plimsoll.plan.rollout.scene import Evict, Resize
from plimsoll.plan.sizes import changes, sizes_of, with_sizes


async def act(
    writer: Writer, ground: Ground, action: Resize | Evict, *, is_dry_run: bool = False
) -> str | None:
    """Why the API server refused. Raises Conflict or NotFound if the pod is no longer as it was seen."""
    pod, meta = action.pod, action.pod.metadata
    key = meta.namespace, meta.name
    try:
        if isinstance(action, Evict):
            await writer.evict(key, meta.uid, is_dry_run=is_dry_run)
            return None
        booked = ground.ledger.tenants.get(key)
        version = await writer.resize(key, meta.resource_version, _patch(action), is_dry_run=is_dry_run)
    except (Forbidden, Invalid, Refused) as error:
        return str(error).partition("/resize: ")[2] or str(error)
    if not is_dry_run and version == meta.resource_version:
        return "admission put the old size back"
    # The next check must count it, even before the watch has told of it.
    if not is_dry_run and ground.ledger.tenants.get(key) is booked:
        ground.ledger.set_pod(key, replace(pod, spec=with_sizes(pod.spec, action.size)))
    return None


def _patch(action: Resize) -> dict[str, Any]:
    spec = action.pod.spec
    changed = {each.container for each in changes(sizes_of(spec), action.size)}

    def entry(container: LiveContainer) -> dict[str, object]:
        restart = [{"resourceName": each, "restartPolicy": "RestartContainer"} for each in Resource]
        policy = {"resizePolicy": restart} if container.name in action.restarts else {}
        return {"name": container.name, "resources": action.size[container.name], **policy}

    lists = {"containers": spec.containers, "initContainers": spec.init_containers}
    entries = {
        name: [entry(each) for each in containers if each.name in changed]
        for name, containers in lists.items()
    }
    return {name: found for name, found in entries.items() if found}
