# SPDX-License-Identifier: MIT
# libtensor-mpi, the main job for several ranks, and their tests: all only where MPI is set.

MPI_SONAME := libtensor-mpi.so.0
MPI_LIBRARY := $(BUILD)/lib/libtensor-mpi.so
MPI_HEADER := mpi/include/libtensor/mpi.h
MPI_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard mpi/*.c))
MPI_FLAGS = -Impi/include $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags ompi-c hwloc))
MPI_LIBS = $(shell $(PKG_CONFIG) --libs ompi-c hwloc)
MPI_TESTS := $(addprefix $(BUILD)/tests/mpi/,ops graphs threads large)

# It sees libtensor's public headers only.
$(BUILD)/obj/mpi/%.o: mpi/%.c mk/mpi.mk
	$(call build,CC)$(CC) $(CPPFLAGS) $(CFLAGS) $(PUBLIC_FLAGS) $(MPI_FLAGS) -fPIC -fvisibility=hidden \
		-MMD -MP -c $< -o $@

$(MPI_LIBRARY): $(MPI_OBJECTS) mpi/libtensor-mpi.map $(SHARED_LIBRARY)
	$(call build,LD)$(CC) $(CFLAGS) $(LDFLAGS) -shared -o $@.$(VERSION) $(MPI_OBJECTS) \
		-L$(BUILD)/lib -ltensor $(MPI_LIBS) \
		-Wl,-soname,$(MPI_SONAME),--version-script=mpi/libtensor-mpi.map
	@ln -sf libtensor-mpi.so.$(VERSION) $(@D)/$(MPI_SONAME)
	@ln -sf $(MPI_SONAME) $@

# Python's extension holds a copy, which loads Open MPI only when it is asked for.
EXTENSION_MPI := $(BUILD)/obj/mpi/extension/mpi.a
EXTENSION_MPI_OBJECTS := $(patsubst mpi/%.c,$(BUILD)/obj/mpi/extension/%.o,$(wildcard mpi/*.c))

$(EXTENSION_MPI_OBJECTS): $(BUILD)/obj/mpi/extension/%.o: mpi/%.c mk/mpi.mk
	$(call build,CC)$(CC) $(CPPFLAGS) $(CFLAGS) $(PUBLIC_FLAGS) $(MPI_FLAGS) -fPIC -fvisibility=hidden \
		-include python/src/open_mpi.h -MMD -MP -c $< -o $@

$(EXTENSION_MPI): $(EXTENSION_MPI_OBJECTS)
	$(call build,AR)rm -f $@ && $(AR) rcs $@ $^

link_with_mpi = $(call link_program,$(MPI_FLAGS) -ltensor-mpi $(MPI_LIBS) \
	$(shell $(PKG_CONFIG) --cflags --libs $(1)))

$(BUILD)/bin/fashion_mnist_mpi: $(MAIN_JOB_MPI_SOURCES) $(MPI_LIBRARY)
	$(call link_with_mpi,zlib)

# These lie a folder deeper than other programs.
$(MPI_TESTS): $(BUILD)/tests/mpi/%: tests/mpi/%.c mpi/share.h $(BUILD)/tests/support.o $(MPI_LIBRARY)
	$(call link_with_mpi,cmocka) $(TEST_FLAGS) -Wl,-rpath,'$$ORIGIN/../../lib'

.PHONY: mpi mpi-tests install-mpi uninstall-mpi
mpi: $(if $(MPI),$(MPI_LIBRARY) $(BUILD)/bin/fashion_mnist_mpi)
mpi-tests: $(if $(MPI),$(MPI_TESTS))
all: mpi
test-build: mpi-tests

install: $(if $(MPI),install-mpi)
install-mpi: $(MPI_LIBRARY)
	install -D -m 644 -t '$(header_folder)' $(MPI_HEADER)
	$(call install_stripped,644,$(library_folder),$(MPI_LIBRARY).$(VERSION))
	ln -sf libtensor-mpi.so.$(VERSION) '$(library_folder)/$(MPI_SONAME)'
	ln -sf $(MPI_SONAME) '$(library_folder)/libtensor-mpi.so'
	$(call install_template,mpi/libtensor-mpi.pc.in,pkgconfig/libtensor-mpi.pc)

uninstall: uninstall-mpi
uninstall-mpi:
	rm -f '$(header_folder)/mpi.h' $(addprefix '$(library_folder)'/,libtensor-mpi.so $(MPI_SONAME) \
		pkgconfig/libtensor-mpi.pc)
	$(call uninstall_stripped,$(library_folder),libtensor-mpi.so.$(VERSION))

-include $(MPI_OBJECTS:.o=.d) $(EXTENSION_MPI_OBJECTS:.o=.d)
