// SPDX-License-Identifier: MIT
/* A device's driver and IOMMU domain: reading, changing and remembering them. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tensorctl.h"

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

/* Sets the override first, so that no other driver takes the device while it has none. */
static bool apply(const char *address, const struct binding *to, struct claims *claims)
{
	struct binding now = read_binding(address);
	bool new_domain = *to->domain.s && !equal(now.domain.s, to->domain.s);
	bool stays = !new_domain && equal(now.driver.s, to->driver.s);

	if (!write_line(to->override.s, format_text(PCI_DEVICE "/driver_override", address)))
		return false;
	if (stays)
		return true;
	if (*now.driver.s &&
	    !write_line(address, format_text(PCI_DEVICE "/driver/unbind", address)))
		return false;
	release_claims(claims);
	if (new_domain &&
	    !write_line(to->domain.s, format_text(PCI_DEVICE "/iommu_group/type", address)))
		return false;
	return !*to->driver.s || write_line(address, format_text(PCI_DRIVER "/bind", to->driver.s));
}

bool rebind(const char *address, const struct binding *to, struct claims *claims)
{
	struct binding from = read_binding(address);
	sigset_t all;

	/* Block all signals for good, so that the device is never left half changed. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	if (apply(address, to, claims))
		return true;
	if (apply(address, &from, claims))
		return complain("%s is as it was", address);
	return complain("%s could not be put back as it was", address);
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
