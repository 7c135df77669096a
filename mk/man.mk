# SPDX-License-Identifier: MIT
# The manual pages, in $(BUILD)/man. Each is made from what says the same elsewhere: help2man reads a
# program's --help, doxygen2man the public headers, and lowdown the pages of docs/.

# MANUAL= builds and installs as if these were missing.
MANUAL_TOOLS := doxygen doxygen2man help2man lowdown
MANUAL := $(shell for tool in $(MANUAL_TOOLS); do command -v $$tool >/dev/null || exit 0; done; echo yes)

MAN := $(BUILD)/man
MANUAL_HEADERS = $(wildcard libtensor/include/libtensor/*.h) $(if $(MPI),mpi/include/libtensor/mpi.h)
HEADER_PAGES = $(patsubst %.h,$(MAN)/man3/libtensor-%.3,$(notdir $(MANUAL_HEADERS)))
# A program that is built for another processor cannot be asked for its --help.
PROGRAM_PAGES = $(if $(filter $(shell uname -m)-%,$(MACHINE)),$(PROGRAMS:%=$(MAN)/man1/%.1))
# Every page has the version in its footer.
MAN_SOURCES := mk/man.mk libtensor/include/libtensor/base.h

# Makes a page with the summary $(1) of the Markdown files and headers among the first $(2)
# prerequisites, which ends by naming the pages $(3). lowdown would take 2^31 for a superscript.
define write_page
@mkdir -p $(@D)
@{ printf '# NAME\n\n%s - %s\n\n' $(basename $(@F)) '$(1)'; \
	for file in $(wordlist 1,$(2),$^); do case $$file in \
		*.md) cat $$file ;; \
		*) printf '\n# %s\n\n```\n' $${file##*/}; expand $$file | tail -n +2; echo '```' ;; \
	esac; echo; done; \
	printf '# SEE ALSO\n\n%s\n' '$(3)'; } | \
	lowdown -s -t man --parse-no-super --out-no-smarty --nroff-nolinks -M title=$(basename $(@F)) \
		-M section=$(subst .,,$(suffix $@)) -M source='libtensor $(VERSION)' -o $@
endef

$(MAN)/man3/libtensor-%.3: libtensor/include/libtensor/%.h $(MAN_SOURCES)
	$(call write_page,the header libtensor/$*.h,1,libtensor(7))

$(MAN)/man3/libtensor-%.3: mpi/include/libtensor/%.h $(MAN_SOURCES)
	$(call write_page,the header libtensor/$*.h,1,libtensor(7))

$(MAN)/man4/tensormem.4: docs/ioctls.md docs/driver.md uapi/tensormem.h $(MAN_SOURCES)
	$(call write_page,pinned memory and PCI devices for user space,3,tensorctl(1) libtensor-pci(3))

$(MAN)/man7/libtensor.7: docs/guide.md docs/limits.md $(MAN_SOURCES)
	$(call write_page,a tensor library that computes on data where it lies,2,tensorctl(1) \
		$(patsubst %.3,%(3),$(notdir $(HEADER_PAGES))) tensormem(4))

$(MAN)/man1/%.1: $(BUILD)/programs/% $(MAN_SOURCES)
	@mkdir -p $(@D)
	@export LD_LIBRARY_PATH=$(BUILD)/lib; summary=$$($< --help | grep -m 1 -v -e '^Usage:' -e '^  or:') && \
		help2man --no-info --name="$${summary%%.*}" --version-string=$(VERSION) --output=$@ $<

# A page for each function, made afresh so that a function that has gone loses its page.
# doxygen2man can crash on a header that has no function.
FUNCTION_PAGES := $(MAN)/functions$(if $(MPI),-with-mpi)
$(FUNCTION_PAGES): $(MANUAL_HEADERS) $(wildcard man/*) $(MAN_SOURCES)
	@rm -rf $(MAN)/xml $(MAN)/functions* $(MAN)/man3/lt_*.3 && mkdir -p $(MAN)/man3
	@{ cat man/Doxyfile; echo 'INPUT = $(MANUAL_HEADERS)'; echo 'OUTPUT_DIRECTORY = $(MAN)'; } | doxygen -
	@cd $(MAN)/xml && grep -l 'kind="function"' *_8h.xml | \
		xargs -n 1 doxygen2man -m -d . -o ../man3 -i libtensor/ -p 'libtensor $(VERSION)' -D '""' >/dev/null
	@sed -i -f man/ending.sed $(MAN)/man3/lt_*.3
	@touch $@

.PHONY: man install-man
man: $(PROGRAM_PAGES) $(HEADER_PAGES) $(FUNCTION_PAGES) $(MAN)/man4/tensormem.4 $(MAN)/man7/libtensor.7
installables: $(if $(MANUAL),man)

install: $(if $(MANUAL),install-man)
install-man: man
	$(if $(PROGRAM_PAGES),install -D -m 644 -t '$(manual_folder)/man1' $(PROGRAM_PAGES))
	@install -D -m 644 -t '$(manual_folder)/man3' $(HEADER_PAGES) $(MAN)/man3/lt_*.3
	install -D -m 644 -t '$(manual_folder)/man4' $(MAN)/man4/tensormem.4
	install -D -m 644 -t '$(manual_folder)/man7' $(MAN)/man7/libtensor.7
