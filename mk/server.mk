# SPDX-License-Identifier: MIT
# The model server, its load client, their tests and their benchmark. ARGS= passes options to that.

SERVER_PROGRAMS := $(addprefix $(BUILD)/bin/,tensor_server load_client)
SERVER_SHARED := $(wildcard examples/common.[ch] examples/models/*.[ch] examples/server/*.h) \
	$(addprefix examples/server/,sockets.c protocol.c)

all: $(SERVER_PROGRAMS)

$(BUILD)/bin/tensor_server: $(addprefix examples/server/,connection.c instance.c listen.c loop.c main.c request.c) \
		$(SERVER_SHARED) $(SHARED_LIBRARY)
	$(call link_program)

$(BUILD)/bin/load_client: examples/server/load_client.c $(SERVER_SHARED) $(SHARED_LIBRARY)
	$(call link_program,$(shell $(PKG_CONFIG) --cflags --libs jansson))

$(BUILD)/tests/count_allocations.so: tests/server/count_allocations.c tests/support/counted_heap.h
	$(call build,CC)$(CC) -O2 $(PUBLIC_FLAGS) $(TEST_FLAGS) -fPIC -shared -o $@ $<

test-build: $(BUILD)/tests/count_allocations.so

.PHONY: bench-server
bench-server:
	$(call set_up,bench)
	@$(MAKE) --silent $(SERVER_PROGRAMS) $(TEST_PACKAGES)/installed
	@PYTHONPATH=$(TEST_PACKAGES) $(SYSTEM_PYTHON) -B bench/server.py --build $(BUILD) $(ARGS)
