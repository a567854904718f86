# Front door to the CMake build. Each goal first installs what it lacks.
# See docs/internals/building.md.

PYTHON := build/venv/bin/python
DEMO := build/demo
PREFIX ?= /usr/local
CONFIGURE := cmake -S . -G Ninja -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22
ifeq ($(MAKECMDGOALS),demo)
SETUP := --demo
endif

.PHONY: all demo test sanitize lint format install package wheel setup clean

all: build/build.ninja
	cmake --build build

demo: build/build.ninja
	cmake --build build --target warpsmith libwarpsmith warpsmith-sim
	$(PYTHON) examples/feed_forward.py $(DEMO)/feed_forward.onnx
	build/bin/warpsmith compile $(DEMO)/feed_forward.onnx --target sm_86,sm_90a,sm_120a \
		--dim batch=8 --dim seq=512 -o $(DEMO)/feed_forward.ws
	build/bin/warpsmith inspect --brief $(DEMO)/feed_forward.ws

test: all
	$(PYTHON) tools/dev/run_tests.py $(TESTS)

# Python is not instrumented, so it loads the sanitizer first, and its own leaks are let pass.
sanitize:
	tools/dev/setup.sh --analysis
	$(CONFIGURE) -B build/sanitize -DWARPSMITH_BUILD_COMPILER=OFF -DWARPSMITH_SANITIZERS=address,undefined
	cmake --build build/sanitize
	ctest --test-dir build/sanitize --output-on-failure
	LD_PRELOAD="$$(clang-22 -print-file-name=libclang_rt.asan-$$(uname -m).so) libstdc++.so.6" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
		WARPSMITH_LIBRARY=build/sanitize/lib/libwarpsmith.so \
		$(PYTHON) -m pytest -q test/simulator --ignore test/simulator/planted_test.py

lint: all
	tools/dev/setup.sh --analysis
	$(PYTHON) tools/dev/lint.py $(FILES)

format:
	tools/dev/setup.sh --analysis
	$(PYTHON) tools/dev/lint.py --format $(FILES)

install: all
	cmake --install build --prefix "$(PREFIX)" --strip

package: all
	cmake --build build --target package

wheel: setup
	$(PYTHON) -m pip wheel . --no-deps --wheel-dir build

setup:
	@tools/dev/setup.sh $(SETUP)

clean:
	cmake --build build --target clean

build/build.ninja: | setup
	$(CONFIGURE) -B build
