# SPDX-License-Identifier: MIT
# What .ci/run makes: the targets in CHECKS=, side by side. They share make's job slots, so that
# one's work fills the cores that another leaves idle. Each has its log in $(BUILD)/ci.

.PHONY: ci
# What several of them need is built first, so that no two build it at once. If that fails, each
# meets the failure again and reports it.
ci:
	@mkdir -p $(BUILD)/ci
	-@$(MAKE) --silent test-build
	-$(call prepare_guests)
	@$(MAKE) $(CHECKS:%=ci/%)

ci/%:
	@{ $(MAKE) $*; echo "exit status $$?"; } 2>&1 | tee $(BUILD)/ci/$*.log | sed -u 's/^/$*: /'
