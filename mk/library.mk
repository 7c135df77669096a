# SPDX-License-Identifier: MIT
# The shared and the static library, and the programs that link to them.

version_part = $(shell sed -n 's/^\#define LT_VERSION_$(1) //p' libtensor/include/libtensor/base.h)
VERSION := $(call version_part,MAJOR).$(call version_part,MINOR).$(call version_part,PATCH)
SONAME := libtensor.so.0

PKG_CONFIG ?= pkg-config
OBJCOPY ?= objcopy
REQUIRES := hwloc numa jansson sleef kissfft-float libdrm

# Begins the command that builds a file. It makes the file's folder and, unless V=1, says just $(1).
build = $(if $(V),,@printf '  %-4s %s\n' $(1) $@;)mkdir -p $(@D);

# Scripts write these from the public prototypes and the op table.
GENERATED := $(BUILD)/obj/generated
PROTOTYPES := tools/prototypes.py libtensor/command/ops.def $(wildcard libtensor/include/*/*.h)
VERSION_SCRIPT := $(GENERATED)/libtensor.map

# Runs the first prerequisite, a Python script, with the arguments $(1). What it prints is the target.
define generate
$(call build,GEN)PYTHONPATH=tools '$(PYTHON)' -B $< $(1) >$@
endef

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	-Wno-missing-field-initializers -Wno-unused-parameter $(if $(WERROR),-Werror)
PUBLIC_FLAGS := -std=gnu11 -D_GNU_SOURCE -Ilibtensor/include $(WARNINGS)
TEST_FLAGS := -iquote tests/support
# A contracted multiply and add would make a result depend on what the compiler could see.
LIBRARY_FLAGS = $(PUBLIC_FLAGS) -Ilibtensor -Ibackends -Iuapi -I$(GENERATED) -fPIC \
	-fvisibility=hidden -pthread -fno-semantic-interposition -ffp-contract=off -fno-math-errno \
	$(shell $(PKG_CONFIG) --cflags $(REQUIRES))
LIBRARY_LIBS = $(shell $(PKG_CONFIG) --libs $(REQUIRES) $(if $(URING),liburing) $(if $(ZIP),libzip)) \
	-lm -pthread

MACHINE := $(shell $(CC) -dumpmachine 2>/dev/null || :)
ISAS := generic $(if $(filter x86_64-%,$(MACHINE)),avx2 avx512) $(if $(filter aarch64-%,$(MACHINE)),neon)
# GCC would clear each view with `rep stos`, which takes longer to start than a small op to run.
TUNING := $(shell $(CC) -mstringop-strategy=libcall -E -x c /dev/null >/dev/null 2>&1 && \
	echo -mstringop-strategy=libcall)
KERNEL_OPTIMIZATION ?= -O3
KERNEL_FLAGS := $(KERNEL_OPTIMIZATION) -fwrapv -Wno-psabi
# GCC 14 takes a vector that is filled lane by lane for an uninitialized one.
KERNEL_FLAGS += $(if $(filter 14,$(shell $(CC) -dumpversion 2>/dev/null)),-Wno-maybe-uninitialized)
ISA_FLAGS_neon := -DISA_IS_neon
ISA_FLAGS_avx2 := -mavx2 -mfma -mf16c
ISA_FLAGS_avx512 := $(ISA_FLAGS_avx2) -mavx512f -mavx512bw -mavx512dq -mavx512vl

# VULKAN= builds as if its headers were missing.
VULKAN := $(shell $(CC) $(CPPFLAGS) -E -include vulkan/vulkan_core.h -include shaderc/shaderc.h \
	-x c /dev/null >/dev/null 2>&1 && echo yes)
NO_VULKAN := backends/vulkan/unavailable.c
LEFT_OUT := $(if $(VULKAN),$(NO_VULKAN),$(filter-out $(NO_VULKAN),$(wildcard backends/vulkan/*.c)))

# ZIP= builds as if libzip were missing.
ZIP := $(shell $(PKG_CONFIG) --exists libzip 2>/dev/null && echo yes)
LEFT_OUT += $(addprefix libtensor/formats/,$(if $(ZIP),no_npz.c,npz_load.c npz_save.c))

# MPI= builds as if Open MPI were missing.
MPI := $(shell $(PKG_CONFIG) --exists ompi-c 2>/dev/null && echo yes)

# ONNX= builds as if nanopb were missing. nanopb comes as an archive, which goes inside.
NANOPB_GENERATOR := $(shell command -v nanopb_generator.py || command -v nanopb_generator)
NANOPB_ARCHIVE := $(wildcard $(shell $(CC) $(LDFLAGS) -print-file-name=libprotobuf-nanopb.a 2>/dev/null))
ONNX := $(and $(NANOPB_GENERATOR),$(NANOPB_ARCHIVE),yes)
NO_ONNX := models/onnx/unavailable.c
ONNX_SOURCES := $(filter-out $(NO_ONNX),$(wildcard models/onnx/*.c models/onnx/*/*.c))
MODEL_SOURCES := $(if $(ONNX),$(ONNX_SOURCES),$(NO_ONNX))
MODEL_OBJECTS := $(MODEL_SOURCES:%.c=$(BUILD)/obj/%.o) $(if $(ONNX),$(GENERATED)/onnx.pb.o)
ARCHIVES := $(if $(ONNX),$(NANOPB_ARCHIVE))

# URING= and NVME= build as if liburing, or libnvme's headers, were missing.
URING := $(shell $(PKG_CONFIG) --exists liburing 2>/dev/null && echo yes)
NVME := $(shell $(CC) $(CPPFLAGS) -E -include nvme/types.h -x c /dev/null >/dev/null 2>&1 && echo yes)
NO_NVME := disk/nvme/unavailable.c
DISK_SOURCES := $(filter-out disk/engine/$(if $(URING),no_uring,uring).c \
	$(if $(NVME),$(NO_NVME),$(filter-out $(NO_NVME),$(wildcard disk/nvme/*.c))),$(wildcard disk/*.c disk/*/*.c))
DISK_OBJECTS := $(DISK_SOURCES:%.c=$(BUILD)/obj/%.o)

KERNEL_SOURCES := $(wildcard backends/cpu/ukernels/*/*.c)
LIBRARY_SOURCES := $(filter-out $(LEFT_OUT),$(wildcard $(foreach top,libtensor backends,$(top)/*/*.c $(top)/*/*/*.c)))
LIBRARY_OBJECTS := $(foreach isa,$(ISAS),$(KERNEL_SOURCES:%.c=$(BUILD)/obj/%.$(isa).o)) \
	$(LIBRARY_SOURCES:%.c=$(BUILD)/obj/%.o) $(MODEL_OBJECTS) $(DISK_OBJECTS)

SHARED_LIBRARY := $(BUILD)/lib/libtensor.so
STATIC_LIBRARY := $(BUILD)/lib/libtensor.a

all: $(SHARED_LIBRARY) $(STATIC_LIBRARY)

$(BUILD)/obj/%.o: %.c mk/library.mk
	$(call build,CC)$(CC) $(CPPFLAGS) $(CFLAGS) $(LIBRARY_FLAGS) $(TUNING) -MMD -MP -c $< -o $@

$(VERSION_SCRIPT): tools/exports.py abi/libtensor.abi $(PROTOTYPES)
	$(call generate,$(VERSION))

$(GENERATED)/operand_names.inc: tools/operand_names.py $(PROTOTYPES)
	$(call generate)

$(BUILD)/obj/libtensor/ops/elementwise/elementwise.o tidy/libtensor/ops/elementwise/elementwise.c: \
	$(GENERATED)/operand_names.inc

# The assembler reads these, unseen by -MMD.
$(BUILD)/obj/backends/gpu/templates.o: $(wildcard backends/gpu/kernels/*.kernel)
$(BUILD)/obj/backends/cuda/compile.o: backends/cuda/dialect.kernel
$(BUILD)/obj/backends/vulkan/math.o: $(wildcard backends/vulkan/math/*.kernel)
$(BUILD)/obj/backends/vulkan/compile.o: backends/vulkan/dialect.kernel

define kernel_rule
$$(BUILD)/obj/%.$(1).o: %.c mk/library.mk
	$$(call build,CC)$$(CC) $$(CPPFLAGS) $$(CFLAGS) $$(LIBRARY_FLAGS) $$(KERNEL_FLAGS) \
		$$(ISA_FLAGS_$(1)) -DISA=$(1) -MMD -MP -c $$< -o $$@
endef
$(foreach isa,$(ISAS),$(eval $(call kernel_rule,$(isa))))

# Worker threads and thread-exit hooks run the library's code, so dlclose() must not unmap it.
$(SHARED_LIBRARY): $(LIBRARY_OBJECTS) $(VERSION_SCRIPT)
	$(call build,LD)$(CC) $(CFLAGS) $(LDFLAGS) -shared -o $@.$(VERSION) $(LIBRARY_OBJECTS) $(ARCHIVES) $(LIBRARY_LIBS) \
		-Wl,-soname,$(SONAME),--version-script=$(VERSION_SCRIPT),-Bsymbolic-functions,-z,nodelete
	@ln -sf libtensor.so.$(VERSION) $(@D)/$(SONAME)
	@ln -sf $(SONAME) $@

# One object whose internal names are local, so that they cannot clash with a program's.
$(STATIC_LIBRARY): $(LIBRARY_OBJECTS)
	@mkdir -p $(@D)
	@$(CC) -r -nostdlib -o $(BUILD)/obj/libtensor.o $^ $(ARCHIVES)
	@$(OBJCOPY) --localize-hidden --wildcard --localize-symbol='pb_*' $(BUILD)/obj/libtensor.o
	$(call build,AR)$(AR) rcs $@ $(BUILD)/obj/libtensor.o

# RUNPATH= leaves it to the loader to find the library, as in the system's own folders it does.
RUNPATH := -Wl,-rpath,'$$ORIGIN/../lib'

# Links the C files among the prerequisites, which see the public headers only, and the libraries $(1).
define link_program
$(call build,CC)$(CC) $(CPPFLAGS) $(CFLAGS) $(PUBLIC_FLAGS) $(LDFLAGS) -o $@ $(filter %.c %.o,$^) \
	-L$(BUILD)/lib $(RUNPATH) -ltensor -lm -pthread $(1)
endef

-include $(LIBRARY_OBJECTS:.o=.d)
