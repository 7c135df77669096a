# SPDX-License-Identifier: MIT
# Rewrites the record of the public interfaces, which tests/test_abi.py holds them to. It is for a
# release, and for a change that old programs cannot notice, such as a field at an options' end.

.PHONY: abi
abi: all
	@CC='$(CC)' $(SYSTEM_PYTHON) -B tools/abi.py $(BUILD)
