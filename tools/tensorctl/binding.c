// SPDX-License-Identifier: MIT
/* A device's driver and IOMMU domain: reading, changing and remembering them. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tensorctl.h"

#define PCI_CLASS_BRIDGE_PCI 0x0604
#define STATE_FOLDER "/run/tensorctl"
#define RECORD STATE_FOLDER "/%s.json"

bool begin_change(const char *address)
{
	int lock;

	if (!exists(PCI_DEVICE, address))
		return complain("there is no PCI device %s (`lspci -D` lists them)", address);
	if (geteuid())
		return complain("only root can change a device's driver");
	if (mkdir(STATE_FOLDER, 0700) && errno != EEXIST)
		return complain("make " STATE_FOLDER ": %s", strerror(errno));
	/* The lock is held until the process ends. */
	lock = open(STATE_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (lock < 0 || flock(lock, LOCK_EX))
		return complain("lock " STATE_FOLDER ": %s", strerror(errno));
	return true;
}

struct binding read_binding(const char *address)
{
	struct binding binding = {
		.driver = format_text("%s", basename(real_path(PCI_DEVICE "/driver", address).s)),
		.override = read_line(PCI_DEVICE "/driver_override", address),
		.domain = read_line(PCI_DEVICE "/iommu_group/type", address),
	};

	if (equal(binding.override.s, "(null)"))
		*binding.override.s = '\0';
	return binding;
}

bool is_ours(const struct binding *binding)
{
	return equal(*binding->driver.s ? binding->driver.s : binding->override.s, DRIVER);
}

static bool write_line(const char *value, struct text path)
{
	FILE *file = fopen(path.s, "we");

	if (file)
		fprintf(file, "%s\n", value);
	/* The kernel's refusal shows when fclose() flushes the line. */
	return (file && !fclose(file)) ||
	       complain("write '%s' to %s: %s", value, path.s, strerror(errno));
}

static void add_change(struct changes *changes, const char *address)
{
	changes->each[changes->count++] =
		(struct change){ format_text("%s", address), read_binding(address) };
}

bool list_changes(const struct arguments *arguments, struct changes *changes)
{
	glob_t members = find_paths(PCI_DEVICE "/iommu_group/devices/*", arguments->address);

	*changes = (struct changes){ calloc(members.gl_pathc + 1, sizeof(*changes->each)) };
	if (changes->each)
		add_change(changes, arguments->address);
	for (size_t i = 0; changes->each && i < members.gl_pathc; i++) {
		const char *address = basename(members.gl_pathv[i]);

		if (equal(address, arguments->address) ||
		    read_number("", PCI_DEVICE "/class", address) >> 8 == PCI_CLASS_BRIDGE_PCI)
			continue;
		if (arguments->group) {
			add_change(changes, address);
			continue;
		}
		changes->leaves_a_driver |= exists(PCI_DEVICE "/driver", address);
		changes->leaves_a_stranger |= !*isolation_of(address).s;
	}
	globfree(&members);
	return changes->each || complain("out of memory");
}

/* Sets the override first, so that no other driver takes the device while it has none. */
static bool detach(const char *address, const struct binding *to, bool new_domain)
{
	struct text driver = read_binding(address).driver;

	if (!write_line(to->override.s, format_text(PCI_DEVICE "/driver_override", address)))
		return false;
	if (!*driver.s || (!new_domain && equal(driver.s, to->driver.s)))
		return true;
	return write_line(address, format_text(PCI_DEVICE "/driver/unbind", address));
}

static bool set_domain(const struct changes *changes, const char *domain)
{
	const char *address = changes->each->address.s;

	if (write_line(domain, format_text(PCI_DEVICE "/iommu_group/type", address)))
		return true;
	if (changes->count > 1 || changes->leaves_a_stranger)
		complain("older kernels cannot change the domain of several devices (boot with "
			 "iommu.strict=1 and iommu.passthrough=0)");
	return false;
}

static bool attach(const char *address, const struct binding *to)
{
	return !*to->driver.s || exists(PCI_DEVICE "/driver", address) ||
	       write_line(address, format_text(PCI_DRIVER "/bind", to->driver.s));
}

static const struct binding *target_of(const struct change *change, bool undoing)
{
	return undoing ? &change->from : &change->to;
}

/* The kernel changes a group's domain only while none of its devices has a driver. */
static bool apply(const struct changes *changes, bool undoing, struct claims *claims)
{
	const struct change *first = changes->each, *end = first + changes->count;
	const char *domain = target_of(first, undoing)->domain.s;
	bool new_domain = *domain && !equal(read_binding(first->address.s).domain.s, domain);

	for (const struct change *each = first; each < end; each++)
		if (!detach(each->address.s, target_of(each, undoing), new_domain))
			return false;
	release_claims(claims);
	if (new_domain && !set_domain(changes, domain))
		return false;
	for (const struct change *each = first; each < end; each++)
		if (!attach(each->address.s, target_of(each, undoing)))
			return false;
	return true;
}

bool undo_rebind(const struct changes *changes, struct claims *claims)
{
	return apply(changes, true, claims) ||
	       complain("%s could not be put back as it was", changes->each->address.s);
}

bool rebind(const struct changes *changes, struct claims *claims)
{
	sigset_t all;

	/* Block all signals for good, so that no device is ever left half changed. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	if (apply(changes, false, claims))
		return true;
	return undo_rebind(changes, claims) &&
	       complain("%s is as it was", changes->each->address.s);
}

bool save_binding(const char *address, const struct binding *binding)
{
	json_t *record = json_pack("{ss ss ss}", "driver", binding->driver.s, "override",
				   binding->override.s, "domain", binding->domain.s);
	bool saved = record && !json_dump_file(record, format_text(RECORD, address).s, 0);

	if (!saved)
		complain("write " RECORD ": %s", address, strerror(errno));
	json_decref(record);
	return saved;
}

/* If there is no record, this succeeds and leaves `binding` alone. */
bool load_binding(const char *address, struct binding *binding)
{
	const char *driver, *override, *domain;
	json_error_t error;
	json_t *record;
	bool valid;

	if (!exists(RECORD, address))
		return true;
	record = json_load_file(format_text(RECORD, address).s, 0, &error);
	valid = record && !json_unpack_ex(record, &error, 0, "{ss ss ss}", "driver", &driver,
					  "override", &override, "domain", &domain);
	if (valid)
		*binding = (struct binding){ format_text("%s", driver), format_text("%s", override),
					     format_text("%s", domain) };
	json_decref(record);
	return valid ||
	       complain("read " RECORD ": %s (remove it to unbind anyway)", address, error.text);
}

void delete_saved_binding(const char *address)
{
	unlink(format_text(RECORD, address).s);
}
