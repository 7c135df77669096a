# SPDX-License-Identifier: MIT
# Installing the Debian packages that a target needs. tools/setup.sh has the lists.

SYSTEM_PYTHON ?= /usr/bin/python3

set_up = @CC='$(CC)' CXX='$(CXX)' PKG_CONFIG='$(PKG_CONFIG)' PYTHON='$(SYSTEM_PYTHON)' tools/setup.sh $(1)

.PHONY: setup
setup:
	$(call set_up,run)
