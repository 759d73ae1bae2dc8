"""Running a `code` grader under node. The code and its data both go in as data."""

import json
import os
import shutil
import subprocess
from typing import Any

from sfg.catalog.errors import SfgError
from sfg.catalog.eval_graders import CodeGrader
from sfg.catalog.text import one_line
from sfg.reconcilers.evals.grading import GraderError

SECONDS = 5
_START_SECONDS = 20
_OPTIONS = ("--disallow-code-generation-from-strings", "--max-old-space-size=512")
# Only text crosses into the grader's context and back, so it holds none of node's own objects.
_RUNNER = """
const fs = require("fs"), vm = require("vm");
const { code, data, timeout } = JSON.parse(fs.readFileSync(0, "utf8"));
let answer;
try {
  const scope = vm.createContext(Object.create(null), { microtaskMode: "afterEvaluate" });
  const names = ["output", "testCase", "context"];
  scope.grade = vm.compileFunction(code, names, { parsingContext: scope });
  scope.data = data;
  const call = `(() => {
    try { return JSON.stringify({ value: grade(...JSON.parse(data)) ?? null }); }
    catch (error) { return JSON.stringify({ error: String(error) }); }
  })()`;
  answer = data === null ? "{}" : String(vm.runInContext(call, scope, { timeout }));
} catch (error) {
  const late = error.code === "ERR_SCRIPT_EXECUTION_TIMEOUT";
  answer = JSON.stringify({ error: late ? `It ran for over ${timeout / 1000} s` : String(error) });
}
process.stdout.write(answer);
"""


def check(grader: CodeGrader) -> None:
    """Before anything is spent."""
    if shutil.which("node") is None:
        raise SfgError(
            f"The grader `{grader.id}` is JavaScript, and `node` is not on PATH. Install Node.js."
        )
    try:
        _node(grader.code, None)
    except GraderError as error:
        raise SfgError(f"The code of the grader `{grader.id}` cannot run. {error}") from None


def run(grader: CodeGrader, output: Any, case: Any, context: Any) -> Any:
    return _node(grader.code, json.dumps([output, case, context]))


def _node(code: str, data: str | None) -> Any:
    try:
        done = subprocess.run(
            [shutil.which("node") or "node", *_OPTIONS, "-e", _RUNNER],
            input=json.dumps({"code": code, "data": data, "timeout": SECONDS * 1000}).encode(),
            capture_output=True,
            cwd="/",
            env=_environment(),
            timeout=SECONDS + _START_SECONDS,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        raise GraderError(f"It ran for over {SECONDS} s.") from None
    try:
        answer = json.loads(done.stdout)
    except (ValueError, RecursionError):
        answer = None
    if not isinstance(answer, dict):
        said = one_line(done.stderr.decode(errors="replace"))
        raise GraderError(f"node ended with {done.returncode} and no answer. {said}".strip())
    if "error" in answer:
        raise GraderError(f"{one_line(str(answer['error']), 500).rstrip('.')}.")
    return answer.get("value")


def _environment() -> dict[str, str]:
    """Only what a version manager's stand-in for `node` needs to find the real one."""
    return {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
