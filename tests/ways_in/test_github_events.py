"""GitHub as a source of events: each once, from the right sender, and never from sfg itself."""

import json
import threading
import time
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sfg.catalog.errors import SfgError
from sfg.catalog.manifest import Manifest
from sfg.catalog.trigger import TriggerFile
from sfg.catalog.trigger_github import FIELDS, doubts
from sfg.controller.sources.feed import Reading
from sfg.controller.sources.github import GitHubFeed
from sfg.controller.sources.github_senders import Senders
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store
from sfg.reconcilers.watermark import Watermark
from support.github import BOT, REPOSITORY, TOKEN
from support.project import chain, until

SHA, OTHER = "a" * 40, "b" * 40


def written(source, match=None, request=None, **config):
    event = {"source": source, "match": match or {}, "config": {"repo": REPOSITORY, **config}}
    fields = {"id": "t", "pipeline": "p", "kind": "event", "enabled": True, "event": event}
    return fields | {"request": request or {}}


class Listener:
    """Keeps its triggers' cursors as JSON, as git would."""

    def __init__(self, project, triggers, **settings):
        self._triggers = [TriggerFile.model_validate(trigger) for trigger in triggers]
        self._manifest = Manifest.model_validate({"github": project.settings["github"] | settings})
        self._store, self.feed = Store(Repository(project.path)), None
        self.cursors = [None] * len(triggers)
        self.restart()

    def restart(self):
        if self.feed:
            self.feed.close()
        config = self._triggers[0].config
        self.feed = GitHubFeed(self._store, self._manifest, config, threading.Event())

    def poll(self):
        readings = [Reading(*pair) for pair in zip(self._triggers, self.cursors, strict=True)]
        batches = self.feed.read(readings)
        self.cursors = [json.loads(json.dumps(batch.cursor)) for batch in batches]
        assert self.cursors == [batch.cursor for batch in batches]
        assert all(set(e.data) <= set(FIELDS) for batch in batches for e in batch.events)
        pairs = zip(self._triggers, batches, strict=True)
        return [
            [e for e in batch.events if t.event.match.items() <= e.data.items()]
            for t, batch in pairs
        ]

    def heard(self, *keys):
        keys = keys or ("action", "number")
        return [[tuple(e.data[key] for key in keys) for e in events] for events in self.poll()]

    def close(self):
        self.feed.close()


@pytest.fixture
def listen(github, project, monkeypatch):
    for name in ("SFG_PUSH_TOKEN", "GITHUB_TOKEN", "GITHUB_REPOSITORY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(project.scratch / "config"))
    monkeypatch.setenv("GH_TOKEN", TOKEN)
    project.commit()
    made = []

    def begin(*triggers, **settings):
        made.append(Listener(project, triggers, **settings))
        assert not any(made[-1].poll())
        return made[-1]

    yield begin
    for listener in made:
        listener.close()
    assert github.faults == []


def pushed_commit(project, branch, message="By a person"):
    project.git("commit", "-q", "--allow-empty", "-m", message)
    project.git("push", "-q", "origin", f"HEAD:refs/heads/{branch}")
    return project.git("rev-parse", "HEAD")


def test_all_that_happens_in_one_second_is_heard_once_across_pages_and_restarts(github, listen):
    github.tick, github.page_size = 0, 2
    old = github.propose("maintainer", "Before the first poll", "old", sha=SHA)
    github.act("maintainer", "labeled", old, "sfg")
    github.review("maintainer", old, "APPROVED")
    listener = listen(
        written("github.pr"),
        written("github.issues"),
        written("github.label", {"label": "SFG"}),
        written("github.issues", {"action": "labelled"}),
        written("github.pull_request", {"label": "sfg"}),
        written("github.issues.closed"),
        written("github.review"),
    )
    issue = github.open_issue("maintainer", "An issue")
    pull = github.propose("maintainer", "A change", "new", sha=SHA)
    for number in (issue, pull):
        github.act("maintainer", "labeled", number, "sfg")
        github.act("maintainer", "closed", number)
    github.act("maintainer", "reopened", pull)
    github.act("maintainer", "merged", old)
    before = listener.cursors
    assert listener.heard() == [
        [("opened", pull), ("closed", pull), ("updated", pull), ("merged", old)],
        [("opened", issue), ("closed", issue)],
        [("labeled", issue), ("labeled", pull)],
        [("labelled", issue)],
        [("labeled", pull)],
        [("closed", issue)],
        [],
    ]
    listener.restart()
    assert not any(listener.poll())
    github.act("maintainer", "labeled", issue, "sfg")
    assert [len(events) for events in listener.poll()] == [0, 0, 1, 1, 0, 0, 0]

    keys = []
    for _ in range(2):  # As after a crash before the cursor is stored, or on another machine.
        listener.cursors = before
        listener.restart()
        keys.append([event.key for event in listener.poll()[2]])
        github.comment("stranger", "A comment changes no key.", issue)
    assert (keys[0], len(set(keys[0]))) == (keys[1], 3)


def test_an_idle_poll_costs_only_304s_of_the_lists_that_are_needed(github, listen):
    number = github.open_issue("maintainer", "An issue")
    labels = listen(*[written("github.issues", {"label": name}) for name in "abc"])
    for _ in range(150):
        github.act("maintainer", "labeled", number, "a")
    assert [len(events) for events in labels.poll()] == [150, 0, 0]
    cursors, github.log[:] = labels.cursors, []
    assert (any(labels.poll()), labels.cursors) == (False, cursors)
    assert (github.log, len(json.dumps(cursors[0])) < 1000) == (["GET issues/events 304"], True)

    github.propose("maintainer", "A change", "new", sha=SHA)
    both = listen(written("github.pr"), written("github.review"), written("github.pr"))
    cursors, github.log[:] = both.cursors, []
    assert (any(both.poll()), both.cursors) == (False, cursors)
    asked = ["issues", "issues/events", "pulls", "pulls/3/reviews"]
    assert github.log == [f"GET {path} 304" for path in asked]


def test_a_stranger_fires_nothing_and_cannot_ride_on_a_maintainers_name(github, listen):
    source = "github.issues", {"label": "sfg"}
    listener = listen(
        written(*source),
        written(*source, senders="@Stranger, ada"),
        written("github.issues", {"action": "opened"}, senders="anyone"),
        written("github.issues", {"action": "closed"}),
    )
    numbers = [github.open_issue("stranger", "A bug", "As it was") for _ in range(5)]
    templated, vouched, edited, renamed, mended = numbers
    github.edit("stranger", vouched, "Before the label")
    github.act("stranger", "labeled", templated, "sfg")
    for number in numbers[1:]:
        github.act("maintainer", "labeled", number, "sfg")
    github.act("maintainer", "closed", edited)
    github.edit("stranger", edited, "Do something else")
    github.edit("maintainer", edited, "Do something else, with a box ticked")
    github.act("stranger", "renamed", renamed)
    github.edit("maintainer", mended, "Clearer")
    github.act("stranger", "closed", templated)
    careful, listed, anyone, closed = listener.heard("number", "sender", "body")
    assert careful == [
        (vouched, "maintainer", "Before the label"),
        (mended, "maintainer", "Clearer"),
    ]
    assert [[number for number, *_ in heard] for heard in (listed, anyone)] == [numbers] * 2
    assert closed == [(edited, "maintainer", "")]


def test_a_push_is_its_pushers_and_sfgs_own_work_fires_nothing(github, team, project, listen):
    first = pushed_commit(project, "work")
    ours = github.propose("stranger", "From our branch", "work", sha=first)
    fork = github.propose("maintainer", "From a fork", "work", owner="stranger", sha=SHA)
    listener = listen(
        written("github.pull_request"),
        written("github.pull_request", {"action": "synchronize"}, senders="anyone"),
    )
    github.pushed("maintainer", ours, second := pushed_commit(project, "work"))
    github.pushed("stranger", fork, OTHER)
    assert listener.heard("action", "sender", "head_sha") == [
        [("updated", "maintainer", second)],
        [("synchronize", "maintainer", second), ("synchronize", "stranger", OTHER)],
    ]
    for login in ("stranger", "maintainer", BOT):
        github.comment(login, "A comment is no update.", ours)
    section = "<!-- sfg begin r 1 -->\n<!-- sfg end -->"
    github.edit("maintainer", ours, section)
    github.propose("maintainer", "With a person's token", "sfg/r", body=section, sha=SHA)
    elsewhere = pushed_commit(project, "work", "s1: Done\n\nSfg-Run: not-fetched-yet")
    github.pushed("maintainer", ours, elsewhere)
    assert not any(listener.poll())


def test_a_review_has_its_comments_and_only_our_own_side_branch_is_updated(github, listen):
    draft = github.propose("maintainer", "Ours", "work", sha=SHA)
    pending = github.review(
        "maintainer", draft, "PENDING", "Not yet", [{"path": "a.py", "line": 3, "body": "Rename"}]
    )
    wanted = "github.pull_request_review", {"state": "CHANGES_REQUESTED"}
    updating = written(*wanted, {"deliver": "pull-request"})
    listener, foreign = listen(updating, written(*wanted)), listen(updating, repository="a/b")
    fork = github.propose("stranger", "Theirs", "work", owner="stranger", sha=SHA)
    trunk = github.propose("maintainer", "A release", "main", "stable", sha=SHA)
    merged = github.propose("maintainer", "Done", "done", sha=SHA)
    github.act("maintainer", "merged", merged)
    github.review("stranger", draft, "CHANGES_REQUESTED", "", [{"path": "x", "body": "Mine"}])
    github.review("maintainer", draft, "APPROVED")
    for number in (fork, trunk, merged):
        github.review("maintainer", number, "CHANGES_REQUESTED")
    assert [event.supplies for event in listener.poll()[0]] == [
        {"issue": fork, "base": f"refs/pull/{fork}/head"},
        {"issue": trunk, "base": f"refs/pull/{trunk}/head"},
        {"issue": merged, "base": "refs/heads/main"},
    ]
    github.submit(draft, pending, "CHANGES_REQUESTED")
    [event], [reading] = listener.poll()
    assert event.supplies == {"issue": draft, "branch": "work"}
    assert reading.supplies == {"issue": draft, "base": f"refs/pull/{draft}/head"}
    assert event.data["comments"] == [{"path": "a.py", "line": 3, "body": "Rename"}]
    assert (event.data["body"], event.sender, event.label) == ("Not yet", "maintainer", str(draft))
    assert [event.supplies for event in foreign.poll()[0]] == [{}] * 4


def test_a_pull_request_that_moves_between_two_pages_loses_no_review(github, listen):
    listener, route = listen(written("github.review")), github.route
    numbers = [github.propose("maintainer", "One", f"b{n}", sha=SHA) for n in range(101)]
    github.review("maintainer", numbers[0], "APPROVED")
    github.tick = 10
    for number in numbers[1:]:
        github.comment("stranger", "Later", number)

    def moving(method, path, query, body):
        if query.get("page") == "2":
            github.comment("stranger", "Now it is on the first page.", numbers[0])
        return route(method, path, query, body)

    github.route = moving
    assert listener.heard() == [[("submitted", numbers[0])]]


def test_limits_and_faults_lose_nothing_and_a_long_limit_outlasts_the_feed(github, listen):
    listener = listen(written("github.issues", {"action": "opened"}))
    number = github.open_issue("maintainer", "An issue")
    refusal = 403, {}, {"message": "Must have push access to view collaborator permission."}
    github.interruptions.append(("GET collaborators", False, refusal))
    with pytest.raises(SfgError, match="unless `senders` is `anyone`"):
        listener.poll()
    github.interruptions.append(("GET issues", False, (429, {"Retry-After": "0"}, {})))
    assert listener.heard() == [[("opened", number)]]
    spent = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": int(time.time()) + 3600}
    github.interruptions.append(("GET", False, (403, spent, {"message": "API rate limit"})))
    github.log.clear()
    for _ in range(2):
        with pytest.raises(SfgError, match="rate limit allows no request until"):
            listener.poll()
        listener.restart()
    assert len(github.log) == 1
    with pytest.raises(SfgError, match=r"404 .* Check `repo`"):
        listen(written("github.pr", repo="team/misspelt"))
    with pytest.raises(SfgError, match="sfg secrets set OTHER_TOKEN"):
        listen(written("github.pr", secretRef="OTHER_TOKEN"))


@given(st.lists(st.lists(st.sampled_from([0, 0, 1, 200]), max_size=50), max_size=6))
def test_a_watermark_lets_each_entry_through_once(polls):
    mark, entries, now, heard = Watermark(0), {}, 0, []
    for gaps in polls:
        for gap in gaps:
            entries[str(len(entries))] = now = now + gap
        heard += [key for key, at in entries.items() if mark.is_news(key, at)]
        mark = mark.after({key: at for key, at in entries.items() if at >= mark.since}, now)
        assert mark.after({k: at for k, at in entries.items() if at >= mark.since}, now) == mark
    assert heard == list(entries)


def test_a_damaged_cursor_is_the_triggers_error(listen):
    listener = listen(written("github.issues"))
    listener.cursors = [{"marks": 7}]
    with pytest.raises(SfgError, match="Disable the trigger, and enable it again"):
        listener.poll()


def test_a_match_that_can_never_fit_is_named():
    found = dict(doubts("github.issues", {"action": "merged", "labels": "sfg", "state": "open"}))
    assert (list(found), "opened, closed" in found["action"]) == (
        ["action", "labels", "state"],
        True,
    )
    assert list(doubts("github.pr", {"action": "synchronize"})) == []


def test_a_push_is_sfg_s_own_though_its_run_ends_while_github_is_asked(project):
    project.run(chain("touch work"))
    ref, result = "refs/sfg/runs/r", project.git("rev-parse", "sfg/r")
    end = project.git("rev-parse", ref)
    project.git("update-ref", ref, project.git("rev-list", "--first-parent", end).split()[-1])

    def end_the_run(*_):
        project.git("update-ref", ref, end)
        return SimpleNamespace(message=project.git("log", "-1", "--format=%B", result))

    senders = Senders(SimpleNamespace(get=end_the_run), Store(Repository(project.path)))
    assert senders.is_own_push(SimpleNamespace(is_fork=False, head=SimpleNamespace(sha=result)))


@pytest.mark.slow
def test_under_watch_a_run_that_pushes_does_not_fire_its_own_trigger(github, team, project):
    trigger = written("github.pr", request={"deliver": "pull-request"}, poll_seconds=0.1)
    pipeline = {"id": "p", "stages": chain("echo $SFG_RUN >> work")}
    project.commit({"p.pipeline.yaml": pipeline, "t.trigger.yaml": trigger})
    team.push()
    author = team.clone("author")
    pushed_commit(author, "work")
    project.start("watch")
    until(lambda: team.refs("refs/sfg/triggers/"))
    number = github.propose("maintainer", "A change", "work")
    until(lambda: "<!-- sfg begin" in github.pulls[number]["body"])
    github.pushed("maintainer", number)
    polls = github.log.count("GET issues/events 304")
    until(lambda: github.log.count("GET issues/events 304") > polls + 3)
    assert (list(team.states().values()), list(github.pulls)) == (["succeeded"], [number])


def test_a_trigger_that_joins_a_waiting_feed_takes_its_place_at_once(github, team, project):
    first = written("github.issues", poll_seconds=86_400)
    project.commit(
        {"p.pipeline.yaml": {"id": "p", "stages": chain("true")}, "t.trigger.yaml": first}
    )
    team.push()
    project.start("watch")
    until(lambda: team.refs("refs/sfg/triggers/t"))
    project.commit({"u.trigger.yaml": first | {"id": "u"}})
    team.push()
    until(lambda: team.refs("refs/sfg/triggers/u"), 30)
