# SPDX-License-Identifier: MIT
# Rewrites the record of the public interfaces, which tests/test_abi.py holds them to. It is for a
# release, for an addition, and for a break that has its upgrade step in CHANGELOG.md.

.PHONY: abi
abi: all
	@CC='$(CC)' $(SYSTEM_PYTHON) -B tools/abi.py $(BUILD)
