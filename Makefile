# The short ways in. CMake does the building: see docs/building.md.
VENV := build/venv
JOBS ?= $(shell nproc)
C_FILES = $(shell find include src app examples tests -name '*.[ch]')
SONG := --lyrics examples/song.txt
# The sanitized build borrows ggml from the plain one.
GGML_FOR_SANITIZE := $(or $(MOTET_GGML_PREFIX),$(CURDIR)/build/deps/prefix)

.PHONY: motet song test test-sanitized lint format configure clean
.NOTPARALLEL:

motet: configure
	cmake --build build --target motet motet_shared

song: motet
	build/motet sing -m mini $(SONG) --tags major,slow,organ -o build/song.flac
	@echo
	@echo 'That was the miniature: it plays short instrumental pieces and does not sing.'
	@echo 'This does the same with the published model, which it downloads first (22 GB):'
	@echo
	@echo '    build/motet sing $(SONG) --tags piano,happy -o song.flac'

test: configure $(VENV)/ready
	cmake --build build
	ctest --test-dir build --output-on-failure --parallel $(JOBS)
	$(VENV)/bin/python -m pytest --numprocesses $(JOBS) --dist worksteal

test-sanitized: motet $(VENV)/ready
	$(if $(MOTET_GGML_PREFIX),,cmake --install build/ggml --prefix $(GGML_FOR_SANITIZE) >/dev/null)
	cmake --preset sanitize -DMOTET_GGML_PREFIX=$(GGML_FOR_SANITIZE) $(CMAKE_FLAGS) --log-level=WARNING
	cmake --build build/sanitize
	ctest --test-dir build/sanitize --output-on-failure --parallel $(JOBS)
	MOTET=build/sanitize/motet $(VENV)/bin/python -m pytest --numprocesses $(JOBS) --dist worksteal

lint: configure $(VENV)/ready
	@scripts/install-packages lint
	@echo clang-format
	@clang-format --dry-run --Werror $(C_FILES)
	@echo clang-tidy
	@printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P $(JOBS) -n 1 clang-tidy -p build --quiet
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy tools bench

format: $(VENV)/ready
	@scripts/install-packages lint
	clang-format -i $(C_FILES)
	$(VENV)/bin/ruff format

configure:
	@scripts/install-packages build
	cmake --preset default $(CMAKE_FLAGS) --log-level=WARNING

$(VENV)/ready: tests/requirements.txt
	@scripts/install-packages test
	python3 -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet -r $<
	touch $@

clean:
	rm -rf build
