# SPDX-License-Identifier: MIT
# Installing the headers, the libraries, their files for pkg-config and CMake, the programs and the
# manual; and, as a step of its own, what the driver needs.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
MANDIR ?= $(PREFIX)/share/man
# These are where udev, systemd and DKMS look, whatever the prefix.
UDEV_RULES_DIR ?= /usr/local/lib/udev/rules.d
SYSUSERS_DIR ?= /usr/local/lib/sysusers.d
DKMS_SOURCE_DIR ?= /usr/src
LDCONFIG ?= /sbin/ldconfig

PUBLIC_HEADERS := $(wildcard libtensor/include/libtensor/*.h)
header_folder = $(DESTDIR)$(INCLUDEDIR)/libtensor
library_folder = $(DESTDIR)$(LIBDIR)
manual_folder = $(DESTDIR)$(MANDIR)
CMAKE_PACKAGE := cmake/libtensor
dkms_folder = $(DESTDIR)$(DKMS_SOURCE_DIR)/tensormem-$(VERSION)

# A path as sed must be given it, so that pkg-config sees its spaces escaped.
pc_path = $(subst $() ,\\ ,$(subst &,\&,$(1)))

# The loader finds a library in its own folders, /usr/local/lib among them, through a cache.
refresh_loader = $(if $(DESTDIR),,@if [ -w /etc/ld.so.cache ] && \
	$(LDCONFIG) -vNX 2>/dev/null | cut -d: -f1 | grep -qxF '$(LIBDIR)'; then $(LDCONFIG); fi)

# The programs under the names that they are installed with.
MAIN_JOB := libtensor-fashion-mnist
PROGRAMS = tensorctl $(MAIN_JOB) $(if $(SERVER),tensor-server) $(if $(MPI),$(MAIN_JOB)-mpi)

$(BUILD)/programs/tensorctl: $(BUILD)/bin/tensorctl
$(BUILD)/programs/tensor-server: $(SERVER_PROGRAM)
$(BUILD)/programs/$(MAIN_JOB): $(BUILD)/bin/fashion_mnist
$(BUILD)/programs/$(MAIN_JOB)-mpi: $(BUILD)/bin/fashion_mnist_mpi
$(addprefix $(BUILD)/programs/,tensorctl tensor-server $(MAIN_JOB) $(MAIN_JOB)-mpi):
	@install -D $< $@

# CMake finds the headers from the libraries, so the two can be moved together.
headers_from_libraries = $(shell realpath -m --relative-to '$(library_folder)' '$(DESTDIR)$(INCLUDEDIR)')

# Installs the template $(1) as $(2), in the libraries' folder.
define install_template
sed -e '/^#/d' -e 's|@PREFIX@|$(call pc_path,$(PREFIX))|' \
	-e 's|@LIBDIR@|$(call pc_path,$(LIBDIR))|' \
	-e 's|@INCLUDEDIR@|$(call pc_path,$(INCLUDEDIR))|' \
	-e 's|@RELATIVE_INCLUDEDIR@|$(subst &,\&,$(headers_from_libraries))|' \
	-e 's|@VERSION@|$(VERSION)|' -e 's|@LIBS@|$(strip $(LIBRARY_LIBS))|' $(1) | \
	install -D -m 644 /dev/stdin '$(library_folder)/$(strip $(2))'
endef

# Installs the files $(3) with the mode $(1) in the folder $(2). Their symbols go in its .debug, where
# gdb, perf and valgrind look. STRIP= leaves the files whole, for a packager who strips them.
STRIP := yes
define install_stripped
install -D -m $(1) -t '$(2)' $(3)
$(if $(STRIP),cd '$(2)' && install -d .debug && for name in $(notdir $(3)); do \
	$(OBJCOPY) --only-keep-debug --compress-debug-sections $$name .debug/$$name.debug && \
	chmod 644 .debug/$$name.debug && \
	$(OBJCOPY) --strip-unneeded --add-gnu-debuglink=.debug/$$name.debug $$name || exit; done)
endef

define uninstall_stripped
rm -f $(foreach name,$(2),'$(1)/$(name)' '$(1)/.debug/$(name).debug')
[ ! -d '$(1)/.debug' ] || rmdir --ignore-fail-on-non-empty '$(1)/.debug'
endef

.PHONY: install installables uninstall install-driver uninstall-driver
installables: $(SHARED_LIBRARY) $(STATIC_LIBRARY) $(addprefix $(BUILD)/programs/,$(PROGRAMS))
all: installables

install: installables
	$(call install_stripped,755,$(DESTDIR)$(BINDIR),$(addprefix $(BUILD)/programs/,$(PROGRAMS)))
	install -D -m 644 -t '$(DESTDIR)$(INCLUDEDIR)' uapi/tensormem.h
	install -D -m 644 -t '$(header_folder)' $(PUBLIC_HEADERS)
	$(call install_stripped,644,$(library_folder),$(SHARED_LIBRARY).$(VERSION))
	install -m 644 -t '$(library_folder)' $(STATIC_LIBRARY)
	$(if $(STRIP),$(OBJCOPY) --strip-debug '$(library_folder)/libtensor.a')
	$(if $(OWN_SHADERC),install -m 644 -t '$(library_folder)' $(OWN_SHADERC))
	ln -sf libtensor.so.$(VERSION) '$(library_folder)/$(SONAME)'
	ln -sf $(SONAME) '$(library_folder)/libtensor.so'
	$(call install_template,libtensor/libtensor.pc.in,pkgconfig/libtensor.pc)
	$(call install_template,libtensor/config.cmake.in,$(CMAKE_PACKAGE)/libtensor-config.cmake)
	$(call install_template,libtensor/version.cmake.in,$(CMAKE_PACKAGE)/libtensor-config-version.cmake)
	$(if $(MANUAL),,@echo 'The manual is left out. It needs $(MANUAL_TOOLS).')
	$(refresh_loader)

# Other libraries have functions named lt_ too, so a function's page is known by its header.
uninstall:
	$(call uninstall_stripped,$(DESTDIR)$(BINDIR),$(PROGRAMS))
	$(call uninstall_stripped,$(library_folder),libtensor.so.$(VERSION))
	rm -f '$(DESTDIR)$(INCLUDEDIR)/tensormem.h'
	rm -f $(addprefix '$(header_folder)'/,$(notdir $(PUBLIC_HEADERS)))
	rm -f $(addprefix '$(library_folder)'/,libtensor.so $(SONAME) libtensor.a \
		libtensor-shaderc.so pkgconfig/libtensor.pc)
	rm -rf '$(library_folder)/$(CMAKE_PACKAGE)'
	grep -lsZ '^\.B #include <libtensor/' '$(manual_folder)'/man3/lt_*.3 | xargs -0 rm -f
	rm -f $(addprefix '$(manual_folder)'/,$(PROGRAMS:%=man1/%.1) $(HEADER_PAGES:$(MAN)/%=%) \
		man4/tensormem.4 man7/libtensor.7)
	[ ! -d '$(header_folder)' ] || rmdir --ignore-fail-on-non-empty '$(header_folder)'
	$(refresh_loader)

install-driver:
	install -D -m 644 -t '$(DESTDIR)$(UDEV_RULES_DIR)' udev/60-tensormem.rules
	install -D -m 644 udev/tensormem.sysusers '$(DESTDIR)$(SYSUSERS_DIR)/tensormem.conf'
	install -D -m 644 -t '$(dkms_folder)' Kbuild LICENSE
	install -D -m 644 -t '$(dkms_folder)/kmod' $(filter-out kmod/test_%,$(wildcard kmod/*.[ch]))
	install -D -m 644 -t '$(dkms_folder)/uapi' uapi/tensormem.h
	sed -e 's/@VERSION@/$(VERSION)/' dkms.conf | \
		install -m 644 /dev/stdin '$(dkms_folder)/dkms.conf'
	@echo "Next, as root: systemd-sysusers && udevadm control --reload &&"
	@echo "  dkms install tensormem/$(VERSION) && modprobe tensormem"

uninstall-driver:
	rm -f '$(DESTDIR)$(UDEV_RULES_DIR)/60-tensormem.rules' '$(DESTDIR)$(SYSUSERS_DIR)/tensormem.conf'
	rm -rf '$(dkms_folder)'
