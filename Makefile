# SPDX-License-Identifier: MIT
# Everything is built under $(BUILD). Each file in mk/ owns one group of targets.

BUILD ?= build
CFLAGS ?= -O2 -g

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-builtin-rules --no-print-directory

# Use every core unless -j says otherwise.
ifeq ($(MAKELEVEL)$(filter -j%,$(MAKEFLAGS)),0)
MAKEFLAGS += -j$(shell nproc)
endif

# These goals take turns. Each builds in a make of its own, which is parallel, and which looks for
# the compiler and the libraries only after they have been installed.
ifneq ($(filter clean setup ci run run-model run-vm serve bench-server soak-server test test-onnx test-sklearn bench-analysis test-deep test-arm test-kernel test-packages test-debian13 deb fuzz coverage lint bench bench-models bench-training bench-disk gpu-kit test-gpu bench-gpu,$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif

# These say which parts can be built, so the others come after them.
FIRST := mk/library.mk mk/server.mk
include $(FIRST) $(filter-out $(FIRST),$(wildcard mk/*.mk))

.PHONY: all clean
clean:
	rm -rf $(BUILD)
