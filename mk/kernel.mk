# SPDX-License-Identifier: MIT
# The module, and the tests that run with it in QEMU. KDIR= names the kernel that `make module`
# builds for; KERNELS= picks among those that `make test-kernel` boots.

KDIR ?= /lib/modules/$(shell uname -r)/build
STOCK_KERNELS = $(shell tools/vm/kernel.sh stock)
KERNELS ?= $(STOCK_KERNELS) backports debug

GUEST := $(BUILD)/guest
GUEST_PROGRAMS := $(patsubst tests/kernel/%.c,$(GUEST)/%,$(wildcard tests/kernel/test_*.c \
	tests/kernel/library_*.c)) $(GUEST)/test_abi_32
GUEST_TESTS := $(sort $(GUEST_PROGRAMS)) $(wildcard tests/kernel/test_*.sh)
SLOW_GUEST_TESTS := $(GUEST)/test_recovery $(GUEST)/test_pins_movable
GUEST_SUPPORT := tests/kernel/support.c kmod/test_driver.h $(wildcard tests/kernel/*.h uapi/*.h)

LINUX_SOURCE = $(shell tools/vm/kernel.sh source)
# In Linux 6.12, the harness's FIXTURE_TEARDOWN() cannot be preceded by `static`.
GUEST_FLAGS = -Wno-missing-prototypes -Iuapi -isystem '$(LINUX_SOURCE)/tools/testing/selftests' \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags libdrm))

# For a recipe: builds the tests and fetches the kernels $(1). What this machine cannot have is
# left for the test runner to report, as a skip.
prepare_guests = +@export CC='$(CC)'; \
	if tools/vm/prepare.sh; then $(MAKE) --silent guest-programs || exit; fi; \
	tools/vm/prepare.sh $(1) || [ $$? = 77 ]
# The test runner's arguments for the kernels $(1), without the tests $(2).
in_guests = $(if $(filter debug,$(1)),--timeout 4500) --kernels $(1) \
	--in-guest $(filter-out $(2),$(GUEST_TESTS))

# The selftests take seconds each to compile. That is a step of its own, because ccache keeps no
# result of a command that also links.
define build_selftest
$(call build,CC)for source in $(filter %.c,$^); do \
	$(CC) $(CPPFLAGS) $(CFLAGS) -std=gnu11 -D_GNU_SOURCE $(WARNINGS) $(GUEST_FLAGS) -pthread $(1) \
		-c $$source -o $@.$${source##*/}.o || exit; done
@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(patsubst %,$@.%.o,$(notdir $(filter %.c,$^))) -pthread $(1)
endef

$(GUEST)/%: tests/kernel/%.c $(GUEST_SUPPORT)
	$(call build_selftest)

$(GUEST)/test_abi_32: tests/kernel/test_abi.c $(GUEST_SUPPORT)
	$(call build_selftest,-m32 -D_FILE_OFFSET_BITS=64)

$(GUEST)/library_%: tests/kernel/library_%.c tests/support/support.c tests/support/system.c $(wildcard tests/support/*.h) \
		$(GUEST_SUPPORT) $(SHARED_LIBRARY)
	$(call link_program,-Iuapi $(TEST_FLAGS) $(shell $(PKG_CONFIG) --cflags --libs cmocka liburing libdrm))

.PHONY: module guest-programs test-kernel
module:
	@tools/vm/build_module.sh '$(KDIR)' $(BUILD)/module
	@echo "Built $(BUILD)/module/tensormem.ko"

guest-programs: all $(GUEST_PROGRAMS) $(GUEST)/hold_buffers

test-kernel:
	$(call set_up,test-kernel)
	$(call prepare_guests,$(KERNELS))
	@CC='$(CC)' $(RUN_TESTS) $(call in_guests,$(KERNELS))
