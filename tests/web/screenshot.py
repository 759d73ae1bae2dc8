"""`make screenshot`: the README's picture, of a run on the scripted model."""

import sys
import tempfile
from pathlib import Path

from support import showcase
from support.dashboard import chromium, dashboard
from support.model import ModelServer, serving
from support.project import Project

with tempfile.TemporaryDirectory() as scratch, serving(ModelServer()) as model:
    project = Project.create(Path(scratch).resolve(), "slugify")
    showcase.build(project, model)
    with dashboard(project) as client, chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 1110})
        page.goto(f"{client.base_url}runs/fold-accents")
        page.screenshot(path=sys.argv[1])
