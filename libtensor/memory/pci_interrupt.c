/* SPDX-License-Identifier: MIT */
/* A device's interrupts, with an eventfd for each vector. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <tensormem.h>
#include <unistd.h>

#include "core/error.h"
#include "core/eventcount.h"
#include "core/util.h"
#include "memory/pci.h"

/* An older module signals no unplug, so a long wait checks this often that the device is there. */
#define PRESENCE_CHECK_MS 1000
#define NS_PER_MS 1000000

void pci_close_eventfds(lt_pci *pci)
{
	while (pci->vector_count)
		close(pci->eventfds[--pci->vector_count]);
	free(pci->eventfds);
	pci->eventfds = NULL;
}

/* This and connect_eventfds() return 0 or an errno value. */
static int open_eventfds(lt_pci *pci, int count)
{
	pci->eventfds = calloc(count, sizeof(*pci->eventfds));
	if (!pci->eventfds)
		return ENOMEM;
	while (pci->vector_count < count) {
		int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

		if (fd < 0)
			return errno;
		pci->eventfds[pci->vector_count++] = fd;
	}
	return 0;
}

static int connect_eventfds(const lt_pci *pci)
{
	struct tensormem_irqs irqs = {
		.size = sizeof(irqs),
		.eventfds = (uintptr_t)pci->eventfds,
		.count = pci->vector_count,
	};

	return pci_call(pci, TENSORMEM_SET_IRQS, &irqs);
}

lt_status lt_pci_set_interrupts(lt_pci *pci, int count)
{
	const char *op = "pci_set_interrupts";
	struct tensormem_device_info device;
	int offered, error;

	TRY(pci_check_usable(op, pci));
	pci_close_eventfds(pci);
	error = connect_eventfds(pci);
	if (error || !count)
		return error ? pci_fail(op, pci, error) : LT_OK;

	TRY(pci_describe(op, pci, &device));
	offered = max64(device.msi_vectors, device.msix_vectors);
	if (count < 0 || count > offered)
		return fail(LT_ERR_ARGUMENT, op, "%s: `count` is %d, and the device offers %d",
			    pci->address, count, offered);
	error = open_eventfds(pci, count);
	if (!error)
		error = connect_eventfds(pci);
	if (!error)
		return LT_OK;
	pci_close_eventfds(pci);
	if (error == ENOSPC)
		return fail(LT_ERR_LIMIT, op,
			    "%s: the machine cannot give it %d vectors (ask for fewer)",
			    pci->address, count);
	return pci_fail(op, pci, error);
}

static int eventfd_of(const char *op, const lt_pci *pci, int vector)
{
	if (pci_check_usable(op, pci))
		return -1;
	if (vector >= 0 && vector < pci->vector_count)
		return pci->eventfds[vector];
	record_error(LT_ERR_INDEX, 0, op,
		     "%s: there is no vector %d; `lt_pci_set_interrupts()` has set up %d",
		     pci->address, vector, pci->vector_count);
	return -1;
}

int lt_pci_interrupt_fd(const lt_pci *pci, int vector)
{
	return eventfd_of("pci_interrupt_fd", pci, vector);
}

lt_status lt_pci_wait_interrupt(lt_pci *pci, int vector, int timeout_ms)
{
	const char *op = "pci_wait_interrupt";
	struct pollfd events[2] = { { .fd = eventfd_of(op, pci, vector), .events = POLLIN } };
	int64_t deadline =
		timeout_ms < 0 ? INT64_MAX : clock_ns() + (int64_t)timeout_ms * NS_PER_MS;
	struct tensormem_device_info device;
	eventfd_t count;

	if (events[0].fd < 0)
		return failed();
	/* A stop shows as POLLHUP, which need not be asked for. */
	events[1].fd = pci->fd;
	for (;;) {
		int64_t left_ms = ceil_div(max64(deadline - clock_ns(), 0), NS_PER_MS);

		if (poll(events, 2, min64(left_ms, PRESENCE_CHECK_MS)) < 0 && errno != EINTR)
			return pci_fail(op, pci, errno);
		if (!eventfd_read(events[0].fd, &count))
			return LT_OK;
		if (errno != EAGAIN)
			return pci_fail(op, pci, errno);
		TRY(pci_describe(op, pci, &device));
		if (!left_ms)
			return fail(LT_ERR_TIMEOUT, op, "%s: vector %d did not fire within %d ms",
				    pci->address, vector, timeout_ms);
	}
}
