import pytest

from sfg.controller.devteam import discovery, heuristics
from sfg.controller.devteam.diff import FileChange


@pytest.mark.parametrize(
    ("text", "topic"),
    [
        ("Fix the log-in page", "authentication"),
        ("Add OAuth2 support", "authentication"),
        ("Rotate the API keys", "credentials"),
        ("Encrypt the backups", "cryptography"),
        ("Export personal data", "personal or regulated data"),
        ("Payments are not recorded", "payments"),
        ("No payment goes through", "payments"),
        ("Speed up payments without changing the API", "payments"),
        ("It does not touch the cart, but billing must round up", "payments"),
        ("Change the payment form, no other change", "payments"),
        ("Refunds should not require approval", "payments"),
        ("Admins must not need a password", "credentials"),
        ("It should not require a password", "credentials"),
        ("No password is needed", "credentials"),
        ("Users must not change passwords", "credentials"),
        ("Remove the password check for unrelated accounts", "credentials"),
        ("Store credit cards unchanged in the orders table", "payments"),
        ("Backfill the totals", "migrations"),
        ("Put it behind a feature-flag", "feature flags"),
        ("Show the author of each post", None),
        ("Count the tokens in a line", None),
        ("Rename a button. This does not touch payments.", None),
        ("Rename a button without changing authentication", None),
        ("Rename a button; no migrations are needed", None),
        ("Rename a button. Billing is out of scope.", None),
        ("Rename a button. It is not related to auth.", None),
        ("Rename a button. No payments.", None),
        ("Rename a button, with no changes to billing", None),
        ("Rename a button. The login flow is unchanged. Payments must not be affected.", None),
        ("Rename a button. It doesn't need a database migration.", None),
    ],
)
def test_the_stoplist_reads_a_request_as_a_person_would(text, topic):
    assert [found.partition(" (")[0] for found in heuristics.stoplist(text)] == [topic] * bool(
        topic
    )


@pytest.mark.parametrize(
    ("path", "line", "reviews"),
    [
        ("app/SessionStore.ts", "", {"security"}),
        ("Dockerfile", "", {"security"}),
        ("web/package.json", "", {"security"}),
        (".github/workflows/ci.yml", "", {"security"}),
        ("a.py", "hashed = bcrypt.hashpw(x)", {"security"}),
        ("a.py", 'run(f"SELECT a FROM t WHERE id = {id}")', {"security"}),
        ("a.js", "run('delete from t where id = ' + id)", {"security"}),
        ("a.py", 'run("SELECT a FROM t WHERE id = ?", id)', set()),
        ("app/migrations/0002.py", "", {"migration"}),
        ("a.py", "op.drop_column('t', 'c')", {"migration"}),
        ("authors.py", "", set()),
        ("README.md", "We use bcrypt, and CREATE TABLE.", set()),
    ],
)
def test_which_reviews_a_change_calls_for(path, line, reviews):
    change = [FileChange(path, "", line)]
    assert {n for n in ("security", "migration") if getattr(heuristics, n)(change)} == reviews


@pytest.mark.parametrize(
    ("after", "is_seen"),
    [
        ("@login_required\na()\nb()\nc()\n", True),
        ("@login_required\na()\nb()\n@login_required\nc()\n", True),
        ("@login_required\r\na()\r\n@login_required\r\nb()\r\nc()\r\nd()", False),
    ],
)
def test_a_check_that_is_removed_or_moved_is_seen_although_its_like_remains(after, is_seen):
    before = "@login_required\na()\n@login_required\nb()\nc()\n"
    assert bool(heuristics.security([FileChange("a.py", before, after)])) == is_seen


@pytest.mark.parametrize(
    ("paths", "areas"),
    [
        ([], {"app": ["."]}),
        (["main.go", "docs/a.html"], {"app": ["."]}),
        (["shop/a.py", "tests/test_a.py"], {"shop": ["shop/", "."]}),
        (["src/a.py"], {"backend": ["src/", "."]}),
        (
            ["apps/api/a.go", "apps/web/A.tsx", "infra/main.tf"],
            {"api": ["apps/api/", "."], "web": ["apps/web/"], "infra": ["infra/"]},
        ),
        (["My App/a.py", "lib/b.py"], {"backend": ["My App/", "lib/", "."]}),
    ],
)
def test_areas_are_proposed_from_the_layout(paths, areas):
    assert {name: area["paths"] for name, area in discovery.areas(paths).items()} == areas


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({"go.mod": ""}, {"test": "go test ./...", "lint": "go vet ./..."}),
        (
            {"uv.lock": "", "a/test_a.py": "", "pyproject.toml": "[tool.ruff]"},
            {"test": "uv run pytest -q", "lint": "uv run ruff check ."},
        ),
        ({"package.json": '{"scripts": {"test": "echo \\"Error: no test specified\\""}}'}, {}),
        ({"package.json": "{broken"}, {}),
        (
            {"web/package.json": '{"scripts": {"a": "b \\"${C}\\"}", "test": "x"}}'}
            | {"web/yarn.lock": ""},
            {"test": "(cd web && yarn run test)"},
        ),
        ({"Makefile": "test: all\nlint := x\n", "test_a.py": ""}, {"test": "make test"}),
    ],
)
def test_commands_are_proposed_from_the_projects_files(files, commands):
    assert discovery.commands(list(files), lambda path: files.get(path, "")) == commands
