# SPDX-License-Identifier: MIT
# The NEON kernels' tests, cross-built for qemu-user. Debian's cross GCC would displace gcc-multilib.

ARM_TESTS = $(call built_for,arm,$(call tests_named,accuracy attention attention_cache cast conv \
	conv_methods conv_typed divide index linear map matmul norm pool quantize reduce scan sort \
	special_values training windows))

.PHONY: arm-build test-arm
# Without the tools or the libraries it builds nothing, and the runner counts the skips.
arm-build:
	$(call set_up,test-arm)
	@root=$$(tools/arm_root.sh) || exit $$(($$? != 77)); \
	PKG_CONFIG_SYSROOT_DIR=$$root PKG_CONFIG_LIBDIR=$$root/usr/lib/aarch64-linux-gnu/pkgconfig \
		$(MAKE) --silent BUILD=$(BUILD)/arm CC="clang --target=aarch64-linux-gnu --sysroot=$$root" \
		CFLAGS=-O2 KERNEL_OPTIMIZATION= LDFLAGS=-fuse-ld=lld $(ARM_TESTS)

test-arm: arm-build
	@$(RUN_TESTS) --on-arm $(ARM_TESTS)
