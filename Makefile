# Each target but check-gpu builds the virtual environment that it needs. ARGS goes to the program.
PYTHON ?= python3
TORCH ?= torch==2.13.0
VENV ?= .venv
BIN := $(VENV)/bin
PINS := $(foreach word,$(TORCH),'$(word)')
# The benchmarks use the helpers in tests/support.
export PYTHONPATH := $(CURDIR)

.PHONY: mnist threshold compare distributed test lint check-gpu
.PHONY: bench bench-samples bench-entities bench-results bench-page
.PHONY: comparison-trials slices-trials threshold-trials interval-coverage twin-ranks check-package

mnist: $(VENV)/.examples
	$(BIN)/python examples/mnist.py $(ARGS)

threshold: $(VENV)/.examples
	$(BIN)/python examples/choose_threshold.py

compare: $(VENV)/.examples
	$(BIN)/python examples/compare_models.py

distributed: $(VENV)/.examples
	$(BIN)/torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node 3 examples/distributed_eval.py

test: $(VENV)/.test
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy torch_perclass tests/typed/user_script.py tests/typed/user_mistakes.py
	$(BIN)/pyright --pythonpath $(BIN)/python

bench: $(VENV)/.bench
	$(BIN)/python benchmarks/speed.py $(ARGS)

bench-samples bench-entities bench-results bench-page: bench-%: $(VENV)/.bench
	$(BIN)/python benchmarks/$*_speed.py $(ARGS)

# It builds no environment: PYTHON needs torch and NumPy, and nothing else.
check-gpu:
	$(PYTHON) benchmarks/check_gpu.py $(ARGS)

interval-coverage: $(VENV)/.bench
	$(BIN)/python benchmarks/interval_coverage.py $(ARGS)

comparison-trials slices-trials threshold-trials: %-trials: $(VENV)/.bench
	$(BIN)/python benchmarks/$*_trials.py $(ARGS)

twin-ranks: $(VENV)/.bench
	$(BIN)/python benchmarks/twin_ranks.py $(ARGS)

# Installs a wheel, then the last commit from git, with only its dependencies, and uses each.
check-package:
	set -e; unset PYTHONPATH; tmp=$$(mktemp -d); trap 'rm -rf "$$tmp"' EXIT; \
	$(PYTHON) -m venv "$$tmp/venv"; cp tools/bare_install.py "$$tmp"; cd "$$tmp"; \
	venv/bin/pip install --quiet $(PINS); \
	venv/bin/pip wheel --quiet --no-deps "$(CURDIR)"; \
	for source in *.whl "git+file://$(CURDIR)"; do \
		venv/bin/pip install --quiet "$$source"; \
		venv/bin/python bare_install.py; \
		venv/bin/pip uninstall --quiet --yes torch-perclass; \
	done

# torch goes in first, so that no other package picks its build.
$(VENV)/.torch:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet $(PINS)
	touch $@

$(addprefix $(VENV)/.,examples test lint bench): $(VENV)/.%: $(VENV)/.torch pyproject.toml
	$(BIN)/pip install --quiet $(PINS) --editable '.[$*]'
	touch $@
