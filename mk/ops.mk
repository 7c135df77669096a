# SPDX-License-Identifier: MIT
# What is made from the op table: its reference page, and the exhaustive check of its bounds.

OP_TABLE := libtensor/command/ops.def
FUNCTIONS ?= exp log log1p tanh erf sigmoid gelu silu

$(BUILD)/tools/op_reference: tools/op_reference.c $(OP_TABLE)
	$(call build,CC)$(CC) $(CPPFLAGS) $(CFLAGS) $(PUBLIC_FLAGS) $(LDFLAGS) -o $@ $<

$(BUILD)/tests/sweep: tests/ops/elementwise/sweep.c tests/support/op_table.h $(OP_TABLE) $(SHARED_LIBRARY)
	$(call link_program,$(TEST_FLAGS))

.PHONY: docs sweep
docs: $(BUILD)/tools/op_reference
	@$< >$(BUILD)/ops.md && cp $(BUILD)/ops.md docs/ops.md
	@PYTHONPATH=tools '$(PYTHON)' -B tools/onnx_operators.py >$(BUILD)/operators.md && \
		cp $(BUILD)/operators.md docs/operators.md

# LT_CPU_ISA chooses the instruction set.
sweep: $(BUILD)/tests/sweep
	@$< $(FUNCTIONS)

test-build: $(BUILD)/tests/sweep
