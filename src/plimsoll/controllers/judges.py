"""What the validating webhook refuses, for each kind."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from plimsoll.collect.policies import GUARD_KINDS
from plimsoll.collect.quotas import CONFIGS
from plimsoll.controllers import katalyst, vpa
from plimsoll.controllers.recommendations import RECOMMENDATIONS
from plimsoll.guard.validation import faults as guard_faults
from plimsoll.model.live import LiveObject
from plimsoll.model.reading import read
from plimsoll.plan.rollout.brief import options_of
from plimsoll.quota.estate import Estate
from plimsoll.quota.kinds import NodeQuotaConfig
from plimsoll.quota.validation import faults as quota_faults
from plimsoll.sizing.katalyst import validation
from plimsoll.sizing.katalyst.kinds import KatalystAutoscaler, KatalystRecommendation
from plimsoll.sizing.vpa.kinds import VerticalAutoscaler
from plimsoll.sizing.vpa.validation import faults as vpa_faults


class Judges:
    def __init__(self) -> None:
        # Controllers put what they know here, so that an object is judged beside the others.
        self.neighbours: Callable[[KatalystAutoscaler], Iterable[KatalystAutoscaler]] = lambda _: ()
        self.estate = Estate()

    def faults(self, kind: str, raw: msgspec.Raw) -> list[str]:
        if kind == vpa.AUTOSCALERS.kind:
            autoscaler = read(VerticalAutoscaler, raw)
            return [*vpa_faults(autoscaler), *_option_faults(autoscaler)]
        if kind == katalyst.AUTOSCALERS.kind:
            item = read(KatalystAutoscaler, raw)
            # Whoever asks now comes after those that already have this target.
            item = replace(
                item, metadata=replace(item.metadata, creation_timestamp=datetime.max.replace(tzinfo=UTC))
            )
            return [
                *validation.faults(item, self.neighbours(item)),
                *validation.slips(item),
                *_option_faults(item),
            ]
        if kind == RECOMMENDATIONS.kind:
            return validation.recommendation_faults(read(KatalystRecommendation, raw))
        if kind == CONFIGS.kind:
            config = read(NodeQuotaConfig, raw)
            return [*quota_faults(config), *self.estate.contested(config).values()]
        for shape, resource in GUARD_KINDS.items():
            if kind == resource.kind:
                return list(guard_faults(read(shape, raw)))
        return []


def _option_faults(item: LiveObject) -> list[str]:
    try:
        options_of(item.metadata.annotations)
    except ValueError as error:
        return [str(error)]
    return []
