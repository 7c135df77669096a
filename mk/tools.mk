# SPDX-License-Identifier: MIT
# tensorctl.

TENSORCTL := $(BUILD)/bin/tensorctl

all: $(TENSORCTL)

$(TENSORCTL): $(wildcard tools/tensorctl/*.[ch]) uapi/tensormem.h $(SHARED_LIBRARY)
	$(call link_program,-Iuapi $(shell $(PKG_CONFIG) --cflags --libs jansson))
