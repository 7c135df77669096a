# SPDX-License-Identifier: MIT
# Debian's packages, in $(BUILD)/deb, and Python's, in $(BUILD)/dist.

.PHONY: version deb wheel test-packages test-debian13
version:
	@echo $(VERSION)

deb:
	@tools/make_deb.sh $(BUILD)/deb $(if $(MPI),,pkg.libtensor.nompi)

wheel: python
	@'$(PYTHON)' -c 'import setuptools, wheel' 2>/dev/null || \
		{ echo "make wheel needs python3-setuptools and python3-wheel." >&2; exit 1; }
	@for kind in sdist wheel; do BUILD=$(BUILD) '$(PYTHON)' -B -c "from setuptools import build_meta; \
		build_meta.build_$$kind('$(BUILD)/dist', {'--global-option': '--quiet'})" || exit; done
	@ls $(BUILD)/dist/*

test-packages:
	@tests/packages/in_fresh_root.sh --check
	$(call set_up,test-packages)
	@$(MAKE) deb
	@tests/packages/in_fresh_root.sh $(BUILD)/deb/*.deb

# GOALS= names other targets to make there.
GOALS ?= test
test-debian13:
	$(call set_up,test-debian13)
	@tools/in_debian13.sh $(BUILD)/debian13 make WERROR=$(WERROR) $(GOALS)
