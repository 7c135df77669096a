# SPDX-License-Identifier: MIT
# Debian 12's libshaderc.so cannot be loaded: it is not linked to glslang, and it holds the SPIR-V
# writer of an older one. Where glslang is installed as archives, the build links them into a library
# that lies beside libtensor, brings shaderc in with it, and overrides that writer.

GLSLANG_ARCHIVES := $(foreach name,glslang MachineIndependent GenericCodeGen OSDependent \
	OGLCompiler SPIRV-Tools-opt SPIRV-Tools,lib$(name).a)
has_archives = $(shell for name in libshaderc.so.1 libSPIRV.a $(GLSLANG_ARCHIVES); do \
	test -f "$$($(CC) -print-file-name=$$name)" || exit 0; done; echo yes)
OWN_SHADERC := $(if $(VULKAN),$(if $(has_archives),$(BUILD)/lib/libtensor-shaderc.so))

ifneq ($(OWN_SHADERC),)
$(SHARED_LIBRARY) $(STATIC_LIBRARY): | $(OWN_SHADERC)

$(OWN_SHADERC): mk/vulkan.mk
	$(call build,LD)$(CC) $(LDFLAGS) -shared -s -o $@ -Wl,-soname,$(@F) \
		-Wl,-Bsymbolic,--no-allow-shlib-undefined,--no-as-needed \
		-Wl,--whole-archive -l:libSPIRV.a -Wl,--no-whole-archive -l:libshaderc.so.1 \
		-Wl,--start-group $(addprefix -l:,$(GLSLANG_ARCHIVES)) -Wl,--end-group \
		-l:libstdc++.so.6 -lm -pthread

python: $(BUILD)/python/libtensor/$(notdir $(OWN_SHADERC))
$(BUILD)/python/libtensor/$(notdir $(OWN_SHADERC)): $(OWN_SHADERC)
	@install -D $< $@
endif

# It has the loader's name, and finds the real one under the name that is meant for linking.
VULKAN_SHIM := $(BUILD)/vulkan-shim/libvulkan.so.1
DRIVER_TEST := $(BUILD)/tests/vulkan_driver
SHIM_TESTS = $(DRIVER_TEST) $(GPU_ONLY_TESTS)

$(VULKAN_SHIM): tests/backends/vulkan/shim.c tests/backends/vulkan/shim.h
	$(call build,CC)$(CC) -O1 -g $(PUBLIC_FLAGS) -fPIC -shared -o $@ $< -Wl,-soname,$(@F)

$(DRIVER_TEST): $(addprefix $(BUILD)/tests/,test_driver.o support.o system.o) $(VULKAN_SHIM) \
		$(SHARED_LIBRARY)
	$(call link_program,$(VULKAN_SHIM) $(shell $(PKG_CONFIG) --libs cmocka liburing))

test-build: $(if $(VULKAN),$(DRIVER_TEST))
