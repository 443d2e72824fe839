# Each target installs what it needs. docs/building.md describes them.
MODEL = HuggingFaceTB/SmolLM2-135M-Instruct
PROMPT = Explain in a few sentences why the sky is blue.
CMAKE_FLAGS ?=
FUZZ_SECONDS ?= 5
GGML ?=
JOBS ?= $(shell nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)

ifneq ($(shell command -v ccache),)
export CMAKE_CXX_COMPILER_LAUNCHER ?= ccache
export CMAKE_CUDA_COMPILER_LAUNCHER ?= ccache
endif
# Through the environment, a prompt may hold any quotes.
export PROMPT

CXX_FILES = $(shell find $(wildcard apps bench bindings examples include src tests) \
  -name '*.h' -o -name '*.cpp' -o -name '*.cuh' -o -name '*.cu' -o -name '*.comp' -o -name '*.glsl')

.PHONY: build run plugin test test-plugin test-threads test-full lint format sanitize fuzz clean setup configure test-native
.NOTPARALLEL:

build: configure
	cmake --build --preset release -j $(JOBS)

run: configure
	cmake --build --preset release -j $(JOBS) --target nybble
	build/bin/nybble run -m $(MODEL) --quantize Q8_0 -p "$$PROMPT"

plugin: $(if $(GGML),setup,setup-plugin)
	cmake --preset release --log-level=WARNING $(CMAKE_FLAGS) \
	  -DNYBBLE_GGML="$(if $(GGML),$$(realpath $(GGML)),$$(ls -d "$$PWD"/build/ggml/* | paste -sd';'))"
	cmake --build --preset release -j $(JOBS) --target nybble_ggml

test: setup-test test-native
	build/venv/bin/python -m pytest -m "not full and not plugin"

test-plugin: setup-host plugin
	cmake --build --preset release -j $(JOBS) --target nybble idle_module
	LLAMA_CPP_BIN="$${LLAMA_CPP_BIN:-$$PWD/build/host/bin}" build/venv/bin/python -m pytest -m "plugin and not full"

# Under GCC 12, ThreadSanitizer cannot start where addresses are widely randomized.
test-threads: setup
	cmake --preset threads --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build --preset threads -j $(JOBS)
	$(if $(shell setarch -R true 2>/dev/null && echo yes),setarch -R) build/threads/tests/cpu_test --gtest_brief=1

test-full: setup-full plugin test-native test-threads
	LLAMA_CPP_BIN="$${LLAMA_CPP_BIN:-$$PWD/build/full/bin}" build/full/bin/python -m pytest

lint: setup-lint configure
	build/venv/bin/python tools/check_layers.py
	@clang-format-19 --dry-run --Werror $(CXX_FILES)
	build/venv/bin/ruff check
	build/venv/bin/ruff format --check
	build/venv/bin/python -m mypy
	build/venv/bin/python tools/tidy.py --jobs $(JOBS)

format: setup-lint
	@clang-format-19 -i $(CXX_FILES)
	build/venv/bin/ruff check --quiet --select I --fix
	build/venv/bin/ruff format

sanitize: setup
	cmake --preset sanitize --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build --preset sanitize -j $(JOBS)
	ctest --preset sanitize -j $(JOBS)

fuzz: setup-fuzz
	cmake --preset fuzz --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build --preset fuzz -j $(JOBS)
	python3 -B tests/fuzz/run.py build/fuzz --seconds $(FUZZ_SECONDS)

clean:
	rm -rf build

setup: setup-build

setup-%:
	@tools/setup.sh $*

configure: setup
	cmake --preset release --log-level=WARNING $(CMAKE_FLAGS)

test-native: build
	ctest --preset release -j $(JOBS)
	build/bin/nybble check
