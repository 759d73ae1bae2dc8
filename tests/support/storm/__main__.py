"""python -m support.storm FOLDER SEED KILLS [agent], in namespaces of its own. Prints JSON."""

import contextlib
import json
import os
import random
import shutil
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.invariants import violations
from support.model import KEY, ModelServer, serving
from support.project import Project, until
from support.storm.machines import Disk, Machine
from support.storm.people import IN_FLIGHT, People
from support.storm.shim.victim import PHASES
from support.team import Team

STORM_SECONDS = int(os.environ.get("SOAK_SECONDS", 1200))
SETTLING_SECONDS = 120
AIMS, PATIENCE_SECONDS, PATIENCE_STEPS = 4, (1, 5), 20
EXCUSES = {"No space left": "a full disk", "has locked this repository's refs": "a stale lock"}
JUMPS = (1, -1, 30, -30, 3600, -3600, 86_400, -86_400)
CHORES = (
    [("gc", "--quiet")],
    [("pack-refs", "--all")],
    [("switch", "-qC", "topic"), ("commit", "-q", "--allow-empty", "-m", "Work")],
    [("fetch", "-q"), ("rebase", "-q", "origin/main")],
    [("switch", "-q", "main"), ("pull", "-q", "--rebase")],
    [("switch", "-q", "--detach")],
)


class Storm:
    def __init__(self, scratch, seed, model):
        self.seed, self.chance = seed, random.Random(seed)
        self.counts, self.calm = Counter(), threading.Event()
        self.deaths = Counter(dict.fromkeys(PHASES, 0))
        self.last_words = []
        """Of each `watch` that ended by itself. See `EXCUSES`."""
        self.team = team = Team(project := Project.create(scratch))
        team.disk = Disk(scratch / "remote")
        team.origin.path.symlink_to(shutil.move(team.origin.path, team.disk.path))
        project.env |= {"SFG_SIGNING_SECRET": self.chance.randbytes(24).hex(), "LOCAL_KEY": KEY}
        provider = {"base_url": f"{model.url}/v1", "key_env": "LOCAL_KEY"}
        project.settings |= {
            "model": "local/scripted",
            "providers": {"local": provider | {"price": {"input": 1.0, "output": 2.0}}},
            "sync": {"poll_seconds": 1, "lease_seconds": 12},
            "keep_runs": 1,
            "sandbox": self.chance.choice(["off", "auto"]),
        }
        self.clones = []
        self.people = People(team, self.clones, random.Random(f"{seed} people"))
        project.sfg("reconcile")  # Or the first requests would count as a backlog.
        self.machines = [Machine(team, name) for name in "abc"]
        self.clones += [machine.clone for machine in self.machines]
        model.otherwise = self.people.spend

    def rage(self, kills, *, with_agent):
        deadline = time.monotonic() + STORM_SECONDS
        with ThreadPoolExecutor(5) as pool:
            tasks = [pool.submit(self._torment, m, kills) for m in self.machines]
            tasks += [pool.submit(self._break_things), pool.submit(self._use_git)]
            try:
                while time.monotonic() < deadline and not any(task.done() for task in tasks):
                    in_flight = self.people.attend()
                    if with_agent and not any(run.startswith("agent") for run in in_flight):
                        self.people.ask("agent")
                    for _ in range(min(IN_FLIGHT - len(in_flight), 3)):
                        self.people.ask()
                    self._unlock()
                    time.sleep(0.5)
            finally:
                self.calm.set()
            for task in tasks:
                task.result()

    def _torment(self, machine, kills):
        chance = random.Random(f"{self.seed} {machine.log.name}")
        while self.deaths.total() < kills and not self.calm.is_set():
            least_hit = sorted(chance.sample(PHASES, len(PHASES)), key=self.deaths.get)
            machine.start(
                verb := chance.choice(["watch", "watch", "reconcile"]),
                seed=chance.random(),
                aims=least_hit[:AIMS],
                seconds=chance.uniform(*PATIENCE_SECONDS),
                steps=chance.randrange(PATIENCE_STEPS),
            )
            while not (phase := machine.stopped_in()) and not machine.has_ended:
                if self.calm.is_set() and (phase := "the storm's end"):
                    break
            children_too = chance.random() < 0.4
            if phase and machine.kill(phase, children_too=children_too):
                if phase in PHASES:
                    self.deaths[phase] += 1
                    self.counts["kills with the children"] += children_too
            elif verb == "watch":
                self.last_words.append(machine.log.read_text().rpartition("watch\n")[2])

    def _unlock(self):
        self.counts["stale packed-refs locks"] += sum(m.unlock() for m in self.machines)

    def _use_git(self):
        chance = random.Random(f"{self.seed} git")
        while not self.calm.wait(chance.uniform(0, 4)):
            clone = chance.choice(self.clones)
            for command in chance.choice(CHORES):
                self.counts["git commands"] += clone.try_git(*command).returncode == 0

    def _break_things(self):
        chance = random.Random(f"{self.seed} faults")
        while True:
            for name in chance.sample(["outages", "lost replies", "full disks", "clock jumps"], 4):
                machine, spare = chance.choice(self.machines), chance.randrange(8) * 4096
                disk = chance.choice([machine.disk] * 3 + [self.team.disk])
                fault = {
                    "outages": self.team.down(),
                    "lost replies": self._losing_replies(),
                    "full disks": disk.full(spare),
                    "clock jumps": machine.clock_off_by(chance.choice(JUMPS)),
                }[name]
                if self.calm.wait(chance.uniform(0, 3)):
                    return
                machine.note(f"{name} {disk.path.name if name == 'full disks' else ''}")
                with fault:
                    self.counts[name] += 1
                    self.calm.wait(chance.uniform(0.5, 4 if name == "clock jumps" else 2))

    @contextlib.contextmanager
    def _losing_replies(self):
        """The remote takes each push, and hangs up before it says so."""
        self.team.hook("draft", 'cat > /dev/null; [ "$1" != committed ] || kill $PPID')
        hooks = self.team.origin.path / "hooks"
        hook = (hooks / "draft").rename(hooks / "reference-transaction")
        try:
            yield
        finally:
            hook.unlink()

    def settle(self):
        """With no more faults, and no help but answers, the controllers must finish it all."""
        deadline = time.monotonic() + SETTLING_SECONDS
        until(lambda: self._unlock() or not any(m.is_locked for m in self.machines))
        for machine in self.machines:
            machine.start("watch")
        while self.people.attend() and time.monotonic() < deadline:
            time.sleep(0.3)
        found = [f"rest: {m.log.name}: `watch` ended" for m in self.machines if m.has_ended]
        for said in self.last_words:
            if excuse := next((EXCUSES[words] for words in EXCUSES if words in said), None):
                self.counts[f"stops for {excuse}"] += 1
            else:
                found.append(f"rest: {said}")
        for machine in self.machines:
            if not machine.has_ended:
                machine.controller.terminate()
        for machine in self.machines:
            machine.caller.wait(60)
        for machine in self.machines:
            if (done := machine.clone.sfg("reconcile", code=None)).returncode:
                found.append(f"rest: {machine.log.name}: {done.stdout}{done.stderr}")
            if "Traceback" in machine.log.read_text():
                found.append(f"traceback: in {machine.log}")
        return found

    def check(self):
        reader = self.team.clone("reader")
        reader.env = self.team.first.env | {"SFG_HOME": reader.env["SFG_HOME"]}
        reader.sfg("sync", "--archive")
        return violations(reader, self.people.close_ledger(), self.clones, self.team.origin)


def main(folder, seed, kills, agent=None):
    with serving(ModelServer()) as model:
        storm = Storm(Path(folder), seed, model)
        try:
            storm.rage(int(kills), with_agent=bool(agent))
            found = storm.settle() + storm.check()
        finally:
            for disk in (storm.team.disk, *(machine.disk for machine in storm.machines)):
                shutil.copytree(disk.path, f"{disk.path}.kept", symlinks=True)
    ledger = storm.people.ledger
    counts = {"kills": storm.deaths.total(), "runs": len(ledger.requests)}
    counts |= sorted((storm.counts + storm.people.counts).items())
    counts |= {"consequential starts": ledger.deeds.total(), "model calls": ledger.calls.total()}
    print(json.dumps({"counts": counts, "phases": storm.deaths, "violations": found}))


main(*sys.argv[1:])
