# Each target installs what it is missing; see scripts/setup.sh.
VENV := .cache/venv/bin
MODELS := .cache/models
PYTHON_RUN := PYTHONPATH=build/python ORT_DISABLE_TELEMETRY=1 $(VENV)/python
FUZZ_SECONDS := 10
CPP_FILES = $(shell find bench examples include python src tests tools -name '*.cpp' -o -name '*.[ch]')

.PHONY: build build-tests demo demo-text test test-sanitize fuzz lint format docs
.PHONY: runtime wheel deb test-installs
.PHONY: models test-torch test-models test-npu bench bench-chain bench-packages bench-shapes bench-sweep
.PHONY: bench-attention bench-quantized-memory bench-scaling bench-torch bench-torch-training
.PHONY: bench-coreml bench-decode-step bench-generation bench-int8 bench-training test-coreml test-vulkan gpu-bundle
.PHONY: clean
.NOTPARALLEL:

build:
	@scripts/setup.sh build
	@test -f build/build.ninja || cmake --preset default --log-level=WARNING
	@ninja -C build

build-tests: build
	@scripts/setup.sh test
	@grep -q 'SARTOR_TESTS:BOOL=ON' build/CMakeCache.txt && test -f build/lib/libsartor_mpi.so || \
		cmake --preset default --log-level=WARNING -DSARTOR_TESTS=ON
	@ninja -C build

# Only libsartor_runtime and sartor-run, with the system's compiler and no LLVM.
runtime:
	@scripts/setup.sh runtime
	@test -f build/runtime/build.ninja || cmake --preset runtime --log-level=WARNING
	@ninja -C build/runtime

deb: build runtime
	@scripts/setup.sh deb
	for folder in build build/runtime; do \
		cpack --config $$folder/CPackConfig.cmake -B $$folder/deb && \
		mkdir -p dist && cp $$folder/deb/*.deb dist || exit; done

# auditwheel adds the libraries that not every Linux has.
wheel:
	@for step in build wheel; do scripts/setup.sh $$step || exit; done
	rm -rf build/wheel/plain
	$(VENV)/pip wheel --quiet --no-deps -C build-dir=build/wheel -w build/wheel/plain .
	PATH="$(abspath $(VENV)):$$PATH" auditwheel repair -w dist build/wheel/plain/*.whl

test-installs: deb wheel
	scripts/check_installs.sh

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

demo-text: build
	@scripts/setup.sh models
	@$(PYTHON_RUN) examples/generate_text.py

# Or a test might pass on code that an earlier one compiled.
test test-sanitize test-models test-coreml test-npu test-torch test-vulkan: export SARTOR_CACHE_MB := 0

test: build-tests
	@ninja -C build runtime-aarch64 runtime-threads
	build/bin/sartor-tests --gtest_brief=1
	$(VENV)/lit -sv tests/lit
	$(PYTHON_RUN) -m pytest -n auto --dist worksteal tests/python

# Debian's MLIR is not instrumented, and would trip over memory that its headers poison. Python
# leaks at exit, and loads the sanitizer too late unless it is preloaded, with the library whose
# exceptions it intercepts.
ASAN_LIBRARY = $(shell clang-22 -print-file-name=libclang_rt.asan-$(shell uname -m).so)
test-sanitize: export SARTOR_BUILD := build-sanitize
test-sanitize: export ASAN_OPTIONS := allow_user_poisoning=0:allocator_may_return_null=1
test-sanitize: export UBSAN_OPTIONS := print_stacktrace=1
test-sanitize:
	@for step in build test; do scripts/setup.sh $$step || exit; done
	@test -f build-sanitize/build.ninja || cmake --preset sanitize --log-level=WARNING
	@ninja -C build-sanitize all runtime-aarch64 runtime-threads
	build-sanitize/bin/sartor-tests --gtest_brief=1
	$(VENV)/lit -sv tests/lit
	ASAN_OPTIONS=$$ASAN_OPTIONS:detect_leaks=0 LD_PRELOAD="$(ASAN_LIBRARY) libstdc++.so.6" \
		PYTHONPATH=build-sanitize/python ORT_DISABLE_TELEMETRY=1 \
		$(VENV)/python -m pytest --capture=sys tests/python

fuzz: build-tests
	@test -f build/fuzz/build.ninja || cmake -S tests/fuzz -B build/fuzz -G Ninja \
		-DCMAKE_CXX_COMPILER=clang++-22 --log-level=WARNING
	@ninja -C build/fuzz
	PYTHONPATH=build/python:tests/python $(VENV)/python tests/fuzz/run.py build/fuzz $(FUZZ_SECONDS)

# The build checks the layers. clang-tidy must not: for a file that this build leaves out, it borrows
# the flags of a file from any layer.
lint: build-tests
	@scripts/setup.sh lint
	@echo clang-format; clang-format-22 --dry-run --Werror $(CPP_FILES)
	$(VENV)/ruff format --check
	$(VENV)/ruff check
	MYPYPATH=build/python $(VENV)/mypy -p sartor
	MYPYPATH=build/python $(VENV)/mypy tools/opgen bench examples
	@echo clang-tidy; scripts/list_units.sh $(filter-out %.h,$(CPP_FILES)) | \
		xargs -P "$$(nproc)" -n 1 clang-tidy-22 -p build --quiet --extra-arg=-fno-modules-decluse

format:
	@scripts/setup.sh lint
	@clang-format-22 -i $(CPP_FILES)
	@$(VENV)/ruff check --quiet --fix-only
	@$(VENV)/ruff format --quiet

docs: build
	cp build/docs/ops.md docs/ops.md

models: $(MODELS)/complete $(MODELS)/quantized $(MODELS)/training/complete
$(MODELS)/quantized: bench/export_quantized_models.py $(MODELS)/complete
	ORT_DISABLE_TELEMETRY=1 .cache/torch/bin/python bench/export_quantized_models.py $(MODELS)
	@touch $@
$(MODELS)/training/complete: bench/training_torch.py
	@scripts/setup.sh torch
	.cache/torch/bin/python bench/training_torch.py export $(MODELS)/training
	@touch $@
$(MODELS)/complete: bench/architectures.py bench/export_models.py
	@scripts/setup.sh torch
	ORT_DISABLE_TELEMETRY=1 .cache/torch/bin/python bench/export_models.py $(MODELS)
	@touch $@

test-torch: build
	@scripts/setup.sh torch
	PYTHONPATH=build/python:bench .cache/torch/bin/python -m pytest -n auto --dist worksteal tests/torch

test-models: build-tests models
	@for step in models torch; do scripts/setup.sh $$step || exit; done
	@ninja -C build runtime-aarch64
	$(PYTHON_RUN) -m pytest tests/models

$(MODELS)/coreml/complete: bench/coreml_architectures.py bench/export_coreml_models.py
	@scripts/setup.sh coreml
	.cache/coreml/bin/python bench/export_coreml_models.py $(MODELS)/coreml
	@touch $@

test-coreml: build-tests $(MODELS)/coreml/complete
	@scripts/setup.sh coreml
	$(PYTHON_RUN) -m pytest tests/coreml
	PYTHONPATH=build/python:tests/coreml .cache/coreml/bin/python -m pytest -n auto -W ignore \
		-p stand_in --pyargs coremltools.converters.mil.mil.ops.tests

VULKAN := $(abspath .cache/vulkan)
NEW_LAVAPIPE = VK_ICD_FILENAMES=$(VULKAN)/share/vulkan/icd.d/lvp_icd.$(shell uname -m).json
# Without its folder on the library path, Debian's layer would silently load in its place.
test-vulkan: build-tests models
	@scripts/setup.sh vulkan
	SARTOR_VULKAN_FULL=1 $(NEW_LAVAPIPE) VK_LAYER_PATH=$(VULKAN)/share/vulkan/explicit_layer.d \
		VK_LAYER_VALIDATE_SYNC=1 LD_LIBRARY_PATH=$(VULKAN)/lib PATH="$(VULKAN)/bin:$$PATH" \
		$(PYTHON_RUN) -m pytest -n auto --dist worksteal tests/python/test_vulkan_*.py tests/vulkan

TOSA_CASES := .cache/npu/cases
GENERATE_CASES := .cache/npu/tosa/bin/tosa_verif_build_tests -o $(TOSA_CASES) --seed 1 \
	--tosa-version 1.0.2 --generate-lib-path \
	"$$(find .cache/npu/tosa/lib -name libtosa_reference_generate_lib.so | head -1)"
# Small shapes give no valid transforms, whose error is judged over 1,000 results or more.
$(TOSA_CASES)/complete: requirements/npu-tosa.txt
	@scripts/setup.sh npu
	rm -rf $(TOSA_CASES)
	$(GENERATE_CASES) --test-type both --test-selection-criteria default --maximum-tests 2 \
		--tensor-dim-range 1,8 --max-resize-output-dim 64 >/dev/null
	$(GENERATE_CASES) --filter 'r?fft2d' --target-shape 4,16,32 >/dev/null
	@touch $@

test-npu: build-tests models $(TOSA_CASES)/complete
	@scripts/setup.sh npu
	$(PYTHON_RUN) -m pytest -n auto --dist worksteal tests/npu

bench: build-tests models
	@scripts/setup.sh peers
	$(PYTHON_RUN) bench/compare.py $(MODELS) $(BENCH_FLAGS)
ifndef BENCH_FLAGS
	@$(MAKE) --no-print-directory bench-attention bench-int8 bench-decode-step bench-training
endif

bench-int8 bench-decode-step: bench-%: build-tests models
	@scripts/setup.sh peers
	$(PYTHON_RUN) bench/$(subst -,_,$*).py $(MODELS) $(BENCH_FLAGS)

bench-generation: build
	$(if $(LLAMA_CPP),,$(error expected LLAMA_CPP=FOLDER, the folder of a llama.cpp build))
	@scripts/setup.sh models
	$(PYTHON_RUN) bench/generation.py $(MODELS)/gguf $(LLAMA_CPP) $(BENCH_FLAGS)

bench-quantized-memory: build models
	$(PYTHON_RUN) bench/quantized_memory.py $(MODELS) $(BENCH_FLAGS)

bench-training: build-tests $(MODELS)/training/complete
	$(PYTHON_RUN) bench/training.py $(MODELS)/training .cache/torch/bin/python $(BENCH_FLAGS)

bench-torch: build
	@scripts/setup.sh torch
	PYTHONPATH=build/python .cache/torch/bin/python bench/compare_torch.py $(BENCH_FLAGS)

bench-torch-training: build
	@scripts/setup.sh torch
	PYTHONPATH=build/python .cache/torch/bin/python bench/torch_training.py $(BENCH_FLAGS)

bench-coreml: build $(MODELS)/coreml/complete
	$(PYTHON_RUN) bench/coreml.py $(MODELS)/coreml $(BENCH_FLAGS)

bench-packages: build-tests models
	@scripts/setup.sh peers
	$(PYTHON_RUN) bench/packages.py $(MODELS) $(BENCH_FLAGS)

GPU_BUNDLE := dist/sartor-gpu-bench
gpu-bundle: build
	@scripts/setup.sh torch
	rm -rf $(GPU_BUNDLE)
	.cache/torch/bin/python -W ignore bench/gpu_bundle.py $(GPU_BUNDLE)

bench-attention bench-chain: bench-%: build-tests
	$(PYTHON_RUN) bench/$*.py

# The newest ONNX Runtime comes before the pinned one that the tests use.
bench-sweep: build-tests
	@for step in peers sweep; do scripts/setup.sh $$step || exit; done
	PYTHONPATH=build/python:bench:.cache/peers ORT_DISABLE_TELEMETRY=1 \
		$(VENV)/python -m sweep $(BENCH_FLAGS)

bench-scaling: build models
	$(PYTHON_RUN) bench/scaling.py $(MODELS) build/bin/sartor $(BENCH_FLAGS)

bench-shapes: build models
	$(PYTHON_RUN) bench/shapes.py $(MODELS)/minilm.onnx

clean:
	rm -rf build build-sanitize dist
