# SPDX-License-Identifier: MIT
# The ONNX runtime, which mk/library.mk links into the library. It sees the public headers only.

# Later releases of nanopb, such as Debian 13's, put its headers in a folder of their own.
MODEL_FLAGS = -Imodels -I$(GENERATED) -isystem $(dir $(NANOPB_GENERATOR))../include/nanopb
READER_SOURCES := $(wildcard models/onnx/read/*.c)

define compile_model
$(call build,CC)$(CC) $(CPPFLAGS) $(CFLAGS) $(PUBLIC_FLAGS) $(MODEL_FLAGS) -fPIC \
	-fvisibility=hidden -fno-semantic-interposition -ffp-contract=off -MMD -MP -c $< -o $@
endef

$(MODEL_SOURCES:%.c=$(BUILD)/obj/%.o): $(BUILD)/obj/%.o: %.c mk/onnx.mk
	$(compile_model)

$(GENERATED)/onnx.pb.o: $(GENERATED)/onnx.pb.c mk/onnx.mk
	$(compile_model)

# The generator is a script of the system's Python, which pip's build environment would mislead.
$(GENERATED)/onnx.pb.c $(GENERATED)/onnx.pb.h &: models/onnx/read/onnx.proto models/onnx/read/onnx.options
	$(call build,GEN)env -u PYTHONPATH $(NANOPB_GENERATOR) --quiet -I $(<D) -D $(GENERATED) $(<F)

$(READER_SOURCES:%.c=$(BUILD)/obj/%.o) $(READER_SOURCES:%=tidy/%): $(GENERATED)/onnx.pb.h

# Each of these has a virtual environment of its own, for the Python packages that only it needs.
$(BUILD)/run-model/installed: examples/requirements.txt
$(BUILD)/test-onnx/installed: tests/models/requirements.txt
$(BUILD)/test-sklearn/installed: tests/sklearn/requirements.txt
$(addprefix $(BUILD)/,run-model/installed test-onnx/installed test-sklearn/installed) $(SERVER_PEERS)/installed: | setup
	@echo "Installing $< in $(@D)"
	@$(SYSTEM_PYTHON) -m venv $(@D)
	@$(@D)/bin/python -m pip install --quiet --no-compile --disable-pip-version-check --requirement $<
	@touch $@

.PHONY: run-model test-onnx
run-model: $(BUILD)/run-model/installed
	$(call set_up,run-model)
	@$(MAKE) --silent python
	@PYTHONPATH=$(BUILD)/python $(<D)/bin/python -B examples/rank_sentences.py $(ARGS)

test-onnx: $(BUILD)/test-onnx/installed
	$(call set_up,test-onnx)
	@$(MAKE) --silent python
	@PYTHONPATH=$(BUILD)/python:bench $(<D)/bin/python -B -m pytest -p no:cacheprovider --quiet -rsP \
		tests/models $(ARGS)
