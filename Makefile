PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SHARED ?= ../shared
PYTEST := $(BIN)/python -m pytest
SERVERS ?= .venv-servers
GPU_PYTHON ?= $(firstword $(wildcard $(BIN)/python) $(PYTHON))
PLATFORMS ?= x86_64-manylinux_2_28 aarch64-manylinux_2_28 aarch64-apple-darwin x86_64-pc-windows-msvc
FLOORS ?= .venv-floors
FLOOR_TESTS ?= -m "not slow and not browser and not live and not nodes"

.PHONY: quickstart test lint test-slow test-exports test-browser test-live test-dali test-floors test-transformers
.PHONY: test-nodes test-platforms
.PHONY: parity bench bench-multigrid bench-automatic bench-text bench-sharding test-gpu

quickstart: $(VENV)/.product
	$(BIN)/python main.py -c configs/quickstart.yaml --validate
	$(BIN)/python main.py --test -w output/quickstart/quickstart_best.pdparams

test: lint
	$(PYTEST) -n auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-slow: $(VENV)/.development
	$(PYTEST) -m "slow and not dali"

test-exports: $(VENV)/.development
	$(PYTEST) -m slow tests/exporting/test_families.py

test-browser: $(VENV)/.development
	$(PYTEST) -m browser

# The tests start the servers themselves, on free loopback ports.
test-live test-nodes: test-%: $(VENV)/.development $(SERVERS)/bin/etcd
	PATH="$$PATH:$(abspath $(SERVERS))/bin" $(PYTEST) -m $*

$(SERVERS)/bin/etcd:
	micromamba create -y -p $(abspath $(SERVERS)) --override-channels -c conda-forge mediamtx=1.17.1 redis-server etcd

# It installs only what the tests lack. Installing Reelkit would put Paddle's CPU build over the GPU one.
test-gpu:
	@PYTHONPATH=. $(GPU_PYTHON) tests/support/cards.py
	$(GPU_PYTHON) -m pip install --quiet pytest hypothesis ml_dtypes onnxruntime "paddle2onnx; python_version < '3.13'"
	$(GPU_PYTHON) -m pytest -v -rs tests/on_gpu.py

test-dali: $(VENV)/.development
	$(BIN)/python -m pip install -e ".[dali]"
	$(PYTEST) -m dali

# Small random Hugging Face models, and then two real ones, against transformers. It installs PyTorch.
test-transformers: $(VENV)/.product
	$(BIN)/python -m pip install -e ".[transformers]"
	$(BIN)/python tests/against_transformers.py
	$(BIN)/python tests/against_transformers.py --real microsoft/xclip-base-patch32 google/siglip-base-patch16-224

# The tests on the oldest release that pyproject.toml allows of each dependency. Those need Python 3.10 or 3.11.
test-floors: $(FLOORS)/.installed
	$(FLOORS)/bin/python -m pytest $(FLOOR_TESTS)

# Whether `pip install .` finds a wheel of every dependency on each platform and Python that the README names.
test-platforms: | $(BIN)/python
	$(BIN)/python -m pip install uv
	for platform in $(PLATFORMS); do for python in 3.10 3.11 3.12 3.13; do \
		echo "$$platform, Python $$python"; \
		MACOSX_DEPLOYMENT_TARGET=14.0 $(BIN)/uv pip compile pyproject.toml --quiet --only-binary :all: \
			--python-platform $$platform --python-version $$python > /dev/null || exit 1; \
	done; done

parity: $(VENV)/.product
	$(BIN)/python $(SHARED)/paddlevideo/parity.py
	$(BIN)/python $(SHARED)/paddlevideo/non_rgb/parity.py

bench: $(VENV)/.baselines
	$(BIN)/python benchmarks/loading.py
	$(BIN)/python benchmarks/startup.py
	$(BIN)/python benchmarks/events.py
	$(BIN)/python benchmarks/training.py
	$(BIN)/python benchmarks/coordination.py
	$(BIN)/python benchmarks/inference.py

bench-multigrid: $(VENV)/.product
	$(BIN)/python benchmarks/multigrid.py $(addprefix $(SHARED)/data/,thermal gestures avletters)

bench-automatic: $(VENV)/.product
	$(BIN)/python benchmarks/automatic.py --shared $(SHARED)

bench-text: $(VENV)/.product
	$(BIN)/python benchmarks/text_classes.py --shared $(SHARED)

bench-sharding: $(VENV)/.product
	$(BIN)/python benchmarks/sharding.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e .
	touch $@

$(VENV)/.development: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e ".[dev,onnx,serve,lmdb,redis,tensorboard]"
	touch $@ $(VENV)/.product

$(VENV)/.baselines: $(VENV)/.product
	$(BIN)/python -m pip install -e ".[baselines,onnx,transformers]"
	touch $@

$(FLOORS)/.installed: pyproject.toml
	$(PYTHON) -m venv $(FLOORS)
	grep -oE '"[A-Za-z0-9_-]+>=[0-9.]+' pyproject.toml | sed 's/"//; s/>=/==/' > $(FLOORS)/floors.txt
	$(FLOORS)/bin/python -m pip install --no-compile -c $(FLOORS)/floors.txt -e ".[dev,onnx,serve,lmdb,redis,tensorboard,dali]"
	touch $@
