# SPDX-License-Identifier: MIT
# The example programs, and `make run-vm`. IMAGES= says how many images that classifies.

all: $(addprefix $(BUILD)/bin/,fashion_mnist nvme_to_tensor edu)

NETWORK_SOURCES := $(addprefix examples/,common.c common.h idx.c idx.h network.c network.h)
TRAINING_SOURCES := $(addprefix examples/,fashion_mnist.c checkpoint.c checkpoint.h ranks.h) $(NETWORK_SOURCES)
MAIN_JOB_SOURCES := $(TRAINING_SOURCES) examples/ranks_alone.c
MAIN_JOB_MPI_SOURCES := $(TRAINING_SOURCES) examples/ranks_mpi.c

$(BUILD)/bin/fashion_mnist: $(MAIN_JOB_SOURCES)
$(BUILD)/bin/nvme_to_tensor: examples/nvme_to_tensor.c $(NETWORK_SOURCES)
$(BUILD)/bin/fashion_mnist $(BUILD)/bin/nvme_to_tensor: $(SHARED_LIBRARY)
	$(call link_program,$(shell $(PKG_CONFIG) --cflags --libs zlib))

# It uses the module's ioctls, and nothing of the library.
$(BUILD)/bin/edu: examples/edu.c uapi/tensormem.h
	$(call build,CC)$(CC) $(CPPFLAGS) $(CFLAGS) -std=gnu11 -D_GNU_SOURCE -Iuapi $(WARNINGS) $(LDFLAGS) -o $@ $<

IMAGES ?= 300
FASHION_MNIST := /usr/share/datasets/fashion-mnist
WEIGHTS := $(BUILD)/fashion_mnist.safetensors
TEST_SET_DISK := $(BUILD)/fashion_mnist.img

$(WEIGHTS): | $(BUILD)/bin/fashion_mnist
	@echo "Training the weights on the host, once."
	@$(BUILD)/bin/fashion_mnist --data $(FASHION_MNIST) --save $@

$(TEST_SET_DISK):
	@mkdir -p $(@D)
	@zcat $(FASHION_MNIST)/t10k-images-idx3-ubyte.gz $(FASHION_MNIST)/t10k-labels-idx1-ubyte.gz >$@
	@truncate --size %1M $@

.PHONY: run-vm
run-vm:
	$(call set_up,run-vm)
	@$(MAKE) --silent $(BUILD)/bin/nvme_to_tensor $(BUILD)/bin/tensorctl $(TEST_SET_DISK) $(BUILD)/bin/fashion_mnist
	@$(MAKE) --silent $(WEIGHTS)
	@examples/nvme_in_vm.sh $(BUILD) $(WEIGHTS) $(FASHION_MNIST) $(TEST_SET_DISK) $(IMAGES)
