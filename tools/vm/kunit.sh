#!/bin/bash
# SPDX-License-Identifier: MIT
# Prints as TAP the cases of the KUnit suite, which ran when the module was loaded.
set -e

results=/sys/kernel/debug/kunit/tensormem/results
sed -n 's/^    //p' $results
grep -q '^ok ' $results
