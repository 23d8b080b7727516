PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo lint test

setup: .venv/.ready

.venv/.ready: setup.py requirements.txt scripts/setup_on_ros.sh
ifdef ROS_DISTRO
	PYTHON=$(PYTHON) sh scripts/setup_on_ros.sh
else
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable ".[standalone,train,dev]"
endif
	touch $@

demo: setup
	$(BIN)/driver-gaze demo --force

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses=2 --dist=loadgroup
