# SPDX-License-Identifier: MIT
# Debian 12's libshaderc.so cannot be loaded, since it is not linked to glslang and SPIRV-Tools.
# Where those are installed as archives, the build links them into one that lies beside the library.

SHADERC_ARCHIVES := $(foreach name,shaderc_combined glslang MachineIndependent GenericCodeGen \
	OSDependent OGLCompiler SPIRV SPIRV-Tools-opt SPIRV-Tools,lib$(name).a)
has_archives = $(shell for name in $(SHADERC_ARCHIVES); do \
	test -f "$$($(CC) -print-file-name=$$name)" || exit 0; done; echo yes)
OWN_SHADERC := $(if $(VULKAN),$(if $(has_archives),$(BUILD)/lib/libtensor-shaderc.so))

ifneq ($(OWN_SHADERC),)
$(SHARED_LIBRARY) $(STATIC_LIBRARY): | $(OWN_SHADERC)

$(OWN_SHADERC): backends/vulkan/shaderc.map
	@mkdir -p $(@D)
	$(call quiet,LD)$(CC) -shared -s -o $@ -Wl,--version-script=$<,-z,defs,--gc-sections \
		-Wl,--undefined=shaderc_compile_into_spv,--start-group \
		$(addprefix -l:,$(SHADERC_ARCHIVES)) -Wl,--end-group -l:libstdc++.so.6 -lm -pthread

python: $(BUILD)/python/libtensor/$(notdir $(OWN_SHADERC))
$(BUILD)/python/libtensor/$(notdir $(OWN_SHADERC)): $(OWN_SHADERC)
	@install -D $< $@
endif
