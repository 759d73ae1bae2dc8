import random

from sfg.controller.engine import slots as module
from sfg.controller.engine.slots import Slots


class Worker:
    """Asks for slots as a controller does."""

    def __init__(self, slots, work, most=4):
        self.slots, self.work, self.most = slots, work, most
        self.running = self.started = 0
        self.is_woken = True

    def wake(self):
        self.is_woken = True

    def advance(self):
        self.is_woken = False
        allowed = self.slots.claim(self.wake, self.running, self.most)
        starts = min(allowed - self.running, self.work - self.started)
        self.running, self.started = self.running + starts, self.started + starts
        in_hand = self.running > 0 or self.started < self.work
        self.slots.settle(
            self.wake, self.running, waits=in_hand and allowed <= self.running < self.most
        )

    def finish_one(self):
        self.running -= 1
        self.advance()


def settle(*workers):
    for _ in range(100):
        if not (woken := [worker for worker in workers if worker.is_woken]):
            return
        woken[0].advance()
    raise AssertionError("they wake each other for ever")


def test_a_busy_project_gives_way_to_a_newcomer():
    slots = Slots(4)
    busy, late = Worker(slots, 100), Worker(slots, 100)
    settle(busy, late)
    assert (busy.running, late.running) == (4, 0)
    for _ in range(10):
        busy.finish_one()
        settle(busy, late)
    assert (busy.running, late.running) == (2, 2)


def test_one_slot_goes_round():
    slots = Slots(1)
    workers = [Worker(slots, 100) for _ in range(3)]
    for _ in range(30):
        settle(*workers)
        next(worker for worker in workers if worker.running).finish_one()
    settle(*workers)
    assert sorted(worker.started for worker in workers) == [10, 10, 11]


def test_the_limit_holds_and_no_slot_lies_idle():
    for seed in range(100):
        chance = random.Random(seed)
        slots = Slots(chance.randint(1, 6))
        workers = [Worker(slots, chance.randint(0, 12), chance.randint(1, 4)) for _ in range(4)]
        settle(*workers)
        while busy := [worker for worker in workers if worker.running]:
            wanted = sum(min(w.most, w.work - w.started + w.running) for w in workers)
            assert sum(worker.running for worker in workers) == min(wanted, slots.limit), seed
            chance.choice(busy).finish_one()
            settle(*workers)
        assert all(worker.started == worker.work for worker in workers), seed


def test_one_that_leaves_or_is_stuck_holds_nothing_back(monkeypatch):
    slots = Slots(1)
    first, stuck, last = (Worker(slots, 5) for _ in range(3))
    settle(first, stuck, last)
    slots.leave(first.wake)
    assert stuck.is_woken
    last.advance()
    assert last.running == 0
    monkeypatch.setattr(module, "_SILENCE_SECONDS", 0)
    last.advance()
    assert last.running == 1
