# SPDX-License-Identifier: MIT
# The main job. ARGS= passes options to it.

.PHONY: run
run: setup
	@$(MAKE) --silent $(BUILD)/bin/fashion_mnist
	@$(BUILD)/bin/fashion_mnist $(ARGS)
