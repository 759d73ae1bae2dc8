"""The trigger tools keep the keys that they were released with."""

from support.project import chain
from support.tools import Tools

TRIGGER = "id: t\npipeline: p\nkind: manual\nenabled: true\n"


def test_caveat_and_fires_are_in_each_result(project):
    project.commit({"p.pipeline.yaml": {"id": "p", "stages": chain("true")}})
    tools = Tools(project)
    assert tools("list_triggers") == {"triggers": [], "fires": False, "caveat": None}
    project.commit({"t.trigger.yaml": TRIGGER})
    for found in (tools("list_triggers"), tools("get_trigger", id="t")):
        assert (found["fires"], found["caveat"]) == (True, None)
    for found in (
        tools("create_trigger", path="u.trigger.yaml", content=TRIGGER.replace("id: t", "id: u")),
        tools("update_trigger", id="t", old_text="kind", new_text="# By hand\nkind"),
        tools("set_trigger_enabled", id="t", enabled=False),
    ):
        assert (found["fires"], found["caveat"]) == (False, None)
