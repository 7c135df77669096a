# SPDX-License-Identifier: MIT
# The formatters and linters. `make tidy/<file>` runs clang-tidy on one file.

sources_named = $(sort $(shell find $(wildcard libtensor backends disk models mpi server examples bench python tests tools) -name '$(1)'))
TIDY_TARGETS := $(addprefix tidy/,$(call sources_named,*.c))
LINT_TOOLS := $(BUILD)/lint-tools

# Kernels are checked as they are compiled for the widest instruction set.
KERNEL_TIDY_FLAGS = $(ISA_FLAGS_$(lastword $(ISAS))) -DISA=$(lastword $(ISAS))

.PHONY: lint lint-format lint-shell lint-python lint-tidy lint-checkpatch lint-sparse $(TIDY_TARGETS)
lint:
	$(call set_up,lint)
	@$(MAKE) --keep-going --output-sync lint-format lint-shell lint-python lint-tidy \
		lint-checkpatch lint-sparse

lint-format:
	@clang-format --dry-run --Werror $(call sources_named,*.[ch])

lint-shell:
	@shellcheck .ci/run $(call sources_named,*.sh)

PYTHON_SOURCES = setup.py $(call sources_named,*.py) $(call sources_named,*.pyi)

# mypy checks the package in $(BUILD), where the generated files lie beside the written ones.
lint-python: $(LINT_TOOLS)/installed
	@$(MAKE) --silent $(PACKAGE_FILES) $(GENERATED_PACKAGE_FILES)
	@$(LINT_TOOLS)/bin/ruff check --quiet --no-cache $(PYTHON_SOURCES)
	@$(LINT_TOOLS)/bin/ruff format --quiet --no-cache --diff $(PYTHON_SOURCES)
	@$(LINT_TOOLS)/bin/mypy --no-error-summary --cache-dir $(LINT_TOOLS)/mypy-cache \
		$(filter %.py,$(PACKAGE_FILES)) $(GENERATED_PACKAGE_FILES) \
		$(filter-out tests/% python/%,$(PYTHON_SOURCES))

lint-tidy: $(TIDY_TARGETS)

$(TIDY_TARGETS): tidy/%:
	@CC='$(CC)' tools/tidy.sh $* $(LIBRARY_FLAGS) \
		$(if $(filter mpi/% tests/mpi/% %_mpi.c,$*),$(MPI_FLAGS)) \
		$(if $(filter disk/%,$*),$(DISK_FLAGS)) \
		$(if $(filter models/%,$*),$(MODEL_FLAGS)) \
		$(if $(filter tests/%,$*),$(TEST_FLAGS)) \
		$(if $(filter python/%,$*),$(PYTHON_FLAGS)) \
		$(if $(filter tests/kernel/%,$*),$(GUEST_FLAGS)) \
		$(if $(filter $*,$(KERNEL_SOURCES)),$(KERNEL_TIDY_FLAGS))

# kmod/ and uapi/ are in the kernel's style, and get the kernel's checkers.
lint-checkpatch:
	@'$(LINUX_SOURCE)/scripts/checkpatch.pl' --no-tree --strict --quiet --terse --show-types \
		--no-summary --file $(wildcard kmod/*.[ch] uapi/*.h)

lint-sparse:
	@tools/vm/build_module.sh "$$(tools/vm/kernel.sh $(firstword $(STOCK_KERNELS)))/build" $(BUILD)/sparse \
		C=2 CF=-Wsparse-error KCFLAGS=-Werror

$(LINT_TOOLS)/installed: tools/lint-requirements.txt
	@$(SYSTEM_PYTHON) -m venv $(@D)
	@$(@D)/bin/pip install --quiet --no-cache-dir --disable-pip-version-check -r $<
	@touch $@
