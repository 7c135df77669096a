# SPDX-License-Identifier: MIT
# The tests and the benchmark on a GPU, and the stand-in on which the tests run without one.
# They run from a kit: with KIT= naming one that was made elsewhere, nothing is built or installed.

STAND_IN := $(BUILD)/stand-in/libcuda.so.1
HAS_LIBTCC = $(shell $(CC) -E -include libtcc.h -x c /dev/null >/dev/null 2>&1 && echo yes)

# Never instrumented: it switches stacks, and runs code that was compiled in memory.
$(STAND_IN): $(wildcard $(addprefix tests/backends/cuda/,*.[ch] *.kernel)) backends/cuda/api.def backends/cuda/abi.h
	$(call build,CC)$(CC) -O2 -g $(PUBLIC_FLAGS) -Ibackends -fPIC -fvisibility=hidden -shared -o $@ \
		$(filter %.c,$^) -ltcc -lm -pthread \
		-Wl,--exclude-libs,ALL,--wrap=stdout,--wrap=stderr,--wrap=environ
	@ln -sf $(@F) $(@D)/libnvrtc.so.13
	@ln -sf $(@F) $(@D)/libcublasLt.so.13

$(BUILD)/tests/gpu_exit: tests/backends/gpu/gpu_exit.c $(SHARED_LIBRARY)
	$(call link_program)
test-build: $(BUILD)/tests/gpu_exit

KIT ?= $(BUILD)/gpu-kit
GPU ?= cuda:0
GPU_PYTHON ?= python3
make_kit = $(if $(filter file,$(origin KIT)),@$(MAKE) gpu-kit)
in_kit = LD_LIBRARY_PATH='$(abspath $(KIT))/lib'$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH} $(GPU_PYTHON) -B

.PHONY: stand-in gpu-kit test-gpu bench-gpu test-nvrtc test-gpu-faults
stand-in:
	@$(if $(HAS_LIBTCC),$(MAKE) $(STAND_IN),:)
test-build: stand-in

gpu-kit:
	$(call set_up,gpu-kit)
	@$(MAKE) --silent all python $(GPU_TESTS)
	@tools/gpu_kit.sh $(BUILD) $(KIT) $(FASHION_MNIST) $(GPU_TESTS)

test-gpu:
	$(make_kit)
	@$(in_kit) tools/run_tests.py --build $(KIT) --shares 8 --gpu $(GPU) --on-gpu $(KIT)/tests/* \
		$(if $(filter cuda%,$(GPU)),--pytest python/tests/test_gpu.py)

bench-gpu:
	$(make_kit)
	@$(in_kit) bench/gpu.py --kit $(KIT) --device $(GPU) $(BENCH)

# The cache cannot be made, so that every run compiles, and allocates, alike.
test-gpu-faults: $(STAND_IN) $(BUILD)/tests/gpu_faults
	@LD_LIBRARY_PATH='$(abspath $(dir $(STAND_IN)))' LT_CACHE_DIR=/dev/null/none $(BUILD)/tests/gpu_faults

# Compiles every kernel that `make test` has left in the stand-in's cache.
test-nvrtc:
	@BUILD=$(BUILD) EVERY_KERNEL=1 $(SYSTEM_PYTHON) -B -m pytest -q -p no:cacheprovider \
		tests/backends/cuda/test_toolkit.py
