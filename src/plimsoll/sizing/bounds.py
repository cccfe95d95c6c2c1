"""`minAllowed` and `maxAllowed`, which VPA's and Katalyst's policies share."""

from collections.abc import Iterator

from plimsoll.model.objects import Quantities


def bound_faults(least: Quantities, most: Quantities, place: str) -> Iterator[str]:
    for name, amount in least.items():
        if amount > most.get(name, amount):
            yield f"{place}.minAllowed.{name} is {amount}, above maxAllowed's {most[name]}"


def clamped(amounts: Quantities, least: Quantities, most: Quantities) -> Quantities:
    floored = {name: max(amount, least.get(name, amount)) for name, amount in amounts.items()}
    return {name: min(amount, most.get(name, amount)) for name, amount in floored.items()}
