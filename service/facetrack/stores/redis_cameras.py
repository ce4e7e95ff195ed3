"""Cameras and their totals in Redis. The logic is in lua/cameras.lua."""

import json
from collections.abc import AsyncIterator, Sequence
from typing import Any

from facetrack.cameras.store import Roll, StoredCamera
from facetrack.events.log import Row
from facetrack.stores.redis_log import event_names
from facetrack.stores.redis_script import RedisScript
from facetrack.totals.tally import TotalsRow

# Totals are read this much at a time, since Redis does nothing else meanwhile.
_BATCH_S = 30 * 86_400


def _pairs(flat: Sequence[Any]) -> list[tuple[Any, Any]]:
    return list(zip(flat[::2], flat[1::2], strict=True))


class RedisCameras:
    is_shared = True

    def __init__(self, script: RedisScript) -> None:
        self._script = script

    async def read(self, name: str | None = None) -> dict[str, StoredCamera]:
        flat = await self._script.run("cameras", name=name)
        fields = {field.decode(): value for field, value in _pairs(flat)}
        names = [each.removeprefix("stamp:") for each in fields if each.startswith("stamp:")]
        return {
            each: StoredCamera(
                int(fields[f"stamp:{each}"]), fields[f"config:{each}"], fields[f"state:{each}"]
            )
            for each in names
        }

    async def swap(
        self, name: str, replaces: int, camera: StoredCamera | None, events: list[Row]
    ) -> bool:
        stamp, config, state = camera or (0, b"", b"")
        made = await self._script.run(
            "swap",
            "",
            config,
            state,
            *(row.body for row in events),
            grows=True,
            last_chance=True,  # even a full Redis must let cameras be taken over and removed
            name=name,
            replaces=str(replaces),
            stamp=str(stamp),
            events=event_names(events),
        )
        return bool(made)

    async def roll_call(self, worker: str, lease_s: float, live: bytes, gone: list[str]) -> Roll:
        edition, leases = await self._script.run(
            "roll_call", "", live, worker=worker, lease_s=lease_s, gone=gone
        )
        return Roll(int(edition), json.loads(leases))

    async def live(self) -> dict[str, bytes]:
        return {worker.decode(): live for worker, live in await self._script.run("live")}

    async def totals(self, name: str, since: int, until: int) -> list[TotalsRow]:
        rows = []
        for first in range(since, until, _BATCH_S):
            span = {"since": str(first), "until": str(min(first + _BATCH_S, until))}
            flat = await self._script.run("totals", "", grows=False, camera=name, **span)
            for member, start in _pairs(flat):
                part, _, body = member.partition(b" ")
                rows.append(TotalsRow(int(start), part.decode(), body))
        return rows

    async def erase_totals(self, name: str, before: int | None = None) -> None:
        await self._script.run("erase_totals", camera=name, before=before)

    async def send(self, worker: str, message: bytes) -> None:
        await self._script.publish(f"facetrack:worker:{worker}", message)

    def messages(self, worker: str) -> AsyncIterator[bytes]:
        return self._script.subscribe(f"facetrack:worker:{worker}")
