#!/bin/bash
# SPDX-License-Identifier: MIT
# tensorctl on a machine without an IOMMU.
# shellcheck disable=SC2317 # run_cases calls the cases
# shellcheck source=/dev/null
source "$(dirname "$0")/tap.sh"

EDU=0000:00:04.0
tensorctl=$BUILD/bin/tensorctl

tidy_up() {
	[[ ! -e /sys/bus/pci/devices/$EDU/driver ]] || "$tensorctl" unbind $EDU
}

bind_is_refused_with_the_remedy() {
	[[ $("$tensorctl" bind $EDU 2>&1 || echo failed) == *"no IOMMU"*intel_iommu=on*failed ]]
	expect "$(</sys/bus/pci/devices/$EDU/driver_override)" "(null)"
}

bind_goes_ahead_when_asked() {
	[[ $("$tensorctl" bind --allow-unisolated $EDU) == *"isolation: no-iommu"* ]]
	"$tensorctl" unbind $EDU
	[[ ! -e /sys/bus/pci/devices/$EDU/driver ]]
}

run_cases bind_is_refused_with_the_remedy bind_goes_ahead_when_asked
