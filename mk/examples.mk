# SPDX-License-Identifier: MIT
# The example programs.

all: $(BUILD)/bin/fashion_mnist $(if $(wildcard examples/edu.c),$(BUILD)/bin/edu)

$(BUILD)/bin/fashion_mnist: $(addprefix examples/,fashion_mnist.c idx.c idx.h network.c network.h) $(SHARED_LIBRARY)
	$(call link_program,$(shell $(PKG_CONFIG) --cflags --libs zlib))

# It uses the module's ioctls, and nothing of the library.
$(BUILD)/bin/edu: examples/edu.c uapi/tensormem.h
	@mkdir -p $(@D)
	$(call quiet,CC)$(CC) $(CPPFLAGS) $(CFLAGS) -std=gnu11 -D_GNU_SOURCE -Iuapi $(WARNINGS) $(LDFLAGS) -o $@ $<
