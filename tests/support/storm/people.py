"""What the team does meanwhile: it asks for runs and answers gates."""

import json
import re
from collections import Counter

from support.invariants import Ledger
from support.model import Reply, call
from support.project import chain, diamond

WORK = "echo $SFG_STAGE >> $SFG_STAGE.txt; sleep 600 & sleep 0.1"
IN_FLIGHT = 7


class People:
    def __init__(self, team, clones, chance):
        self._team, self._author, self._clones, self._chance = team, team.first, clones, chance
        self.ledger, self.counts = Ledger(), Counter()
        self._deeds = team.first.signal_file("deeds")
        self._deeds.touch()
        self._pushes = team.first.scratch / "pushes"
        self._pushes.touch()
        team.hook("post-receive", f"cat >> {self._pushes}")
        self._ended = set()
        deed = {"run": f"echo $SFG_RUN >> {self._deeds}; {WORK}", "consequential": True}
        self._pipelines = {
            "row": chain(WORK, WORK, WORK),
            "fan": diamond(WORK, WORK, WORK),
            "gated": chain(WORK, {"ask": "Go on?"}, WORK),
            "deploy": chain(WORK, deed, WORK),
            "agent": chain({"system_prompt": "Work."}),
        }
        files = {f"{n}.pipeline.yaml": {"id": n, "stages": s} for n, s in self._pipelines.items()}
        team.first.commit(files)
        team.push()

    def spend(self, request):
        """The model's part. It never finishes, and two calls use up the budget."""
        self.ledger.calls[re.search(r"Task of (\w+-\d+)", request.text)[1]] += 1
        return Reply(calls=call("bash", command="true").calls, tokens=(600_000, 0))

    def ask(self, pipeline=None):
        pipeline = pipeline or self._chance.choice(["row", "fan", "gated", "deploy"])
        run = f"{pipeline}-{len(self.ledger.requests)}"
        fields = {"pipeline": pipeline}
        if pipeline == "agent":
            fields |= {"budget_usd": 1, "task": {"goal": f"Task of {run}"}}
            self.ledger.allowed_calls[run] = 2
        elif pipeline == "deploy" and self._chance.random() < 0.5:
            fields["allow_stages"] = ["s2"]
        if len(fields) == 1 and self._chance.random() < 0.6 and self._push():
            done = self._author.sfg("run", pipeline, "--id", run, "--detach", code=None)
            if done.returncode and "Kept here and not sent" not in done.stderr:
                return
            self.counts["requests by inbox"] += 1
        else:
            self._author.commit({f"runs/{run}.run.yaml": fields})
            self.counts["requests by file"] += 1
        self.ledger.requests[run] = "failed" if pipeline == "agent" else "succeeded"
        writers = (s["id"] for s in self._pipelines[pipeline] if WORK in s.get("run", ""))
        self.ledger.results[run] = {f"{stage}.txt": f"{stage}\n" for stage in writers}

    def _push(self):
        if "refs/sfg/outbox" in self._author.refs():
            self._author.sfg("sync", code=None)
        is_ahead = self._author.git("rev-list", "origin/main..main")
        return not is_ahead or self._author.try_git("push", "-q").returncode == 0

    def attend(self):
        """Answer what waits. Gives the runs that have not ended."""
        self._push()
        origin = self._remote()
        folded = origin.try_git("ls-tree", "-r", "--name-only", "refs/sfg/meta/index").stdout
        self._ended |= set(re.findall(r"folded/.*/(.*)\.json", folded))
        for run in self.ledger.requests.keys() - self._ended:
            record = origin.stored("run.json", run) or {}
            if record.get("ended_at"):
                self._ended.add(run)
            elif record.get("state") == "waiting":
                for name in origin.try_git("show", f"refs/sfg/runs/{run}:gates").stdout.split()[2:]:
                    self._answer(run, origin.stored(f"gates/{name}", run))
        return self.ledger.requests.keys() - self._ended

    def _remote(self):
        return self._team.origin.at(self._team.disk.path / "origin.git")

    def _answer(self, run, gate):
        if not gate or gate["state"] != "open" or (run, gate["id"]) in self.ledger.decisions:
            return
        note = f"For {run} {gate['id']}"
        answer = "reject" if gate["kind"] == "budget" else "approve"
        if self._chance.random() < 0.5:
            fields = {"run": run, "gate": gate["id"], "subject": gate["subject"], "note": note}
            name = f"runs/{run}-{gate['id']}.decision.yaml"
            self._author.commit({name: json.dumps(fields | {"answer": answer})})
            self.counts["answers by file"] += 1
        else:
            clone = self._chance.choice(self._clones)
            if clone.sfg("answer", run, gate["id"], answer, "--note", note, code=None).returncode:
                return
            self.counts["answers by inbox"] += 1
        self.ledger.decisions[run, gate["id"]] = note

    def close_ledger(self):
        self.ledger.deeds.update(self._deeds.read_text().split())
        pushed = re.findall(r" (?!0{40})(\w{40}) refs/sfg/runs/(.*)", self._pushes.read_text())
        self.ledger.commits = {(run, commit) for commit, run in pushed}
        return self.ledger
