PYTHON ?= python3
DEVICE ?= cpu
JOBS ?= auto

BIN := .venv/bin
# pip compiles the interfaces, and copies launch/ and config/, so a change to those installs again.
INSTALLED := pyproject.toml setup.py CMakeLists.txt package.xml \
	$(wildcard msg/* srv/* action/* scripts/* launch/*.py config/* config/makers/*)

# A sourced ROS installation, or another environment of ROS wheels, must not leak into .venv.
unexport PYTHONPATH AMENT_PREFIX_PATH CMAKE_PREFIX_PATH _ROS_WHEELS_BOOTSTRAP_COMPLETE
export PIP_DISABLE_PIP_VERSION_CHECK := 1

.PHONY: install test demo lint bench gpu-report

install: .venv/installed

.venv/installed: $(INSTALLED)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --editable ".[test,lint]"
	touch $@ .venv/runnable

# The package alone, without the test and lint tools.
.venv/runnable: $(INSTALLED)
	@test -x $(BIN)/pip || { echo "Creating .venv"; $(PYTHON) -m venv .venv; }
	@$(BIN)/python scripts/pip_progress.py .venv/install.log $(BIN)/pip install --editable .
	@touch $@

test: install
	$(BIN)/pytest --numprocesses $(JOBS) --dist loadfile $(ARGS)

demo: .venv/runnable
	@$(BIN)/mink-warp-ros demo $(if $(filter-out 0,$(VIEW)),--view)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: install
	$(BIN)/python -m benchmarks.run --device $(DEVICE) $(ARGS)

gpu-report: install
	@$(BIN)/python -m benchmarks.gpu_report
