# SPDX-License-Identifier: MIT
# The library's line coverage under the tests of `make test` that need no virtual machine.

COVERED := $(BUILD)/coverage
COVERAGE_FLAGS := -Og --coverage -fprofile-update=atomic

.PHONY: coverage
coverage:
	$(call set_up,coverage)
	@find $(wildcard $(COVERED)) /dev/null -name '*.gcda' -delete
	@$(MAKE) BUILD=$(COVERED) CFLAGS='$(COVERAGE_FLAGS)' KERNEL_OPTIMIZATION= STOCK_KERNELS= \
		PYTEST_PATHS='python/tests tests/mpi/test_ranks.py' test
	@gcovr --print-summary --output $(COVERED)/lines.txt --filter '(libtensor|backends|models|mpi)/' $(COVERED)/obj
