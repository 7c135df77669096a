# SPDX-License-Identifier: MIT
# Installing the headers, the libraries and the pkg-config file.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
LDCONFIG ?= /sbin/ldconfig

PUBLIC_HEADERS := $(wildcard libtensor/include/libtensor/*.h)
header_folder = $(DESTDIR)$(INCLUDEDIR)/libtensor
library_folder = $(DESTDIR)$(LIBDIR)

# A path as sed must be given it, so that pkg-config sees its spaces escaped.
pc_path = $(subst $() ,\\ ,$(subst &,\&,$(1)))

# The loader finds a library in its own folders, /usr/local/lib among them, through a cache.
refresh_loader = $(if $(DESTDIR),,@if [ -w /etc/ld.so.cache ] && \
	$(LDCONFIG) -vNX 2>/dev/null | cut -d: -f1 | grep -qxF '$(LIBDIR)'; then $(LDCONFIG); fi)

.PHONY: install uninstall
install: $(SHARED_LIBRARY) $(STATIC_LIBRARY)
	install -D -m 644 -t '$(header_folder)' $(PUBLIC_HEADERS)
	install -D -m 644 -t '$(library_folder)' $(SHARED_LIBRARY).$(VERSION) $(STATIC_LIBRARY)
	ln -sf libtensor.so.$(VERSION) '$(library_folder)/$(SONAME)'
	ln -sf $(SONAME) '$(library_folder)/libtensor.so'
	sed -e '/^#/d' -e 's|@PREFIX@|$(call pc_path,$(PREFIX))|' \
		-e 's|@LIBDIR@|$(call pc_path,$(LIBDIR))|' \
		-e 's|@INCLUDEDIR@|$(call pc_path,$(INCLUDEDIR))|' \
		-e 's|@VERSION@|$(VERSION)|' -e 's|@LIBS@|$(strip $(LIBRARY_LIBS))|' libtensor/libtensor.pc.in | \
		install -D -m 644 /dev/stdin '$(library_folder)/pkgconfig/libtensor.pc'
	$(refresh_loader)

uninstall:
	rm -f $(addprefix '$(header_folder)'/,$(notdir $(PUBLIC_HEADERS)))
	rm -f $(addprefix '$(library_folder)'/,libtensor.so $(SONAME) libtensor.so.$(VERSION) \
		libtensor.a pkgconfig/libtensor.pc)
	[ ! -d '$(header_folder)' ] || rmdir --ignore-fail-on-non-empty '$(header_folder)'
	$(refresh_loader)
