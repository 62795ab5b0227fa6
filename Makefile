# Each target installs what it is missing; see scripts/setup.sh.
VENV := .cache/venv/bin
MODELS := .cache/models
PYTHON_RUN := PYTHONPATH=build/python ORT_DISABLE_TELEMETRY=1 $(VENV)/python
CPP_FILES = $(shell find bench examples include python src tests tools -name '*.cpp' -o -name '*.h')

.PHONY: build build-tests demo test lint format docs models test-models bench bench-shapes clean
.NOTPARALLEL:

build:
	@scripts/setup.sh build
	@test -f build/build.ninja || cmake --preset default --log-level=WARNING
	@ninja -C build

build-tests: build
	@scripts/setup.sh test
	@grep -q 'SARTOR_TESTS:BOOL=ON' build/CMakeCache.txt || \
		cmake --preset default --log-level=WARNING -DSARTOR_TESTS=ON
	@ninja -C build

# The path goes through the environment, so that neither make nor the shell reads it as code.
unexport MODEL
export DEMO_MODEL := $(value MODEL)
demo: build
ifdef MODEL
	@build/bin/sartor run --random -- "$$DEMO_MODEL"
	@build/bin/sartor bench -- "$$DEMO_MODEL"
else
	@$(PYTHON_RUN) examples/shapes/demo.py
endif

test: build-tests
	build/bin/sartor-tests --gtest_brief=1
	$(VENV)/lit -sv tests/lit
	$(PYTHON_RUN) -m pytest tests/python

lint: build-tests
	@scripts/setup.sh lint
	@echo clang-format; clang-format-22 --dry-run --Werror $(CPP_FILES)
	$(VENV)/ruff format --check
	$(VENV)/ruff check
	MYPYPATH=build/python $(VENV)/mypy -p sartor
	MYPYPATH=build/python $(VENV)/mypy tools/opgen bench examples/shapes
	@echo clang-tidy; printf '%s\n' $(filter %.cpp,$(CPP_FILES)) | \
		xargs -P "$$(nproc)" -n 1 clang-tidy-22 -p build --quiet

format:
	@scripts/setup.sh lint
	@clang-format-22 -i $(CPP_FILES)
	@$(VENV)/ruff check --quiet --fix-only
	@$(VENV)/ruff format --quiet

docs: build
	cp build/docs/ops.md docs/ops.md

models: $(MODELS)/minilm.onnx
$(MODELS)/minilm.onnx:
	@scripts/setup.sh torch
	ORT_DISABLE_TELEMETRY=1 .cache/torch/bin/python bench/export_models.py $(MODELS)

test-models: build-tests models
	$(PYTHON_RUN) -m pytest tests/models

bench: build-tests models
	@scripts/setup.sh peers
	$(PYTHON_RUN) bench/compare.py $(MODELS) $(BENCH_FLAGS)

bench-shapes: build models
	$(PYTHON_RUN) bench/shapes.py $(MODELS)/minilm.onnx

clean:
	rm -rf build
