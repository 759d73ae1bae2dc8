PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
PEERS := .peers

.PHONY: demo test quick soak lint bench screenshot smoke-model docs lock

demo: $(READY)  ## Run a pipeline in a scratch repository. MODEL=provider/name adds an agent stage.
	@$(BIN)/python scripts/demo.py $(if $(MODEL),--model '$(MODEL)')

test: $(READY)  ## The whole suite.
	@scripts/fetch-tools
	$(BIN)/pytest -n auto

quick: $(READY)  ## The suite without its slow tests.
	$(BIN)/pytest -n auto -m 'not slow'

soak: $(READY)  ## The fault campaigns at full size. SEED=n repeats one, KILLS=n resizes it.
	@seed=$(or $(SEED),$$(date +%s)); echo "Seed $$seed. To repeat it: make soak SEED=$$seed"; \
		SOAK=full SOAK_SEED=$$seed SOAK_KILLS=$(KILLS) $(BIN)/pytest -n 2 tests/soak

lint: $(READY)  ## Format, lint, types and layers.
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY) $(PEERS)/.ready  ## Measure against the targets. ROWS="short status" and ROUNDS=3 choose.
	@$(BIN)/python -m benchmarks $(ROWS) $(if $(ROUNDS),--rounds $(ROUNDS))

screenshot: $(READY)  ## Take the README's picture again. It needs Chromium.
	@PYTHONPATH=tests $(BIN)/python tests/web/screenshot.py docs/dashboard.png

smoke-model: $(READY)  ## One stage on a real, small model. It downloads about 1 GB.
	@scripts/fetch-tools llama.cpp
	@PATH="$(CURDIR)/.tools/bin:$$PATH" $(BIN)/uv run --quiet --no-project --isolated --python $(BIN)/python \
		--with gguf,huggingface_hub,ml_dtypes,safetensors scripts/smoke_model.py

docs: $(READY)  ## Rewrite the pages that are generated from the code.
	$(BIN)/python scripts/generate_docs.py

lock: $(READY)  ## Pin the dependencies again, after editing pyproject.toml.
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group dev pyproject.toml -o requirements.lock
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		benchmarks/peers/requirements.in -o benchmarks/peers/requirements.lock

$(READY): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "sfg needs Python 3.11 or later: make PYTHON=python3.12 ...")'
	@echo "Installing sfg and its dependencies into .venv (once)"
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check --no-deps -r requirements.lock
	@$(BIN)/pip install --quiet --disable-pip-version-check --no-deps -e .
	@touch $@

$(PEERS)/.ready: benchmarks/peers/requirements.lock | $(READY)
	@echo "Installing LangGraph and DBOS into $(PEERS) (once)"
	@$(BIN)/python -m venv --clear $(PEERS)
	@$(PEERS)/bin/pip install --quiet --disable-pip-version-check --no-deps -r $<
	@touch $@
