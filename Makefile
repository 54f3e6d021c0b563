PYTHON ?= python3
BIN := .venv/bin

# Only the modules that are imported get compiled, and the many processes of the tests need that cache.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test lint browser compiled

demo: .venv/core
	$(BIN)/driftfed demo

docs: .venv/docs
	$(BIN)/zensical build --strict
	$(BIN)/python -m http.server --bind 127.0.0.1 --directory dist/manual

# Several tests mostly wait for real servers, so a third worker keeps two cores busy.
test:
	$(MAKE) --no-print-directory --jobs 2 lint browser compiled
	OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 3 --dist worksteal

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Numba compiles the trainers once, beside the linters. Otherwise each of pytest's workers would do so.
compiled: .venv/dev
	$(BIN)/python -c 'import driftfed; [driftfed.compare(name, "auto", model="mixed", seeds=1, rounds=1) for name in ("sine-2", "plane-sudden")]'

# The report is tested in Chromium, and its figures with fonts for many scripts. Without them those tests are skipped.
browser:
	@{ command -v chromium || command -v chromium-browser || command -v google-chrome; } > /dev/null || \
	if [ "$$(id -u)" = 0 ] && command -v apt-get > /dev/null; then \
		apt-get update -qq && apt-get install -y -qq --no-install-recommends chromium fonts-noto-cjk fonts-noto-core > /dev/null; \
	else echo "Install Chromium to test the report in a browser."; fi

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/docs: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[docs]'
	touch $@ .venv/core

.venv/dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	touch $@ .venv/core
