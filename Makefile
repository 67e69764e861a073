# Each target makes the environment that it needs, from nothing but Python 3.11+ and make.
PYTHON ?= $(if $(filter Windows_NT,$(OS)),python,python3)
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

# One more than there are cores, since some tests wait for a server or a lock.
WORKERS ?= $(shell $(PYTHON) -c "import os; print(min(os.cpu_count(), 8) + 1)")

CLIENTS := build/clients
# Where the system allows it, the real clients get a network that has only loopback.
OFFLINE = $(if $(shell unshare -rn ip link set lo up 2>/dev/null && echo yes),unshare -rn sh -c 'ip link set lo up && exec "$$@"' -)

.PHONY: demo test test-browsers test-clients test-windows lint packages bench soak

demo: .venv/for-demo
	$(BIN)/python -m tests.demo

test: .venv/for-tests
	$(BIN)/python -m pytest -q -n $(WORKERS) --dist loadfile $(ARGS)

test-clients: .venv/for-tests $(CLIENTS)/installed
	AGENT_CLIENTS="$(CURDIR)/$(CLIENTS)/node_modules/.bin" $(OFFLINE) $(BIN)/python -m pytest -q -n auto tests/agents/real $(ARGS)

test-windows:
	tests/windows/run.sh $(ARGS)

packages:
	$(PYTHON) .ci/packages.py dist

test-browsers: .venv/for-tests
	$(BIN)/python -m pip install -q marionette-driver
	$(BIN)/python -m pytest -q -n auto --dist loadfile $(wildcard tests/browsers/test_*.py) $(ARGS)

lint: .venv/for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: .venv/for-tests
	$(BIN)/python -m tests.bench $(if $(LOCOMO),--locomo "$(LOCOMO)") $(ARGS)

soak: .venv/for-tests
	$(BIN)/python -m pip install -q atheris
	$(BIN)/python -m tests.soak $(ARGS)

$(CLIENTS)/installed: tests/agents/real/package.json
	mkdir -p $(CLIENTS)
	cp $< $(CLIENTS)
	cd $(CLIENTS) && npm install --no-package-lock --no-audit --no-fund --loglevel error
	@echo installed > $@

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/for-demo: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install -q -e .
	@echo installed > $@

.venv/for-tests: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install -q -e ".[dev]"
	@# ONNX Runtime has no wheel for some Pythons. Without it, the tests of search by meaning skip.
	-$(BIN)/python -m pip install -q -e ".[semantic]"
	@echo installed > $@
