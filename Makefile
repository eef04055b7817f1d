PYTHON ?= python3
VENV := .venv
# OpenCV 4 cannot share an environment with 5, and exports must load in both.
OPENCV4 := .venv-opencv4
PYTEST := $(VENV)/bin/pytest --durations 10
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
# Through the environment, and unexpanded, so that quotes and $ in a path survive.
export TRAINMAKE_IMAGES := $(value IMAGES)
unexport IMAGES

.PHONY: all install lint format quick test test-short test-long

all: $(VENV)/core
	@if [ -n "$$TRAINMAKE_IMAGES" ]; then $(VENV)/bin/trainmake use -- "$$TRAINMAKE_IMAGES"; fi
	$(VENV)/bin/snakemake results/splat_decoder.onnx results/splat_decoder.sampler.onnx
	@echo "The decoder is results/splat_decoder.onnx, and its pictures are in results/models/splat_decoder/."
	@echo "For snakemake and trainmake in this shell: source $(VENV)/bin/activate"

install: $(VENV)/installed

# The main job needs no extra. `make install` takes them all, and the development tools.
$(VENV)/installed: EXTRAS := [parquet,pte,s3,slurm,tensorboard,tflite,track,dev]
$(VENV)/core $(VENV)/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "trainmake needs Python 3.11 or later: make PYTHON=python3.11")'
	test -d $(VENV) || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --constraint constraints.txt --editable '.$(EXTRAS)'
	touch $(VENV)/core $@

$(OPENCV4)/installed:
	$(PYTHON) -m venv $(OPENCV4)
	$(OPENCV4)/bin/python -m pip install 'opencv-python-headless>=4.10,<5'
	touch $@

# A Python on an emulated Arm processor, in which the long tests run the exports. It needs Debian.
.venv-arm/python: scripts/arm-python $(VENV)/installed
	scripts/arm-python .venv-arm $(VENV)/bin/pip

lint: install
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/snakefmt --check Snakefile workflow
	$(VENV)/bin/lint-imports
	$(VENV)/bin/mypy

format: install
	$(VENV)/bin/ruff format .
	$(VENV)/bin/ruff check --fix .
	$(VENV)/bin/snakefmt Snakefile workflow
	$(VENV)/bin/trainmake schema --markdown > docs/settings.md

quick: install
	$(VENV)/bin/pytest -m 'not slow and not long'

# mypy uses one core, so the checkers run beside the tests.
test: install $(OPENCV4)/installed
	@$(MAKE) --no-print-directory --jobs 2 lint test-short

test-short: install $(OPENCV4)/installed
	$(PYTEST) --numprocesses 2 --dist worksteal -m 'not long'

# The SLURM tests are one group, because they share a cluster. They mostly wait, so they get a third process.
test-long: install
	$(PYTEST) --numprocesses 3 --dist loadgroup -m long
