"""Sessions in Redis, shared by every worker and replica. The logic is in lua/sessions.lua."""

import contextlib

import msgspec

from facetrack.events.log import Row
from facetrack.settings import Settings
from facetrack.stores.contract import TOMBSTONE_S, Commit, Head, Pulse, Reading, Record
from facetrack.stores.envelope import Envelope, read_envelope
from facetrack.stores.redis_cameras import RedisCameras
from facetrack.stores.redis_log import RedisLog, event_names
from facetrack.stores.redis_script import RedisScript

_STATE = "state:"
_PULSE_BATCH = 1000
_SCRUB_PERIOD_S = 45


def _read_head(fields: dict[str, bytes]) -> Head:
    text = {name: value.decode(errors="replace") for name, value in fields.items()}
    if "stamp" not in text:  # release 0.1.0 wrote it
        text["stamp"] = text.get("revision", "")
        text["holder"] = text.get("kind", "") if text.get("nonce") else ""
        text["claimed_in"] = text.get("run_id", "")
    with contextlib.suppress(msgspec.ValidationError):
        return msgspec.convert(text, Head, strict=False)
    return Head(stamp=text["stamp"], revision="unreadable")


def _flat(head: Head) -> list[str]:
    return [str(each) for pair in msgspec.structs.asdict(head).items() for each in pair]


class RedisStore:
    def __init__(self, url: str, settings: Settings) -> None:
        self._script, self._settings = RedisScript(url), settings
        self.log = RedisLog(self._script, settings)
        self.cameras = RedisCameras(self._script)

    @property
    def run_id(self) -> str:
        return self._script.run_id

    @property
    def born(self) -> int:
        return self._script.born

    def now(self) -> float:
        return self._script.now()

    async def create(self, session_id: str, envelope: Envelope, head: Head) -> bool:
        created = await self._script.run(
            "create",
            session_id,
            envelope.text,
            grows=True,
            head=_flat(head),
            ttl_s=self._settings.session_ttl_s,
            max_sessions=self._settings.max_sessions,
        )
        return bool(created)

    async def read(self, session_id: str, with_state: bool = False) -> Reading:
        reply = await self._script.run("read", session_id, with_state=with_state)
        pairs, left_s, ledger, deleted = reply
        fields, record = {name.decode(): value for name, value in pairs}, None
        if fields:
            names = [name for name in fields if name.startswith(_STATE)]
            state = {name.removeprefix(_STATE): fields.pop(name) for name in names}
            envelope = read_envelope(fields.pop("envelope", b""))
            record = Record(envelope, _read_head(fields), left_s, state)
        return Reading(record, ledger, bool(deleted))

    async def list_ids(self) -> list[str]:
        return [session_id.decode() for session_id in await self._script.run("list")]

    async def commit(self, session_id: str, commit: Commit) -> bool:
        changed = {name: blob for name, blob in (commit.state or {}).items() if blob is not None}
        made = await self._script.run(
            "commit",
            session_id,
            commit.envelope.text,
            commit.ledger,
            *changed.values(),
            *(row.body for row in commit.events),
            grows=True,
            last_chance=commit.is_last_chance,
            replaces=commit.replaces,
            run_id=commit.head.run_id,
            head=_flat(commit.head),
            ttl_s=self._settings.session_ttl_s,
            names=None if commit.state is None else list(commit.state),
            changed=list(changed),
            events=event_names(commit.events),
            camera=commit.envelope.camera,
            totals=[(str(row.start), row.part, row.body.decode()) for row in commit.totals],
        )
        return bool(made)

    async def erase(self, session_id: str, replaces: str, events: list[Row]) -> bool:
        made = await self._script.run(
            "erase",
            session_id,
            *(row.body for row in events),
            replaces=replaces,
            run_id=self.run_id,
            events=event_names(events),
        )
        return bool(made)

    async def pulse(self, deleted_since: float) -> Pulse:
        reply = await self._script.run("pulse", since=str(deleted_since), batch=_PULSE_BATCH)
        deleted, expired = ([each.decode() for each in ids] for ids in reply[2:])
        return Pulse(bool(reply[0]), int(reply[1]), deleted, expired)

    async def tidy(self) -> None:
        await self.log.trim()
        if await self._script.run("tidy", tombstone_s=TOMBSTONE_S, scrub_s=_SCRUB_PERIOD_S):
            await self._script.rewrite_append_only_file()

    async def close(self) -> None:
        await self._script.close()
