# SPDX-License-Identifier: MIT
# The benchmarks. BENCH=word picks cases; PEER_PYTHON names a Python that has bench/requirements.txt.

PEERS := $(BUILD)/peers
PEER_PYTHON ?= $(PEERS)/bin/python

# Debian's own PyTorch and NumPy are too old to be fair peers.
$(PEERS)/installed: bench/requirements.txt | setup
	@echo "Installing the peers in $(PEERS): several GiB, once. PEER_PYTHON= uses yours instead."
	$(SYSTEM_PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet --no-compile --requirement $<
	@touch $@

BENCH_MODELS := $(wildcard examples/common.[ch] examples/models/*.[ch])

$(BUILD)/bench/libnative.so: $(addprefix bench/,native.c limits.c native.h) $(BENCH_MODELS) $(SHARED_LIBRARY)
	$(call link_program,-O2 -fPIC -shared -fopenmp)

$(BUILD)/bench/first_answer: bench/first_answer.c $(BENCH_MODELS) $(SHARED_LIBRARY)
	$(call link_program)

test-build: $(BUILD)/bench/first_answer

.PHONY: bench-build
bench-build: python $(BUILD)/bin/fashion_mnist $(addprefix $(BUILD)/bench/,libnative.so first_answer)

# The build comes after the set-up, whose packages it needs.
.PHONY: bench
bench: setup $(if $(filter $(PEERS)/bin/python,$(PEER_PYTHON)),$(PEERS)/installed)
	$(call set_up,bench)
	@$(MAKE) bench-build
	@$(PEER_PYTHON) -B bench/run.py --build $(BUILD) $(BENCH)
	$(if $(BENCH),,@$(PEER_PYTHON) -B bench/sweep.py --build $(BUILD))
	$(if $(BENCH),,@$(MAKE) bench-server)

# Real ONNX models. The first run downloads about 3 GiB, and exports 4 GiB more into $(BUILD)/models.
.PHONY: bench-models
bench-models: setup $(if $(filter $(PEERS)/bin/python,$(PEER_PYTHON)),$(PEERS)/installed)
	$(call set_up,bench)
	@$(MAKE) python $(BUILD)/bin/tensorctl
	@$(PEER_PYTHON) -B bench/model_runs.py --build $(BUILD) $(BENCH)

# Training steps against PyTorch. The first run takes minutes more, for torch.compile to fill its cache.
.PHONY: bench-training
bench-training: setup $(if $(filter $(PEERS)/bin/python,$(PEER_PYTHON)),$(PEERS)/installed)
	$(call set_up,bench)
	@$(MAKE) python
	@$(PEER_PYTHON) -B bench/training.py --build $(BUILD) $(BENCH)

.PHONY: bench-ranks
bench-ranks: python
	@'$(PYTHON)' -B bench/ranks.py --build $(BUILD) $(BENCH)

# Reading from a disk. It writes 3 GiB in $(BUILD), and then deletes that. BENCH='--folder DIR' chooses the disk.
.PHONY: bench-disk
bench-disk: setup $(if $(filter $(PEERS)/bin/python,$(PEER_PYTHON)),$(PEERS)/installed)
	$(call set_up,bench-disk)
	@$(MAKE) python
	@$(PEER_PYTHON) -B bench/disk.py --build $(BUILD) $(BENCH)
