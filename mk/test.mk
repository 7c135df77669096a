# SPDX-License-Identifier: MIT
# The tests.

C_TESTS := $(patsubst tests/%.c,$(BUILD)/tests/%,$(wildcard tests/test_*.c))

$(BUILD)/tests/%: tests/%.c tests/support.c $(wildcard tests/*.h) $(SHARED_LIBRARY)
	$(call link_program,$(shell $(PKG_CONFIG) --cflags --libs cmocka liburing))
