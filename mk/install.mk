# SPDX-License-Identifier: MIT
# Installing the headers, the libraries, the pkg-config file and tensorctl; and, as a step of its
# own, what the driver needs.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
# These are where udev, systemd and DKMS look, whatever the prefix.
UDEV_RULES_DIR ?= /usr/local/lib/udev/rules.d
SYSUSERS_DIR ?= /usr/local/lib/sysusers.d
DKMS_SOURCE_DIR ?= /usr/src
LDCONFIG ?= /sbin/ldconfig

PUBLIC_HEADERS := $(wildcard libtensor/include/libtensor/*.h)
header_folder = $(DESTDIR)$(INCLUDEDIR)/libtensor
library_folder = $(DESTDIR)$(LIBDIR)
dkms_folder = $(DESTDIR)$(DKMS_SOURCE_DIR)/tensormem-$(VERSION)

# A path as sed must be given it, so that pkg-config sees its spaces escaped.
pc_path = $(subst $() ,\\ ,$(subst &,\&,$(1)))

# The loader finds a library in its own folders, /usr/local/lib among them, through a cache.
refresh_loader = $(if $(DESTDIR),,@if [ -w /etc/ld.so.cache ] && \
	$(LDCONFIG) -vNX 2>/dev/null | cut -d: -f1 | grep -qxF '$(LIBDIR)'; then $(LDCONFIG); fi)

.PHONY: install uninstall install-driver uninstall-driver
install: $(SHARED_LIBRARY) $(STATIC_LIBRARY) $(BUILD)/bin/tensorctl
	install -D -t '$(DESTDIR)$(BINDIR)' $(BUILD)/bin/tensorctl
	install -D -m 644 -t '$(DESTDIR)$(INCLUDEDIR)' uapi/tensormem.h
	install -D -m 644 -t '$(header_folder)' $(PUBLIC_HEADERS)
	install -D -m 644 -t '$(library_folder)' $(SHARED_LIBRARY).$(VERSION) $(STATIC_LIBRARY)
	$(if $(OWN_SHADERC),install -m 644 -t '$(library_folder)' $(OWN_SHADERC))
	ln -sf libtensor.so.$(VERSION) '$(library_folder)/$(SONAME)'
	ln -sf $(SONAME) '$(library_folder)/libtensor.so'
	sed -e '/^#/d' -e 's|@PREFIX@|$(call pc_path,$(PREFIX))|' \
		-e 's|@LIBDIR@|$(call pc_path,$(LIBDIR))|' \
		-e 's|@INCLUDEDIR@|$(call pc_path,$(INCLUDEDIR))|' \
		-e 's|@VERSION@|$(VERSION)|' -e 's|@LIBS@|$(strip $(LIBRARY_LIBS))|' libtensor/libtensor.pc.in | \
		install -D -m 644 /dev/stdin '$(library_folder)/pkgconfig/libtensor.pc'
	$(refresh_loader)

uninstall:
	rm -f '$(DESTDIR)$(BINDIR)/tensorctl' '$(DESTDIR)$(INCLUDEDIR)/tensormem.h'
	rm -f $(addprefix '$(header_folder)'/,$(notdir $(PUBLIC_HEADERS)))
	rm -f $(addprefix '$(library_folder)'/,libtensor.so $(SONAME) libtensor.so.$(VERSION) \
		libtensor.a libtensor-shaderc.so pkgconfig/libtensor.pc)
	[ ! -d '$(header_folder)' ] || rmdir --ignore-fail-on-non-empty '$(header_folder)'
	$(refresh_loader)

install-driver:
	install -D -m 644 -t '$(DESTDIR)$(UDEV_RULES_DIR)' udev/60-tensormem.rules
	install -D -m 644 udev/tensormem.sysusers '$(DESTDIR)$(SYSUSERS_DIR)/tensormem.conf'
	install -D -m 644 -t '$(dkms_folder)' Kbuild LICENSE
	install -D -m 644 -t '$(dkms_folder)/kmod' $(wildcard kmod/*.[ch])
	install -D -m 644 -t '$(dkms_folder)/uapi' uapi/tensormem.h
	sed -e 's/@VERSION@/$(VERSION)/' dkms.conf | \
		install -m 644 /dev/stdin '$(dkms_folder)/dkms.conf'
	@echo "Next, as root: systemd-sysusers && udevadm control --reload &&"
	@echo "  dkms install tensormem/$(VERSION) && modprobe tensormem"

uninstall-driver:
	rm -f '$(DESTDIR)$(UDEV_RULES_DIR)/60-tensormem.rules' '$(DESTDIR)$(SYSUSERS_DIR)/tensormem.conf'
	rm -rf '$(dkms_folder)'
