# SPDX-License-Identifier: MIT
# The tests. Another file in mk/ adds a suite with `TEST_PROGRAMS +=`, for a program that prints
# TAP, or with `PYTEST_PATHS +=`, and has it built by adding a prerequisite to test-build.

# A test lies in the folder that mirrors its subject's. The programs are built side by side.
in_tests = $(wildcard $(addsuffix $(1),tests/ tests/*/ tests/*/*/))
TEST_SOURCES := $(filter-out tests/kernel/% tests/backends/vulkan/%,$(call in_tests,test_*.c))
vpath %.c $(sort $(dir $(TEST_SOURCES))) tests/support tests/backends/vulkan

tests_named = $(addprefix $(BUILD)/tests/test_,$(1))
GPU_ONLY_TESTS := $(call tests_named,gpu gpu_kernels)
C_TESTS := $(filter-out $(GPU_ONLY_TESTS),$(addprefix $(BUILD)/tests/,$(basename $(notdir $(TEST_SOURCES)))))
ISA_PROBE := $(BUILD)/tests/cpu_isa

# The other C tests run once for each instruction set.
SWEEPS := $(call tests_named,arguments faults limits)
ISA_FREE_TESTS := $(SWEEPS) $(call tests_named,analysis buffer dict file_ops files large memory model \
	npy numa reader safetensors system_calls team topology)
ISA_TESTS := $(filter-out $(ISA_FREE_TESTS),$(C_TESTS))
# All but those about the host itself run on a GPU too.
GPU_TESTS := $(GPU_ONLY_TESTS) $(filter-out $(SWEEPS) \
	$(call tests_named,buffer conv_batch_bits conv_methods dict error fake gemm_threads memory \
	no_allocation numa reader system_calls team topology),$(C_TESTS))
TEST_PROGRAMS += $(ISA_FREE_TESTS)
DEEP_PYTESTS := tests/mpi/test_deep.py tests/fuzz/test_fuzz.py tests/packages/test_deb.py
# Those in tests/models are for `make test-onnx`.
PYTEST_PATHS += $(filter-out $(DEEP_PYTESTS) tests/models/% tests/sklearn/%,$(call in_tests,test_*.py))

ASAN_FLAGS := -O1 -g1 -fno-omit-frame-pointer -fsanitize=address,undefined,float-cast-overflow \
	-fno-sanitize-recover=all
TSAN_FLAGS := -O1 -g1 -fsanitize=thread
# Unrolled and instrumented, the kernels would take many minutes to compile.
SANITIZED := --silent KERNEL_OPTIMIZATION=-Og
SANITIZER_OPTIONS := ASAN_OPTIONS=detect_leaks=1:allocator_may_return_null=1 \
	UBSAN_OPTIONS=print_stacktrace=1 \
	TSAN_OPTIONS=halt_on_error=1:die_after_fork=0:allocator_may_return_null=1:atexit_sleep_ms=0

# GCC 12's sanitizers cannot start where the kernel randomizes addresses as widely as newer ones may.
FIXED_ADDRESSES = $(shell setarch -R true 2>/dev/null && echo setarch -R)

RUN_TESTS = $(SYSTEM_PYTHON) -B tools/run_tests.py --build $(BUILD) --isas $(ISAS) \
	--with-dot test_linear test_conv_typed
# A recipe that starts with + gets make's job slots, but would also run under `make -n`.
WITH_JOB_SLOTS := $(if $(findstring n,$(firstword -$(MAKEFLAGS))),,+)
built_for = $(patsubst $(BUILD)/%,$(BUILD)/$(1)/%,$(2))

$(BUILD)/tests/%.o: %.c
	$(call build,CC)$(CC) $(CPPFLAGS) $(CFLAGS) $(PUBLIC_FLAGS) $(TEST_FLAGS) \
		$(shell $(PKG_CONFIG) --cflags cmocka liburing) -MMD -MP -c $< -o $@

$(BUILD)/tests/test_%: $(BUILD)/tests/test_%.o $(BUILD)/tests/support.o $(SHARED_LIBRARY)
	$(call link_program,$(shell $(PKG_CONFIG) --libs cmocka liburing))

$(ISA_FREE_TESTS): $(BUILD)/tests/system.o

$(BUILD)/tests/public_calls.c: tests/sweeps/public_calls.py $(PROTOTYPES)
	$(call generate)

$(BUILD)/tests/public_calls.o: $(BUILD)/tests/public_calls.c tests/sweeps/public_calls.h
	$(call build,CC)$(CC) $(CPPFLAGS) $(CFLAGS) -O0 $(PUBLIC_FLAGS) -Wno-format-security -Itests/sweeps -c $< -o $@

$(BUILD)/tests/test_arguments: $(BUILD)/tests/public_calls.o $(BUILD)/tests/good_values.o
FAULT_OBJECTS := $(addprefix $(BUILD)/tests/,faults.o fault_steps.o fault_sweep.o)
$(BUILD)/tests/test_faults: $(FAULT_OBJECTS)

$(BUILD)/tests/gpu_faults: $(addprefix $(BUILD)/tests/,gpu_faults.o support.o system.o) \
		$(FAULT_OBJECTS) $(SHARED_LIBRARY)
	$(call link_program,$(shell $(PKG_CONFIG) --libs cmocka liburing))

$(ISA_PROBE): tests/support/cpu_isa.c $(SHARED_LIBRARY)
	$(call link_program)

.PHONY: test test-deep test-build c-tests
c-tests: $(C_TESTS) $(GPU_ONLY_TESTS) $(ISA_PROBE)
test-build: all c-tests

test:
	$(call set_up,test)
	@$(MAKE) --silent test-build
	$(call prepare_guests,$(STOCK_KERNELS))
	$(WITH_JOB_SLOTS)@CC='$(CC)' CXX='$(CXX)' $(RUN_TESTS) --isa-probe $(ISA_PROBE) --each-isa $(ISA_TESTS) \
		--stand-in $(STAND_IN) --on-gpu $(GPU_TESTS) --on-lavapipe $(GPU_TESTS) --on-shim $(SHIM_TESTS) \
		--once $(TEST_PROGRAMS) --pytest $(PYTEST_PATHS) $(call in_guests,$(STOCK_KERNELS),$(SLOW_GUEST_TESTS))

# Races do not depend on the instruction set, so TSan runs on the best one only.
test-deep:
	$(call set_up,test-deep)
	@$(MAKE) $(SANITIZED) BUILD=$(BUILD)/asan CFLAGS='$(ASAN_FLAGS)' c-tests mpi-tests server
	@$(MAKE) $(SANITIZED) BUILD=$(BUILD)/tsan CFLAGS='$(TSAN_FLAGS)' c-tests server
	@$(MAKE) arm-build mpi-tests fuzzers $(TEST_PACKAGES)/installed
	$(call prepare_guests,debug)
	$(WITH_JOB_SLOTS)@CC='$(CC)' $(SANITIZER_OPTIONS) $(FIXED_ADDRESSES) $(RUN_TESTS) $(call in_guests,debug) \
		--on-arm $(ARM_TESTS) --pytest $(DEEP_PYTESTS) \
		--servers $(foreach kind,asan tsan,$(call built_for,$(kind),$(SERVER_PROGRAM))) \
		--isa-probe $(call built_for,asan,$(ISA_PROBE)) \
		--each-isa $(call built_for,asan,$(ISA_TESTS)) \
		--once $(call built_for,asan,$(ISA_FREE_TESTS)) \
		$(call built_for,tsan,$(filter-out $(SWEEPS),$(C_TESTS)))

# A test that has moved to another folder is still listed under its old path, until it is rebuilt.
tests/%.c: ;
-include $(wildcard $(BUILD)/tests/*.d)
