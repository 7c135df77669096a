# SPDX-License-Identifier: MIT
# The Python package, in $(BUILD)/python. The extension holds the whole library and uses the stable
# ABI, so the folder can be moved, and serves every Python from 3.11 on. A free-threaded Python has no
# stable ABI, and gets an extension of its own, which can lie beside that one.

PYTHON ?= $(or $(SYSTEM_PYTHON),/usr/bin/python3)
PYTHON_INCLUDE := $(shell '$(PYTHON)' -c \
	'import sys, sysconfig; sys.version_info < (3, 11) or print(sysconfig.get_path("include"))' 2>/dev/null)
PYTHON_FLAGS := -isystem '$(PYTHON_INCLUDE)'
HAS_PYTHON_HEADERS := $(shell test -f '$(PYTHON_INCLUDE)/Python.h' && echo yes)
# Such as cpython-313t-x86_64-linux-gnu, where the t means free-threaded.
PYTHON_ABI := $(shell '$(PYTHON)' -c 'import sysconfig; print(sysconfig.get_config_var("SOABI"))' 2>/dev/null)

PACKAGE := $(BUILD)/python/libtensor
EXTENSION := $(PACKAGE)/_core.$(if $(findstring t,$(word 2,$(subst -, ,$(PYTHON_ABI)))),$(PYTHON_ABI),abi3).so
EXTENSION_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.$(PYTHON_ABI).o,$(wildcard python/src/*.c))
PACKAGE_FILES := $(addprefix $(BUILD)/,$(wildcard $(addprefix python/libtensor/,*.py */*.py py.typed)))
GENERATED_PACKAGE_FILES := $(addprefix $(PACKAGE)/,_core.pyi _rows.py _table.py)
GENERATED_ROWS := $(GENERATED)/function_rows.inc $(GENERATED)/elementwise_rows.inc

.PHONY: python test-python
python: $(EXTENSION) $(PACKAGE_FILES) $(GENERATED_PACKAGE_FILES)
all: $(if $(HAS_PYTHON_HEADERS),python)

# Said before minutes are spent on the library.
ifeq ($(MAKECMDGOALS),python)
$(if $(HAS_PYTHON_HEADERS),,$(error The package needs the headers of Python 3.11 or later (python3-dev)))
$(if $(shell $(PKG_CONFIG) --exists $(REQUIRES) && echo yes),,\
	$(error The package needs pkg-config and the development files of $(REQUIRES)))
endif

$(GENERATED_PACKAGE_FILES) $(GENERATED_ROWS): tools/bindings.py tools/function_table.py \
		$(wildcard python/src/*.def) python/src/core.pyi python/libtensor/_keywords.py $(PROTOTYPES)
	$(call generate,$(@F))

$(foreach name,functions elementwise,$(BUILD)/obj/python/src/$(name).$(PYTHON_ABI).o tidy/python/src/$(name).c): \
	$(GENERATED_ROWS)

$(BUILD)/obj/python/src/distributed.$(PYTHON_ABI).o tidy/python/src/distributed.c: \
	PYTHON_FLAGS += $(if $(MPI),-DHAS_OPEN_MPI $(MPI_FLAGS))

# The extension sees the library's public headers only.
$(BUILD)/obj/python/%.$(PYTHON_ABI).o: python/%.c mk/python.mk
	$(call build,CC)$(CC) $(CPPFLAGS) $(CFLAGS) $(PUBLIC_FLAGS) $(PYTHON_FLAGS) -I$(GENERATED) \
		-fPIC -fvisibility=hidden -fno-plt -pthread -MMD -MP -c $< -o $@

$(EXTENSION): $(EXTENSION_OBJECTS) $(if $(MPI),$(EXTENSION_MPI)) $(STATIC_LIBRARY)
	$(call build,LD)$(CC) $(CFLAGS) $(LDFLAGS) -shared -o $@ $^ $(LIBRARY_LIBS) \
		-Wl,--exclude-libs,ALL,-z,nodelete

$(PACKAGE_FILES): $(BUILD)/%: %
	@install -D -m 644 $< $@

# Where pip fails, the tests that need these are skipped, and the next run tries again. The NumPy
# that pip brings along is removed, since it would hide the one that Debian's PyTorch was built for.
TEST_PACKAGES := $(BUILD)/test-packages/$(PYTHON_ABI)
$(TEST_PACKAGES)/installed: python/tests/requirements.txt
	@rm -rf $(@D)
	@'$(PYTHON)' -m pip install --quiet --no-compile --no-cache-dir --disable-pip-version-check \
		--root-user-action=ignore --no-warn-conflicts --retries 1 --only-binary :all: \
		--target $(@D) --requirement $< && rm -rf $(@D)/numpy* && \
		touch $@ || echo "Could not install $<. Going on without the tests that need it." >&2

test-build: $(TEST_PACKAGES)/installed
PYTEST_PATHS += python/tests

# The package's tests alone, on the interpreter PYTHON=.
test-python: python $(TEST_PACKAGES)/installed
	@'$(PYTHON)' -B tools/run_tests.py --build $(BUILD) --pytest python/tests

-include $(EXTENSION_OBJECTS:.o=.d)
