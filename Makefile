# Front door to the CMake build. Each goal first installs what it lacks; see docs/building.md.

PYTHON := build/venv/bin/python
DEMO := build/demo

.PHONY: all demo test lint format setup clean

all: build/build.ninja
	cmake --build build

demo: build/build.ninja
	cmake --build build --target warpsmith
	$(PYTHON) examples/feed_forward.py $(DEMO)/feed_forward.onnx
	build/bin/warpsmith compile $(DEMO)/feed_forward.onnx --target sm_86,sm_90a,sm_120a \
		-o $(DEMO)/feed_forward.ws
	build/bin/warpsmith inspect $(DEMO)/feed_forward.ws

test: all
	$(PYTHON) tools/run_tests.py $(TESTS)

lint: all
	tools/setup.sh --lint
	$(PYTHON) tools/lint.py $(FILES)

format:
	tools/setup.sh --lint
	$(PYTHON) tools/lint.py --format $(FILES)

setup:
	@tools/setup.sh

clean:
	cmake --build build --target clean

build/build.ninja: | setup
	cmake -S . -B build -G Ninja -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22
