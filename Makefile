# The short ways in. CMake does the building: see docs/building.md.
VENV := build/venv
JOBS ?= $(shell nproc)
# auto, cuda, vulkan or none. A build keeps what it was last given.
GPU = $(if $(wildcard build/CMakeCache.txt),,auto)
C_FILES = $(shell find include src app examples tests -name '*.[ch]')
ARM_FILES = $(wildcard src/kernels/arm/*.c)
FOREIGN_FILES = $(ARM_FILES) $(if $(filter x86_64,$(shell uname -m)),,src/kernels/x86/%)
SONG := --lyrics examples/song.txt
# The sanitized build and the Python package's borrow ggml from the plain one.
LENT_GGML := $(or $(MOTET_GGML_PREFIX),$(CURDIR)/build/deps/prefix)
# ThreadSanitizer, the packages and the cross build each need their own ggml, built from the same source.
GGML_SOURCE := $(or $(MOTET_GGML_SOURCE),$(CURDIR)/build/deps/ggml)
RACES := $(CURDIR)/build/threads/races
# Options for ctest and for pytest, to run only some of the tests under a sanitizer.
UNIT_TESTS ?=
CLI_TESTS ?=
# How far clang-tidy's analyser follows the paths of one function. This is its own default.
TIDY_NODES ?= 225000
TIDY = clang-tidy --quiet $(addprefix --extra-arg=,-Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES))

.PHONY: motet song test test-python test-sanitized test-threads test-neon lint format configure configure-neon clean
.PHONY: lend-ggml fetch-ggml package test-package test-install test-aarch64 record-interface
.NOTPARALLEL:

motet: configure
	cmake --build build --target motet motet_shared motet_installable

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

lend-ggml: motet
	$(if $(MOTET_GGML_PREFIX),,cmake --install build/ggml --prefix $(LENT_GGML) >/dev/null)

test-python: lend-ggml $(VENV)/ready
	MOTET_GGML_PREFIX=$(LENT_GGML) CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
	    $(VENV)/bin/python -m pip install --quiet --no-build-isolation --config-settings build-dir=build/python .
	$(VENV)/bin/python -m pytest --numprocesses $(JOBS) --dist loadgroup tests/python

test-sanitized: lend-ggml $(VENV)/ready
	cmake --preset sanitize -DMOTET_GGML_PREFIX=$(LENT_GGML) $(CMAKE_FLAGS) --log-level=WARNING
	cmake --build build/sanitize
	ctest --test-dir build/sanitize --output-on-failure --parallel $(JOBS) $(UNIT_TESTS)
	MOTET=build/sanitize/motet $(VENV)/bin/python -m pytest --numprocesses $(JOBS) --dist worksteal \
	    --ignore tests/cli/test_page.py $(CLI_TESTS)

# Reports go to files, since some tests kill the command or expect it to fail.
test-threads: export TSAN_OPTIONS = log_path=$(RACES)/report allocator_may_return_null=1
test-threads: export MOTET_TEST_THREADS ?= 3
test-threads: fetch-ggml $(VENV)/ready
	cmake --preset threads -DMOTET_GGML_SOURCE=$(GGML_SOURCE) $(CMAKE_FLAGS) --log-level=WARNING
	cmake --build build/threads --parallel $(JOBS)
	rm -rf $(RACES) && mkdir $(RACES)
	status=0; \
	ctest --test-dir build/threads --output-on-failure --parallel $(JOBS) $(UNIT_TESTS) || status=1; \
	MOTET=build/threads/motet $(VENV)/bin/python -m pytest --numprocesses $(JOBS) --dist worksteal \
	    --ignore tests/cli/test_page.py $(CLI_TESTS) || status=1; \
	! grep -rh '' $(RACES) && exit $$status

.PHONY: test-writes
test-writes: motet $(VENV)/ready
	MOTET_TEST_EVERY_WRITE=1 $(VENV)/bin/python -m pytest --numprocesses $(JOBS) tests/cli/test_*write_faults.py

.PHONY: test-faults
test-faults: export MOTET_TEST_ALLOCATIONS ?= most
# A longer quarantine only makes each run touch new pages.
test-faults: export ASAN_OPTIONS ?= quarantine_size_mb=16
test-faults: lend-ggml
	cmake --preset sanitize -DMOTET_GGML_PREFIX=$(LENT_GGML) $(CMAKE_FLAGS) --log-level=WARNING
	cmake --build build/sanitize --target test_faults --parallel $(JOBS)
	build/sanitize/tests/test_faults $(if $(TRIALS),'$(TRIALS)')

.PHONY: fuzz
FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/targets/*.c)))
fuzz: lend-ggml
	@scripts/install-packages fuzz
	cmake --preset fuzz -DMOTET_GGML_PREFIX=$(LENT_GGML) $(CMAKE_FLAGS) --log-level=WARNING
	cmake --build build/fuzz --target fuzz --parallel $(JOBS)
	printf '%s\n' $(FUZZ_TARGETS) | xargs -P $(JOBS) -I {} scripts/fuzz {} $(FUZZ_SECONDS)

.PHONY: bench-scaling
bench-scaling: motet $(VENV)/ready
	$(VENV)/bin/python bench/scaling.py

# The first variable offers ggml a device that is only software; the next three keep its products in float32.
.PHONY: test-vulkan
test-vulkan: export GGML_VK_VISIBLE_DEVICES ?= 0
test-vulkan: export GGML_VK_DISABLE_F16 = 1
test-vulkan: export GGML_VK_DISABLE_COOPMAT = 1
test-vulkan: export GGML_VK_DISABLE_COOPMAT2 = 1
test-vulkan: export MOTET_TEST_DEVICE = vulkan
test-vulkan: fetch-ggml $(VENV)/ready
	@scripts/install-packages vulkan
	headers=$$(scripts/fetch-vulkan-headers build/deps/vulkan) && cmake --preset vulkan \
	    -DVulkan_INCLUDE_DIR="$$headers" -DMOTET_GGML_SOURCE=$(GGML_SOURCE) $(CMAKE_FLAGS) --log-level=WARNING
	cmake --build build/vulkan --target motet --parallel $(JOBS)
	driver=$$(scripts/fetch-lavapipe build/deps/lavapipe) && env $${driver:+"$$driver"} MOTET=build/vulkan/motet \
	    $(VENV)/bin/python -m pytest --numprocesses $(JOBS) tests/cli/test_parity.py -k the_command $(CLI_TESTS)

# A Cortex-A72 has no dot products. Pointer authentication is slow to emulate.
test-neon: configure-neon
	cmake --build build/neon --parallel $(JOBS)
	qemu-aarch64 -cpu cortex-a72 build/neon/test_kernels stock
	qemu-aarch64 -cpu max,pauth=off build/neon/test_kernels neon

package: fetch-ggml
	@scripts/install-packages package
	cmake --preset package -DMOTET_GGML_SOURCE=$(GGML_SOURCE) $(CMAKE_FLAGS) --log-level=WARNING
	cmake --build build/package --parallel $(JOBS)
	cd build/package && rm -f motet_*.deb motet-*.tar.gz && cpack

test-package: package $(VENV)/ready
	@scripts/install-packages emulate
	$(VENV)/bin/python -m pytest tests/install/test_packages.py

test-install: lend-ggml fetch-ggml $(VENV)/ready
	@scripts/install-packages install
	MOTET_GGML_SOURCE=$(GGML_SOURCE) LENT_GGML=$(LENT_GGML) CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
	    $(VENV)/bin/python -m pytest tests/install/test_from_git.py tests/install/test_shells.py

test-aarch64: fetch-ggml $(VENV)/ready
	@scripts/install-packages aarch64
	@scripts/install-packages emulate
	scripts/fetch-arm64-libraries build/deps/arm64
	cmake --preset library-aarch64 -DMOTET_GGML_SOURCE=$(GGML_SOURCE) $(CMAKE_FLAGS) --log-level=WARNING
	cmake --build build/aarch64 --parallel $(JOBS)
	$(VENV)/bin/python -m pytest tests/install/test_aarch64.py

record-interface: motet $(VENV)/ready
	$(VENV)/bin/python tests/cli/interface.py

lint: configure configure-neon $(VENV)/ready
	@scripts/install-packages lint
	@echo clang-format
	@clang-format --dry-run --Werror $(C_FILES)
	@echo clang-tidy
	@printf '%s\n' $(filter-out $(FOREIGN_FILES),$(filter %.c,$(C_FILES))) \
	    | xargs -P $(JOBS) -n 1 $(TIDY) -p build
	@printf '%s\n' $(ARM_FILES) src/kernels/kernels.c | xargs -P $(JOBS) -n 1 $(TIDY) -p build/neon \
	    --extra-arg=--target=aarch64-linux-gnu --extra-arg=-Wno-ignored-optimization-argument
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy tools bench python

format: $(VENV)/ready
	@scripts/install-packages lint
	clang-format -i $(C_FILES)
	$(VENV)/bin/ruff format

configure:
	@scripts/install-packages build
	gpu=$$($(if $(and $(GPU),$(if $(MOTET_GGML_PREFIX),,own)),scripts/gpu-flags $(GPU),true)) && eval "set -- $$gpu" && \
	cmake --preset default "$$@" $(CMAKE_FLAGS) --log-level=WARNING

fetch-ggml:
	@scripts/install-packages build
	$(if $(MOTET_GGML_SOURCE),,scripts/fetch-ggml build/deps)

configure-neon:
	@scripts/install-packages build
	@scripts/install-packages neon
	cmake -S tests/neon -B build/neon -G Ninja --log-level=WARNING

$(VENV)/ready: tests/requirements.txt
	@scripts/install-packages test
	python3 -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet -r $<
	touch $@

clean:
	rm -rf build
