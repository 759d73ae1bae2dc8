"""The state that the first release wrote: see tests/soak/format-1."""

from support.model import KEY
from support.project import ROOT


def unbundle(project, server):
    bundle = ROOT / "tests/soak/format-1/state.bundle"
    project.git("fetch", "-q", "--update-head-ok", str(bundle), "refs/*:refs/*")
    project.git("reset", "-q", "--hard")
    project.env |= {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": KEY}
    project.env["HTTPS_PROXY"] = server.url
    return project
