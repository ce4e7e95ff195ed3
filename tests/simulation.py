"""For the real session logic: virtual time, a store that fails to order, a scripted tracker."""

import asyncio
import copy
import itertools
import json
import selectors
from dataclasses import dataclass, field

import msgspec

from facetrack.errors import Unavailable
from facetrack.stores.contract import Pulse, Reading, Record
from tracker_core import Ended, Event, Face, FrameResult, Summary, TrackerOptions
from tracker_core.results import Angles, Box, Pose


class VirtualLoop(asyncio.SelectorEventLoop):
    """Instead of waiting, it moves its clock on."""

    now = 1e6

    def __init__(self):
        loop = self

        class Selector(selectors.SelectSelector):
            def select(self, timeout=None):
                loop.now += timeout
                return []

        super().__init__(Selector())

    def time(self):
        return self.now


def now():
    return asyncio.get_running_loop().time()


class SlowPool:
    def __init__(self, rng):
        self._rng = rng

    async def run(self, job, costly=False):
        await asyncio.sleep(self._rng.expovariate(300))
        return job()

    def longest_wait_s(self):
        return 0


class ScriptedTracker:
    """People come and go at random. A face's x says who it really is."""

    options, uses_colour, time = TrackerOptions(), False, 0.0
    _people = itertools.count()

    def __init__(self, rng):
        self._rng, self.next_id, self._faces = rng, 1, {}

    def reduction(self, width, height):
        return 1

    def update(self, image, time, size):
        events, chance = [], self._rng.random
        for face_id, (person, listed) in list(self._faces.items()):
            if not listed and chance() < 0.2:
                del self._faces[face_id]
                events.append(Ended("ended", face_id, self._summary(face_id)))
            elif chance() < 0.1:
                self._faces[face_id] = person, not listed
                events.append(Event("lost" if listed else "returned", face_id))
        if chance() < 0.2:
            self._faces[self.next_id] = next(self._people), True
            events.append(Event("appeared", self.next_id))
            self.next_id += 1
        return FrameResult(self.faces(), events, False)

    def _summary(self, face_id):
        return Summary(face_id, 0, 0, 1, 1, {})

    def faces(self):
        return [
            Face(face_id, "tracked", 1, Box(person, 0, 1, 1), Pose("frontal", {}), Angles(0, 0, 0))
            for face_id, (person, listed) in self._faces.items()
            if listed
        ]

    def summaries(self):
        return [self._summary(face_id) for face_id in self._faces]

    def snapshot(self, since=None, known=()):
        faces = {str(face_id): json.dumps(face).encode() for face_id, face in self._faces.items()}
        return {"next": str(self.next_id).encode(), **faces}

    def restore(self, blobs, next_id=1):
        self.next_id = max(next_id, int(blobs.get("next", 1)))
        self._faces = {int(name): json.loads(blobs[name]) for name in blobs if name != "next"}
        return []


@dataclass
class Contents:
    records: dict = field(default_factory=dict)
    ledgers: dict = field(default_factory=dict)
    tombstones: dict = field(default_factory=dict)
    events: list = field(default_factory=list)

    def copy(self):
        return Contents(*map(copy.copy, vars(self).values()))


@dataclass
class Database:
    contents: Contents = field(default_factory=Contents)
    run: int = 0
    health: str = "well"  # or down, frozen, full, or mute, when it works but its replies are lost
    on_commit: object = None


class Link:
    """One worker's way to the database."""

    log, run_id, born, is_cut = None, "", 0, False

    def __init__(self, database, rng):
        self._database, self._rng, self.confirmed_epochs = database, rng, {}

    def now(self):
        return now()

    async def _call(self, operation, grows=False):
        database = self._database
        await asyncio.sleep(self._rng.expovariate(500))
        deadline = now() + 2
        while self.is_cut or database.health == "frozen":
            await asyncio.sleep(0.1)
            if now() > deadline:
                raise Unavailable("no answer")
        if database.health == "down" or (grows and database.health == "full"):
            raise Unavailable(database.health)
        run, reply = database.run, operation(database.contents)
        await asyncio.sleep(self._rng.expovariate(500))
        if database.run != run or (database.health == "mute" and self._rng.random() < 0.3):
            raise Unavailable("the reply was lost")
        self.run_id = str(run)
        return reply

    def _is_as_last_seen(self, contents, session_id, stamp, run_id):
        record = contents.records.get(session_id)
        is_same = (record.head.stamp if record else "", str(self._database.run)) == (stamp, run_id)
        return is_same and session_id not in contents.tombstones

    async def create(self, session_id, envelope, head):
        def operation(contents):
            run_id = str(self._database.run)
            stored = msgspec.structs.replace(head, run_id=run_id, claimed_in=run_id)
            contents.records[session_id] = Record(envelope, stored, 3600, {})
            return True

        return await self._call(operation, grows=True)

    async def read(self, session_id, with_state=False):
        def operation(contents):
            record = contents.records.get(session_id)
            if record and not with_state:
                record = Record(record.envelope, record.head, 3600, {})
            ledger = contents.ledgers.get(session_id, b"")
            return Reading(record, ledger, session_id in contents.tombstones)

        return await self._call(operation)

    async def commit(self, session_id, commit):
        def operation(contents):
            if not self._is_as_last_seen(contents, session_id, commit.replaces, commit.head.run_id):
                return False
            before = contents.records.get(session_id)
            state = before and before.state
            if commit.state is not None:
                state = {name: blob or state[name] for name, blob in commit.state.items()}
            self._database.on_commit(self, session_id, before and before.head, commit.head)
            contents.records[session_id] = Record(commit.envelope, commit.head, 3600, state)
            contents.ledgers[session_id] = commit.ledger
            contents.events += commit.events
            return True

        if made := await self._call(operation, grows=not commit.is_last_chance):
            self.confirmed_epochs[session_id] = commit.head.epoch
        return made

    async def erase(self, session_id, replaces, events):
        run_id = self.run_id

        def operation(contents):
            if not self._is_as_last_seen(contents, session_id, replaces, run_id):
                return False
            contents.records.pop(session_id, None)
            contents.ledgers.pop(session_id, None)
            contents.tombstones[session_id] = now()
            contents.events += events
            return True

        return await self._call(operation)

    async def pulse(self, deleted_since):
        def operation(contents):
            deleted = [each for each, time in contents.tombstones.items() if time >= deleted_since]
            return Pulse(self._database.health != "full", len(contents.events), deleted, [])

        return await self._call(operation)

    async def tidy(self):
        pass
