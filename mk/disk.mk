# SPDX-License-Identifier: MIT
# Files and readers, which mk/library.mk links into the library. They see the public headers only.

DISK_FLAGS = -iquote . $(if $(URING),$(shell $(PKG_CONFIG) --cflags liburing))

$(DISK_OBJECTS): $(BUILD)/obj/%.o: %.c mk/disk.mk
	$(call build,CC)$(CC) $(CPPFLAGS) $(CFLAGS) $(PUBLIC_FLAGS) $(DISK_FLAGS) -fPIC -pthread \
		-fvisibility=hidden -fno-semantic-interposition -MMD -MP -c $< -o $@
