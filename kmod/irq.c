// SPDX-License-Identifier: GPL-2.0 OR MIT
/* MSI and MSI-X interrupts, with each vector signalling an eventfd. */
#include <linux/interrupt.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "args.h"
#include "compat.h"
#include "device.h"

static irqreturn_t tm_interrupt(int irq, void *eventfd)
{
	eventfd_signal(eventfd);
	return IRQ_HANDLED;
}

static void tm_put_eventfds(struct eventfd_ctx **eventfds, unsigned int count)
{
	while (count--)
		eventfd_ctx_put(eventfds[count]);
	kfree(eventfds);
}

static struct eventfd_ctx **tm_get_eventfds(const s32 __user *fds, unsigned int count)
{
	struct eventfd_ctx **eventfds = kcalloc(count, sizeof(*eventfds), GFP_KERNEL_ACCOUNT);
	unsigned int i;

	if (!eventfds)
		return ERR_PTR(-ENOMEM);
	for (i = 0; i < count; i++) {
		struct eventfd_ctx *eventfd;
		s32 fd;

		eventfd = get_user(fd, fds + i) ? ERR_PTR(-EFAULT) : eventfd_ctx_fdget(fd);
		if (IS_ERR(eventfd)) {
			tm_put_eventfds(eventfds, i);
			return ERR_CAST(eventfd);
		}
		eventfds[i] = eventfd;
	}
	return eventfds;
}

static void tm_free_vectors(struct pci_dev *pdev, struct eventfd_ctx **eventfds, unsigned int count)
{
	while (count--)
		free_irq(pci_irq_vector(pdev, count), eventfds[count]);
	pci_free_irq_vectors(pdev);
	/* Freeing the vectors enabled the legacy INTx line again, which has no handler. */
	pci_intx(pdev, 0);
}

void tm_irqs_off(struct tm_device *device)
{
	if (!device->vector_count)
		return;
	tm_free_vectors(device->pdev, device->vectors, device->vector_count);
	tm_put_eventfds(device->vectors, device->vector_count);
	device->vectors = NULL;
	device->vector_count = 0;
}

/* Returns the PCI_IRQ_* kinds that @flags allows and of which the device has @count vectors. */
static unsigned int tm_irq_kinds(struct pci_dev *pdev, u32 flags, int count)
{
	bool msi = (!flags || flags & TENSORMEM_IRQS_MSI) && pci_msi_vec_count(pdev) >= count;
	bool msix = (!flags || flags & TENSORMEM_IRQS_MSIX) && pci_msix_vec_count(pdev) >= count;

	return (msi ? PCI_IRQ_MSI : 0) | (msix ? PCI_IRQ_MSIX : 0);
}

/* On success the device owns @eventfds. */
static int tm_irqs_on(struct tm_device *device, u32 flags, struct eventfd_ctx **eventfds,
		      unsigned int count)
{
	struct pci_dev *pdev = device->pdev;
	unsigned int kinds = tm_irq_kinds(pdev, flags, count), i;
	int err;

	if (!kinds)
		return -EINVAL;
	tm_irqs_off(device);
	err = pci_alloc_irq_vectors(pdev, count, count, kinds);
	if (err < 0)
		return err == -ENOMEM ? err : -ENOSPC;
	for (i = 0; i < count; i++) {
		err = request_irq(pci_irq_vector(pdev, i), tm_interrupt, 0, dev_name(&device->dev),
				  eventfds[i]);
		if (err) {
			tm_free_vectors(pdev, eventfds, i);
			return err == -ENOMEM ? err : -ENOSPC;
		}
	}
	device->vectors = eventfds;
	device->vector_count = count;
	return 0;
}

long tm_ioctl_set_irqs(struct tm_device *device, void __user *user)
{
	struct eventfd_ctx **eventfds = NULL;
	struct tensormem_irqs args;
	int err = tm_read(args, reserved, TENSORMEM_IRQS_MSI | TENSORMEM_IRQS_MSIX, user);

	if (err || args.reserved || args.count > TENSORMEM_MAX_VECTORS)
		return err ?: -EINVAL;
	if (args.count)
		eventfds = tm_get_eventfds(u64_to_user_ptr(args.eventfds), args.count);
	if (IS_ERR(eventfds))
		return PTR_ERR(eventfds);

	err = tm_lock_running(device);
	if (!err) {
		if (args.count)
			err = tm_irqs_on(device, args.flags, eventfds, args.count);
		else
			tm_irqs_off(device);
		mutex_unlock(&device->lock);
	}
	if (err)
		tm_put_eventfds(eventfds, args.count);
	return err;
}
