"""The API gives what the command line does."""

import jsonschema
import pytest
from prometheus_client.parser import text_string_to_metric_families

pytestmark = pytest.mark.slow
STAGE = "/api/runs/fold-accents/stages"


@pytest.mark.parametrize(
    ("address", "command"),
    [
        ("/api/runs", "status --all"),
        ("/api/waiting", "status --waiting"),
        ("/api/runs/fold-accents", "status fold-accents"),
        ("/api/runs/release-1-1/diff", "diff release-1-1"),
        ("/api/runs/fold-accents/diff?of=sign-off-1", "diff fold-accents sign-off-1"),
        ("/api/runs/nightly/compare/release-1-1", "diff nightly release-1-1"),
        (f"{STAGE}/plan", "show fold-accents plan"),
        (f"{STAGE}/build~1/checks?attempt=1", "show fold-accents build~1 --checks --attempt 1"),
        (f"{STAGE}/plan/artifacts/plan.md", "show fold-accents plan plan.md"),
        (f"{STAGE}/plan/log", "log fold-accents plan"),
        (f"{STAGE}/plan/log?prompt=true", "log fold-accents plan --prompt"),
        ("/api/stats?by=stage&days=7", "stats --by stage --days 7"),
        ("/api/catalog/feature.pipeline.yaml", "plan feature"),
    ],
)
def test_a_route_gives_what_its_verb_prints(shown, showcase, address, command):
    given = shown.get(address).json()
    assert not given.pop("next_page", None)
    assert not given.pop("unreadable", None)
    assert given == showcase.json(*command.split(), code=None)


def test_the_catalog_is_validated_without_the_request_files(shown, showcase):
    given, printed = shown.get("/api/catalog").json(), showcase.json("validate", code=1)
    assert given["findings"]
    catalog = [path for path in printed["files"] if not path.startswith("runs/")]
    assert given == printed | {"files": catalog}


def test_answers_fit_the_openapi_document(shown):
    document = shown.get("/openapi.json").json()
    names = {"run_id": "fold-accents", "stage_id": "build~1", "other_id": "nightly"}
    checked = 0
    for path, item in document["paths"].items():
        assert list(item) == ["get"]
        schema = item["get"]["responses"]["200"]["content"].get("application/json", {})
        if "$ref" in schema.get("schema", {}):
            answer = shown.get(path.format(**names)).json()
            jsonschema.validate(answer, schema["schema"] | {"components": document["components"]})
            checked += 1
    assert checked == 8


def test_paging_and_errors(shown):
    first, second = (shown.get(f"/api/runs?size=2&page={n}").json() for n in (1, 2))
    assert (len(first["runs"]), first["next_page"]) == (2, 2)
    assert (len(second["runs"]), second["next_page"]) == (1, None)
    absent = shown.get("/api/runs/absent")
    assert absent.status_code == 404
    assert "There is no run `absent`" in absent.json()["error"]


def test_an_unchanged_answer_is_not_sent_again(shown):
    seen = {"If-None-Match": shown.get("/api/runs").headers["etag"]}
    assert shown.get("/api/runs", headers=seen).status_code == 304


def test_metrics(shown, showcase):
    found = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(shown.get("/metrics").text)
        for sample in family.samples
    }
    assert found["sfg_runs", "nightly", "failed"] == found["sfg_open_gates",] == 1
    assert found["sfg_cost_usd", "feature"] == showcase.status("fold-accents")["cost_usd"]
    assert shown.get("/healthz").json() == {"ok": True}
