# SPDX-License-Identifier: MIT
# The fuzzers. `make test-deep` runs a short seeded round; `make fuzz` runs each for FUZZ_SECONDS=.
# Only the parsers are instrumented: they are linked with the ordinary objects of the rest.

FUZZ := $(BUILD)/fuzz
FUZZERS := $(patsubst tests/fuzz/%.c,$(FUZZ)/%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZERS := $(filter-out $(if $(SERVER),,%_server),$(FUZZERS))
FUZZ_FLAGS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_SECONDS ?= 600

fuzzed = $(patsubst %.c,$(FUZZ)/obj/%.o,$(1))
PARSER_SOURCES := $(filter-out $(LEFT_OUT),$(wildcard libtensor/formats/*.c)) \
	$(addprefix libtensor/core/,error.c shape.c) $(MODEL_SOURCES)

$(FUZZ)/obj/%.o: %.c mk/fuzz.mk
	$(call build,CC)clang $(CPPFLAGS) $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link $(LIBRARY_FLAGS) \
		$(MODEL_FLAGS) -MMD -MP -c $< -o $@

$(FUZZERS): $(FUZZ)/%: $(call fuzzed,tests/fuzz/%.c tests/fuzz/file.c $(PARSER_SOURCES)) \
		$(filter-out $(PARSER_SOURCES:%.c=$(BUILD)/obj/%.o),$(LIBRARY_OBJECTS))
	$(call build,LD)clang $(FUZZ_FLAGS) -fsanitize=fuzzer -o $@ $^ $(ARCHIVES) $(LIBRARY_LIBS) -lz \
		$(foreach name,mmap munmap $(WRAPPED),-Xlinker --wrap=$(name))

$(call fuzzed,$(wildcard models/onnx/read/*.c)): $(GENERATED)/onnx.pb.h
$(FUZZ)/fuzz_idx: $(call fuzzed,examples/idx.c)
$(FUZZ)/fuzz_idx: WRAPPED := errx gzopen gzclose
$(FUZZ)/fuzz_server: $(call fuzzed,$(patsubst %,server/%.c,answer base blocks body config elements inference routes))
$(FUZZ)/fuzz_server: LIBRARY_LIBS += $(call server_flags,libs)

.PHONY: fuzzers fuzz
# Without clang's runtime it builds nothing, and the tests count the skips.
fuzzers:
	@$(if $(wildcard $(shell clang -print-runtime-dir 2>/dev/null)/libclang_rt.fuzzer*),\
		$(MAKE) --silent $(FUZZERS),:)

fuzz:
	$(call set_up,test-deep)
	@$(MAKE) fuzzers
	@BUILD=$(BUILD) FUZZ_SECONDS=$(FUZZ_SECONDS) $(FIXED_ADDRESSES) $(SYSTEM_PYTHON) -B -m pytest \
		-p no:cacheprovider --quiet --capture=no -rs tests/fuzz
	$(call prepare_guests,debug)
	@CC='$(CC)' tools/vm.sh --build $(BUILD) --kernel debug --timeout $$(($(FUZZ_SECONDS) + 1200)) -- bash -ec \
		'while ((SECONDS < $(FUZZ_SECONDS))); do TEST_SEED=$$SRANDOM "$$BUILD"/guest/test_random_calls; done'

-include $(wildcard $(FUZZ)/obj/*/*.d $(FUZZ)/obj/*/*/*.d $(FUZZ)/obj/*/*/*/*.d)
