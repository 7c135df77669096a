# SPDX-License-Identifier: MIT
# The manual pages, in $(BUILD)/man. Each is made from what says the same elsewhere: a program's
# --help, a public header, or pages of docs/.

MAN := $(BUILD)/man
page_of_header = $(patsubst %.h,$(MAN)/man3/libtensor-%.3,$(notdir $(1)))
HEADER_PAGES = $(call page_of_header,$(PUBLIC_HEADERS) $(if $(MPI),mpi.h))
# A program that is built for another processor cannot be asked for its --help.
PROGRAM_PAGES = $(if $(filter $(shell uname -m)-%,$(MACHINE)),$(PROGRAMS:%=$(MAN)/man1/%.1))
MAN_SOURCES := $(wildcard man/*.awk) libtensor/include/libtensor/base.h

# Runs man/$(1).awk with the arguments $(2).
write_page = awk -f man/roff.awk -f man/$(1).awk -v title=$(basename $(@F)) \
	-v section=$(subst .,,$(suffix $@)) -v version=$(VERSION) $(2) >$@

# The pages of functions that the header no longer has must go.
define header_page
@mkdir -p $(@D)
@grep -lsxF '.so man3/$(@F)' $(@D)/lt_*.3 | xargs rm -f
@$(call write_page,header,-v folder=$(@D) -v package=$(1) $< $<)
endef

$(MAN)/man3/libtensor-%.3: libtensor/include/libtensor/%.h $(MAN_SOURCES)
	$(call header_page,libtensor)

$(MAN)/man3/libtensor-%.3: mpi/include/libtensor/%.h $(MAN_SOURCES)
	$(call header_page,libtensor-mpi)

$(MAN)/man1/%.1: $(BUILD)/programs/% $(MAN_SOURCES)
	@mkdir -p $(@D)
	@help=$$(LC_ALL=C ARGP_HELP_FMT=rmargin=1000 LD_LIBRARY_PATH=$(BUILD)/lib $< --help) && \
		printf '%s\n' "$$help" | $(call write_page,help,-v related='libtensor.7 tensormem.4')

$(MAN)/man4/tensormem.4: docs/ioctls.md docs/driver.md uapi/tensormem.h $(MAN_SOURCES)
	@mkdir -p $(@D)
	@$(call write_page,markdown,-v summary='pinned memory and PCI devices for user space' \
		-v related='tensorctl.1 libtensor-pci.3 libtensor.7' $(filter docs/% uapi/%,$^))

$(MAN)/man7/libtensor.7: docs/guide.md docs/limits.md $(MAN_SOURCES)
	@mkdir -p $(@D)
	@$(call write_page,markdown,-v summary='a tensor library that computes on data where it lies' \
		-v related='tensorctl.1 $(notdir $(HEADER_PAGES)) tensormem.4' $(filter %.md,$^))

.PHONY: man
man: $(PROGRAM_PAGES) $(HEADER_PAGES) $(MAN)/man4/tensormem.4 $(MAN)/man7/libtensor.7
