# SPDX-License-Identifier: GPL-2.0 OR MIT
# tensormem.ko. TENSORMEM_KUNIT=y builds its KUnit suite in, and TENSORMEM_TEST_EXPORTER=m builds
# two more modules that the tests need.

obj-m := tensormem.o
tensormem-y := $(addprefix kmod/,module.o args.o control.o account.o buffer.o pin.o allocate.o \
	export.o import.o sync.o openers.o pci.o device.o stop.o reset.o events.o isolation.o \
	dma.o bar.o peer.o irq.o)
tensormem-$(TENSORMEM_KUNIT) += kmod/kunit.o

obj-$(TENSORMEM_TEST_EXPORTER) += test_exporter.o test_driver.o
test_exporter-y := kmod/test_exporter.o
test_driver-y := kmod/test_driver.o

ccflags-y := -I$(src)/uapi -I$(obj)

# Distributions back-port interfaces, so ask the compiler and not the version number.
tensormem_probes = $(shell sed -n 's/^.ifdef PROBE_//p' $<)

quiet_cmd_tensormem_probe = PROBE   $@
      cmd_tensormem_probe = for name in $(tensormem_probes); do \
	if $(CC) $(NOSTDINC_FLAGS) $(LINUXINCLUDE) $(KBUILD_CPPFLAGS) $(KBUILD_CFLAGS) -DMODULE \
		-DKBUILD_MODNAME='"probe"' -DPROBE_$$name -Werror=implicit-function-declaration \
		-fsyntax-only $< 2>/dev/null; then echo "$(pound)define HAVE_$$name"; fi; done > $@

$(obj)/probed.h: $(src)/kmod/probes.c FORCE
	$(call if_changed,tensormem_probe)

$(addprefix $(obj)/,$(tensormem-y) $(test_exporter-y) $(test_driver-y)): $(obj)/probed.h
targets += probed.h
clean-files := probed.h
