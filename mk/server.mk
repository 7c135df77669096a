# SPDX-License-Identifier: MIT
# tensor-server, `make serve`, and the server's benchmark and soak. ARGS= passes options to those.

SERVER_PROGRAM := $(BUILD)/bin/tensor-server
SERVER_REQUIRES := libmicrohttpd jansson zlib
SERVER_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard server/*.c))
server_flags = $(shell $(PKG_CONFIG) --$(1) $(SERVER_REQUIRES))

# SERVER= builds and installs as if libmicrohttpd were missing.
SERVER := $(and $(ONNX),$(shell $(PKG_CONFIG) --exists $(SERVER_REQUIRES) 2>/dev/null && echo yes))

.PHONY: server
all: server
server: $(if $(SERVER),$(SERVER_PROGRAM))

# The server sees the library's public headers only.
$(SERVER_OBJECTS): $(BUILD)/obj/%.o: %.c mk/server.mk
	$(call build,CC)$(CC) $(CPPFLAGS) $(CFLAGS) $(PUBLIC_FLAGS) $(call server_flags,cflags) \
		-pthread -MMD -MP -c $< -o $@

$(SERVER_PROGRAM): $(SERVER_OBJECTS) $(SHARED_LIBRARY)
	$(call link_program,$(call server_flags,libs))

PORT ?= 8000
# The ids are those of the sentence "hello world".
SAMPLE_REQUEST := {"inputs": [ \
	{"name": "input_ids", "datatype": "INT64", "shape": [1, 4], "data": [101, 7592, 2088, 102]}, \
	{"name": "attention_mask", "datatype": "INT64", "shape": [1, 4], "data": [1, 1, 1, 1]}, \
	{"name": "token_type_ids", "datatype": "INT64", "shape": [1, 4], "data": [0, 0, 0, 0]}]}

.PHONY: serve bench-server soak-server
serve: $(BUILD)/run-model/installed
	$(call set_up,serve)
	@$(MAKE) --silent $(SERVER_PROGRAM)
	@model=$$($(<D)/bin/python -c 'from huggingface_hub import hf_hub_download as download; \
		print(download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))') && \
		printf "Try:\n  curl http://127.0.0.1:%s/v2/models/minilm/infer -d '%s'\n" $(PORT) '$(SAMPLE_REQUEST)' && \
		exec $(SERVER_PROGRAM) --model minilm="$$model" --batch 32 --port $(PORT) $(ARGS)

$(BUILD)/bench/http_load: bench/http_load.c
	$(call build,CC)$(CC) $(CPPFLAGS) $(CFLAGS) $(PUBLIC_FLAGS) $(LDFLAGS) -o $@ $<

$(BUILD)/bench/bare_server: bench/bare_server.c
	$(call build,CC)$(CC) $(CPPFLAGS) $(CFLAGS) $(PUBLIC_FLAGS) $(LDFLAGS) -o $@ $< $(call server_flags,libs)

# The peer has a virtual environment of its own, which mk/onnx.mk makes.
SERVER_PEERS := $(BUILD)/bench-server
$(SERVER_PEERS)/installed: bench/server_requirements.txt

bench-server soak-server: $(SERVER_PEERS)/installed
	$(call set_up,bench-server)
	@$(MAKE) --silent python $(SERVER_PROGRAM) $(addprefix $(BUILD)/bench/,http_load bare_server)
	@PYTHONPATH=$(BUILD)/python $(SERVER_PEERS)/bin/python -B \
		bench/server$(if $(filter soak%,$@),_soak).py --build $(BUILD) $(ARGS)

-include $(SERVER_OBJECTS:.o=.d)
