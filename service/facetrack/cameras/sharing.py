"""Which worker runs which camera. Every worker works out the same plan, and claims its own part."""

from collections.abc import Collection, Mapping


def plan(owners: Mapping[str, str], workers: Collection[str]) -> dict[str, str]:
    """A worker for each camera. One that runs is moved only to even out the workers' numbers."""
    held: dict[str, list[str]] = {worker: [] for worker in sorted(workers)}

    def load(worker: str) -> int:
        return len(held[worker])

    for name in sorted(owners):
        if owners[name] in held:
            held[owners[name]].append(name)
    for name in sorted(owners):
        if owners[name] not in held:
            held[min(held, key=load)].append(name)
    while load(busiest := max(held, key=load)) > load(idlest := min(held, key=load)) + 1:
        held[idlest].append(held[busiest].pop())
    return {name: worker for worker, names in held.items() for name in names}
