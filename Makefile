PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
LOWEST := build/lowest
# On Linux the usual torch brings CUDA, which depthpack never uses.
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu

.PHONY: dist rehearsal test test-lowest soak lint setup

dist: $(READY)
	$(BIN)/python build.py --matrix variants.yaml

rehearsal: $(READY)
	$(BIN)/python build.py --matrix variants.yaml --rehearse --only 'small-504x378-*'

# The tests start hundreds of Pythons, which should not each compile depthpack again.
test: $(READY)
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# Every dependency at the lowest version that pyproject.toml allows. TESTS narrows the run.
# transformers would raise some of them, so the tests that import it are left out.
test-lowest: $(LOWEST)/.ready
	$(LOWEST)/bin/pytest $(TESTS) \
		$(addprefix --ignore=,$(shell grep -rlE '^ *(from|import) transformers' tests))

soak: $(READY)
	DEPTHPACK_KILLS=50 $(BIN)/pytest --numprocesses 2 tests/pipeline/test_faults.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	[ "$$(uname)" != Linux ] || $(BIN)/python -m pip install --quiet --no-deps --retries 0 \
		--constraint constraints.txt --index-url $(TORCH_INDEX) torch 2> /dev/null \
		|| echo "PyTorch's index cannot be reached, so torch comes with CUDA, which is 5 GB more."
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

$(LOWEST)/.ready: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct \
		--requirements pyproject.toml --extra video
	$(LOWEST)/bin/uv pip freeze --quiet --python $(LOWEST) > $(LOWEST)/versions.txt
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) \
		--constraints $(LOWEST)/versions.txt --editable '.[test]'
	touch $@
