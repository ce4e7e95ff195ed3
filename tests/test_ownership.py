"""Seeded random schedules of connects, posts, deletes, kills and faults of the store."""

import asyncio
import collections
import contextlib
import contextvars
import json
import math
import os
import random
from dataclasses import dataclass, field

import numpy as np
import pytest

from facetrack.errors import NotFound, TakenOver, Unavailable
from facetrack.frames import IncomingFrame
from facetrack.protocol import SessionOptions
from facetrack.sessions.manager import Sessions
from facetrack.settings import Settings
from facetrack.stores.envelope import new_envelope
from tests.scenes import jpeg
from tests.simulation import Contents, Database, Link, ScriptedTracker, SlowPool, VirtualLoop, now
from tests.stories import assert_whole

SEEDS = int(os.environ.get("SCHEDULES", 15))
IMAGE = jpeg(np.zeros((8, 8), np.uint8))
ENVELOPE, SETTINGS = new_envelope(SessionOptions(), "", 0), Settings()
# Less than a worker keeps a released session.
KEPT_S = 8
WORKER = contextvars.ContextVar("worker")


class Worker:
    def __init__(self, database, rng):
        self.link, self.tasks = Link(database, rng), {}
        self.stopping = False
        self.sessions = Sessions(self.link, SlowPool(rng), lambda _: ScriptedTracker(rng), SETTINGS)
        self.spawn(self.sessions.run())

    def spawn(self, job):
        context = contextvars.copy_context()
        context.run(WORKER.set, self)
        return context.run(asyncio.create_task, job)

    def kill(self):
        self.link.is_cut = self.stopping = True
        for task in list(self.tasks):
            task.cancel()


def note_worker(loop, job, **details):
    task = asyncio.Task(job, loop=loop, **details)
    if worker := WORKER.get(None):
        worker.tasks[task] = None
        task.add_done_callback(worker.tasks.pop)
    return task


@dataclass
class Truth:
    """What clients have done to one session and been told of it."""

    id: str
    deleting: bool = False
    deleted_at: float = math.inf
    may_be_lost: bool = False  # the store forgot it when no worker had a copy
    may_lack_events: bool = False  # it was deleted while its stream could not save
    newest_epoch: int = 0
    saved_frames: int = 0
    answered_frames: int = 0
    writer: tuple = (None, 0.0)  # the link that last wrote it, and when
    stream_claims: list = field(default_factory=list)
    people: dict = field(default_factory=dict)

    def least_frame(self):
        return min(self.saved_frames, self.answered_frames)


class World:
    def __init__(self, seed, overlapping, forgetful):
        self.rng, self.overlapping, self.forgetful = random.Random(seed), overlapping, forgetful
        self.database = Database(on_commit=self.check_commit)
        self.workers = [Worker(self.database, self.rng) for _ in range(3)]
        self.truths, self.owners, self.told, self.clients = {}, {}, set(), []
        self.snapshots, self.tally = [Contents()], collections.Counter()

    def check_commit(self, link, session_id, before, head):
        truth = self.truths[session_id]
        assert self.owners.setdefault((session_id, head.epoch), link) is link, "two writers"
        assert not before or head.epoch >= before.epoch, "an older writer wrote over a newer"
        if head.epoch == head.stream_epoch and head.epoch > (before.epoch if before else 0):
            truth.stream_claims.append(head.epoch / 1e6)
        truth.newest_epoch = max(truth.newest_epoch, head.epoch)
        if head.epoch == truth.newest_epoch:
            truth.saved_frames, truth.writer = max(truth.saved_frames, head.frames), (link, now())

    def check_answer(self, truth, answer, least_frame, is_current=True):
        self.tally["answers"] += 1
        assert answer.frame >= least_frame or truth.may_be_lost, "the frame count went back"
        for face in answer.faces:
            assert truth.people.setdefault(face.id, face.box.x) == face.box.x, "an id was reused"
        # A stream that cannot reach the store does not learn that it has been replaced.
        if is_current:
            truth.answered_frames = max(truth.answered_frames, answer.frame + 1)
            self.told |= {(truth.id, event.face_id, event.type) for event in answer.events}

    @contextlib.contextmanager
    def request(self, truth):
        """Yields a check to make once the request has been let in."""
        began_at = now()

        def let_in():
            assert began_at < truth.deleted_at, "a deleted session came back"

        try:
            yield let_in
        except NotFound:
            self.tally["not found"] += 1
            assert truth.deleting or truth.may_be_lost, "a live session was not found"
        except Unavailable:
            self.tally["unavailable"] += 1

    async def stream(self, worker, truth):
        with self.request(truth) as let_in:
            least_frame = truth.least_frame()
            async with worker.sessions.stream(truth.id) as seat:
                let_in()
                truth.stream_claims.append(seated_at := now())
                until = now() + self.rng.expovariate(1 / 8)
                with contextlib.suppress(TakenOver):
                    while now() < until and not (seat.ended.done() or worker.stopping):
                        answer = await seat.answer(IncomingFrame(IMAGE, 0, None))
                        is_current = max(truth.stream_claims) == seated_at
                        self.check_answer(truth, answer, least_frame, is_current)
                        least_frame = answer.frame + 1
                        await asyncio.sleep(self.rng.expovariate(4))
                if seat.ended.done():
                    if not isinstance(seat.ended.result(), TakenOver):
                        raise seat.ended.result()
                    self.tally["taken over"] += 1
                    assert max(truth.stream_claims) > seated_at, "no newer stream took it over"

    async def post(self, worker, truth):
        with self.request(truth) as let_in, contextlib.suppress(TakenOver):
            least_frame, found = truth.least_frame(), await worker.sessions.watch.find(truth.id)
            answer = await worker.sessions.post(truth.id, IncomingFrame(IMAGE, 0, None), found)
            let_in()
            self.tally["posts"] += 1
            self.check_answer(truth, answer, least_frame)

    async def delete(self, worker, truth):
        truth.deleting = True
        with self.request(truth):
            await worker.sessions.delete(truth.id)
            truth.deleted_at = min(truth.deleted_at, now())
        truth.may_lack_events |= self.database.health != "well"

    async def create(self, worker, _):
        truth, run = Truth(str(self.rng.getrandbits(64))), self.database.run
        with contextlib.suppress(Unavailable):
            await worker.sessions.create(truth.id, ENVELOPE)
            truth.may_be_lost, self.truths[truth.id] = run != self.database.run, truth

    async def keep_busy(self):
        actions = [self.stream, self.post, self.delete, self.create]
        while True:
            await asyncio.sleep(self.rng.expovariate(3))
            recent = [each for each in self.truths.values() if now() < each.deleted_at + 10]
            (action,) = self.rng.choices(actions, (8, 25, 0.7, 0.3)) if recent[3:] else actions[3:]
            truth = self.rng.choice(recent or [None])
            for worker in self.rng.sample(self.workers, self.rng.choice((1, 1, 1, 2))):
                if not worker.stopping:
                    self.clients.append(worker.spawn(action(worker, truth)))
            if self.rng.random() < 0.05:
                self.snapshots.append(self.database.contents.copy())

    async def replace_worker(self, gracefully):
        worker = self.workers[index := self.rng.randrange(3)]
        worker.stopping = True
        if gracefully:
            await asyncio.sleep(1)
            await worker.sessions.finish_saving()
        worker.kill()
        if self.workers[index] is worker:
            self.workers[index] = Worker(self.database, self.rng)

    async def cut_worker_off(self):
        worker = self.rng.choice(self.workers)
        worker.link.is_cut = True
        await asyncio.sleep(self.rng.uniform(0.1, 12))
        worker.link.is_cut = worker.stopping
        await asyncio.sleep(3)
        self.told.clear()  # what a worker sees while it is cut off is lost if it is replaced

    async def ail(self, health):
        self.database.health = health
        await asyncio.sleep(self.rng.uniform(0.01, self.rng.choice((1, 12))))
        self.database.health = "well"

    async def restart_store(self, back_in_time):
        self.database.run += 1
        if back_in_time:
            del self.snapshots[self.rng.randrange(len(self.snapshots)) + 1 :]
            self.database.contents = self.snapshots[-1].copy()
            links = [worker.link for worker in self.workers]
            for truth in self.truths.values():
                link, written_at = truth.writer
                has_copy = (
                    link in links and link.confirmed_epochs.get(truth.id) == truth.newest_epoch
                )
                if self.overlapping or not has_copy or now() - written_at > KEPT_S:
                    truth.may_be_lost = True
                if self.overlapping:
                    truth.deleted_at = math.inf
        await self.ail("down")
        if back_in_time:
            self.told.clear()

    async def lose_power(self):
        """Nobody is left who remembers what the store forgets."""
        for worker in self.workers:
            worker.kill()
        for truth in self.truths.values():
            truth.deleted_at = math.inf
        self.workers = [Worker(self.database, self.rng) for _ in range(3)]
        await self.restart_store(back_in_time=True)

    async def keep_failing(self):
        faults = [
            lambda: self.replace_worker(gracefully=True),
            lambda: self.replace_worker(gracefully=False),
            self.cut_worker_off,
            *(lambda health=each: self.ail(health) for each in ("down", "frozen", "full", "mute")),
            lambda: self.restart_store(back_in_time=False),
            *[lambda: self.restart_store(back_in_time=True), self.lose_power] * 2 * self.forgetful,
        ]
        async with asyncio.TaskGroup() as running:
            for _ in range(12):
                await asyncio.sleep(self.rng.uniform(0, 4) + 4 * (not self.overlapping))
                fault = running.create_task(self.rng.choice(faults)())
                if not self.overlapping:
                    await fault

    async def play(self):
        busy = asyncio.create_task(self.keep_busy())
        await asyncio.sleep(6)
        await self.keep_failing()
        busy.cancel()
        await asyncio.sleep(5)
        for truth in self.truths.values():
            await self.delete(self.workers[0], truth)
        await asyncio.sleep(15)
        for client in self.clients:
            assert client.cancelled() or client.result() is None
        for worker in self.workers:
            worker.kill()
        events = [json.loads(row.body) for row in self.database.contents.events]
        assert_whole(events)
        assert not self.truths.keys() & self.database.contents.records.keys()
        logged = {(each["session"], each["face_id"], each["type"]) for each in events}
        missing = {each for each in self.told - logged if not self.truths[each[0]].may_lack_events}
        # After a rollback, a replaced stream may end a face that its successor still follows.
        assert self.overlapping or not [
            e for e in missing if e[2] == "appeared" or not self.forgetful
        ]
        assert self.tally["answers"] > 10


@pytest.mark.parametrize("forgetful", [False, True], ids=["durable", "forgetful"])
@pytest.mark.parametrize("overlapping", [False, True], ids=["one fault", "overlapping"])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_invariants_hold_through_any_schedule(seed, overlapping, forgetful, caplog):
    async def main():
        asyncio.get_running_loop().set_task_factory(note_worker)
        await World(seed, overlapping, forgetful).play()

    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        runner.run(main())
    assert not [record for record in caplog.records if record.exc_info]
