PYTHON ?= python3
BIN := .venv/bin
INSTALL := -m pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt
# Python compiles each module when it is first imported, and keeps it: compiling them all doubles an install.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo serve test test-harnesses test-training soak lint live bench docs constraints

demo: .venv/runtime
	$(BIN)/toolglass demo

serve: .venv/runtime
	$(BIN)/toolglass serve $(if $(UPSTREAM),--upstream '$(UPSTREAM)') $(ARGS)

test: .venv/dev
	$(BIN)/pytest --numprocesses 3 --dist worksteal $(ARGS)

test-harnesses: .venv/harnesses
	$(BIN)/pytest tests/harnesses $(ARGS)

test-training: .venv/train
	$(BIN)/pytest tests/fitting $(ARGS)

soak: .venv/dev
	$(BIN)/pytest --soak --verbose tests/faults tests/fuzz tests/store/test_migrations.py $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

live: .venv/harnesses
	$(BIN)/pytest tests/live --capture=no $(ARGS)

# One environment holds Toolglass and mitmproxy, so both run on one interpreter. mitmproxy needs 3.12.
# LiteLLM has its own, since it pins other versions of the same libraries.
bench: .venv-bench/ready .venv-litellm/ready
	PATH="$$PATH:$(CURDIR)/.venv-litellm/bin" .venv-bench/bin/python tests/bench/relay_cost.py $(ARGS)
	.venv-bench/bin/python tests/bench/store_cost.py
	.venv-bench/bin/python tests/bench/episode_cost.py
	.venv-bench/bin/python tests/bench/growth_cost.py
	.venv-bench/bin/python tests/bench/scoring_cost.py
	.venv-bench/bin/python tests/bench/dialect_cost.py
	.venv-bench/bin/python tests/bench/dashboard_cost.py

docs: .venv/runtime
	$(BIN)/python docs/make_tables.py

constraints:
	rm -rf .venv-pins && $(PYTHON) -m venv .venv-pins
	.venv-pins/bin/pip install --quiet --editable '.[dev,harnesses,train]'
	.venv-pins/bin/pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt
	rm -rf .venv-pins

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Toolglass needs Python 3.11 or later: set PYTHON")'
	$(PYTHON) -m venv .venv

.venv/runtime: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Toolglass into .venv"
	@$(BIN)/python $(INSTALL) --editable .
	@touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Toolglass and its test tools into .venv"
	@$(BIN)/python $(INSTALL) --editable '.[dev]'
	@touch $@ .venv/runtime

.venv/harnesses: .venv/dev
	@echo "Installing the agent frameworks into .venv"
	@$(BIN)/python $(INSTALL) --editable '.[harnesses]'
	@touch $@

.venv/train: .venv/dev
	@echo "Installing PyTorch and Transformers into .venv"
	@$(BIN)/python $(INSTALL) --editable '.[train]'
	@touch $@

.venv-bench/ready: pyproject.toml
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --editable . 'mitmproxy>=12'
	@touch $@

.venv-litellm/ready:
	$(PYTHON) -m venv .venv-litellm
	.venv-litellm/bin/pip install --quiet 'litellm[proxy]'
	@touch $@
