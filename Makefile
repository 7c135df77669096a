# SPDX-License-Identifier: MIT
# Everything is built under $(BUILD). Each file in mk/ owns one group of targets.

BUILD ?= build
CFLAGS ?= -O2 -g

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-builtin-rules --no-print-directory

include mk/library.mk
include $(filter-out mk/library.mk,$(wildcard mk/*.mk))

.PHONY: all clean
clean:
	rm -rf $(BUILD)
