// SPDX-License-Identifier: MIT
/* tensorctl info: what the library finds here, and what would let it do more. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <libtensor/tensor.h>
#include <tensormem.h>

#include "tensorctl.h"

#define NODE_PREFIX "/sys/devices/system/node/node"

/* This is the kernel's default limit, which a model's weights seldom fit in. */
#define DEFAULT_MEMLOCK_BYTES (8 << 20)

static void add_shortfall(json_t *shortfalls, const char *topic, const char *problem,
			  const char *remedy)
{
	json_array_append_new(shortfalls, json_pack("{ss so ss}", "topic", topic, "problem",
						    string_or_null(problem), "remedy", remedy));
}

static void add_isolation_shortfall(json_t *shortfalls, const char *topic, const char *fault)
{
	struct shortfall shortfall = explain_isolation(fault);

	add_shortfall(shortfalls, topic, shortfall.problem, shortfall.remedy);
}

static json_t *describe_cpu(json_t *shortfalls)
{
	const char *isa = lt_cpu_isa();

	if (!isa)
		add_shortfall(shortfalls, "cpu", lt_last_error()->text,
			      "correct or unset LT_CPU_ISA and LT_NUM_THREADS");
	return json_pack("{ss? so so}", "isa", isa, "threads", integer_or_null(lt_cpu_threads()),
			 "usable_nodes", integer_or_null(lt_cpu_nodes()));
}

static void add_if_usable(json_t *devices, const char *name)
{
	if (lt_default_stream(name))
		json_array_append_new(devices, json_string(name));
}

/* Also adds the nodes that this process may use to `devices`. */
static json_t *describe_nodes(json_t *devices)
{
	glob_t folders = find_paths(NODE_PREFIX "{?,??,???,????}");
	json_t *nodes = json_array();

	for (size_t i = 0; i < folders.gl_pathc; i++) {
		const char *folder = folders.gl_pathv[i];
		int node = atoi(folder + strlen(NODE_PREFIX));

		json_array_append_new(
			nodes,
			json_pack("{si so so so}", "node", node, "cpus",
				  string_or_null(read_line("%s/cpulist", folder).s), "memory_bytes",
				  integer_or_null(read_number("MemTotal:", "%s/meminfo", folder) *
						  1024),
				  "free_bytes",
				  integer_or_null(read_number("MemFree:", "%s/meminfo", folder) *
						  1024)));
		add_if_usable(devices, format_text("cpu:%d", node).s);
	}
	globfree(&folders);
	return nodes;
}

static json_t *describe_gpus(json_t *shortfalls)
{
	json_t *gpus = json_array();

	for (int i = 0, count = lt_drm_count(); i < count; i++) {
		lt_drm_info gpu = { .size = sizeof(gpu) };

		if (lt_drm_get_info(i, &gpu))
			continue;
		json_array_append_new(gpus,
				      json_pack("{ss so so so}", "render_node", gpu.render_node,
						"driver", string_or_null(gpu.driver), "pci_address",
						string_or_null(gpu.pci_address), "node",
						integer_or_null(gpu.node)));
		if (access(gpu.render_node, R_OK | W_OK))
			add_shortfall(shortfalls, gpu.render_node, "this user may not open it",
				      "join the group render, and log in again");
	}
	return gpus;
}

static json_t *describe_module(json_t *shortfalls)
{
	struct tensormem_info info = { .size = sizeof(info) };
	bool loaded = exists("/sys/class/misc/" DRIVER);
	int control = open(CONTROL_NODE, O_RDWR | O_CLOEXEC);
	bool usable = control >= 0 && !ioctl(control, TENSORMEM_INFO, &info);
	int error = errno;

	if (control >= 0)
		close(control);
	if (!loaded)
		add_shortfall(
			shortfalls, "module",
			"it is not loaded, so mlock() pins buffers and no device can reach them",
			"run `make install-driver`, `dkms install` and `modprobe " DRIVER "`");
	else if (!usable)
		add_shortfall(shortfalls, "module",
			      format_text(CONTROL_NODE ": %s", strerror(error)).s,
			      error == EACCES ? "install the udev rules, join the group " DRIVER
						", and log in again" :
						"in a container, pass the device in");
	return json_pack("{sb sb so so}", "loaded", loaded, "usable", usable, "abi_version",
			 integer_or_null(usable ? (long long)info.abi_version : -1),
			 "pinned_by_user_bytes",
			 integer_or_null(usable ? (long long)info.locked_bytes : -1));
}

static json_t *describe_iommu(json_t *shortfalls)
{
	const char *fault = predict_isolation_fault(NULL);

	if (fault)
		add_isolation_shortfall(shortfalls, "iommu", fault);
	return json_pack("{sb sb}", "present", !fault || !equal(fault, "no-iommu"),
			 "remaps_interrupts", !fault);
}

static json_t *describe_bound_devices(json_t *shortfalls)
{
	glob_t links = find_paths(PCI_DRIVER "/*:*", DRIVER);
	json_t *devices = json_array();

	for (size_t i = 0; i < links.gl_pathc; i++) {
		const char *link = links.gl_pathv[i], *address = basename(link);
		struct text isolation = isolation_of(address);
		struct text id = format_text("%04llx:%04llx", read_number("", "%s/vendor", link),
					     read_number("", "%s/device", link));

		json_array_append_new(
			devices, json_pack("{ss ss so ss}", "address", address, "id", id.s, "node",
					   integer_or_null(read_number("", "%s/numa_node", link)),
					   "isolation", isolation.s));
		if (!equal(isolation.s, "strict"))
			add_isolation_shortfall(shortfalls, address, isolation.s);
	}
	globfree(&links);
	return devices;
}

/* Locking one page under a limit of 0 shows whether CAP_IPC_LOCK counts in this namespace. */
static bool is_exempt_from(struct rlimit limit)
{
	struct rlimit none = { 0, limit.rlim_max };
	bool exempt = !setrlimit(RLIMIT_MEMLOCK, &none) && !mlock(&none, 1);

	munlock(&none, 1);
	setrlimit(RLIMIT_MEMLOCK, &limit);
	return exempt;
}

static json_t *describe_memlock(json_t *shortfalls)
{
	struct rlimit limit = { 0 };
	bool unlimited;

	getrlimit(RLIMIT_MEMLOCK, &limit);
	unlimited = limit.rlim_cur == RLIM_INFINITY || is_exempt_from(limit);
	if (!unlimited && limit.rlim_cur <= DEFAULT_MEMLOCK_BYTES)
		add_shortfall(
			shortfalls, "memlock", "the limit leaves little room for pinned buffers",
			"raise it with `ulimit -l`, /etc/security/limits.conf or LimitMEMLOCK=");
	return json_pack("{sb so}", "unlimited", unlimited, "limit_bytes",
			 integer_or_null(unlimited ? -1 : (long long)limit.rlim_cur));
}

static json_t *describe_huge_pages(json_t *shortfalls)
{
	struct text modes = read_after("[", "/sys/kernel/mm/transparent_hugepage/enabled");
	long long reserved = read_number("HugePages_Total:", "/proc/meminfo");

	modes.s[strcspn(modes.s, "]")] = '\0';
	if (equal(modes.s, "never"))
		add_shortfall(shortfalls, "huge_pages",
			      "transparent huge pages are off, which slows large tensors",
			      "write madvise to /sys/kernel/mm/transparent_hugepage/enabled");
	if (!reserved)
		add_shortfall(shortfalls, "huge_pages",
			      "none is reserved, so a buffer that asks for hugetlb fails",
			      "if you need those, run `sysctl vm.nr_hugepages=N`");
	return json_pack("{so so so so}", "transparent", string_or_null(modes.s), "reserved",
			 integer_or_null(reserved), "free",
			 integer_or_null(read_number("HugePages_Free:", "/proc/meminfo")),
			 "page_bytes",
			 integer_or_null(read_number("Hugepagesize:", "/proc/meminfo") * 1024));
}

#define FOR_CUDA "for an NVIDIA GPU, install its driver, NVRTC and cuBLASLt, of CUDA 12 or later"
#define FOR_VULKAN "for an AMD or Intel GPU, install the Vulkan loader, Mesa's drivers and shaderc"

static json_t *describe_family(const char *family, const char *remedy, json_t *devices,
			       json_t *shortfalls)
{
	json_t *gpus = json_array();

	for (int number = 0;; number++) {
		char name[32];

		snprintf(name, sizeof(name), "%s:%d", family, number);
		if (!lt_default_stream(name))
			break;
		json_array_append_new(devices, json_string(name));
		json_array_append_new(gpus, json_pack("{ss so}", "device", name, "description",
						      string_or_null(lt_device_description(name))));
	}
	if (!json_array_size(gpus))
		add_shortfall(shortfalls, family, lt_last_error()->text, remedy);
	return gpus;
}

bool run_info(const struct arguments *arguments)
{
	json_t *report = json_object(), *shortfalls = json_array(), *devices = json_array();
	int failed = 0;

	failed |= json_object_set_new(report, "version", json_string(lt_version()));
	failed |= json_object_set_new(report, "cpu", describe_cpu(shortfalls));
	add_if_usable(devices, "cpu");
	failed |= json_object_set_new(report, "nodes", describe_nodes(devices));
	failed |= json_object_set_new(report, "cuda",
				      describe_family("cuda", FOR_CUDA, devices, shortfalls));
	failed |= json_object_set_new(report, "vulkan",
				      describe_family("vulkan", FOR_VULKAN, devices, shortfalls));
	add_if_usable(devices, "reference");
	add_if_usable(devices, "fake");
	failed |= json_object_set_new(report, "devices", devices);
	failed |= json_object_set_new(report, "gpus", describe_gpus(shortfalls));
	failed |= json_object_set_new(report, "module", describe_module(shortfalls));
	failed |= json_object_set_new(report, "iommu", describe_iommu(shortfalls));
	failed |= json_object_set_new(report, "bound_devices", describe_bound_devices(shortfalls));
	failed |= json_object_set_new(report, "memlock", describe_memlock(shortfalls));
	failed |= json_object_set_new(report, "huge_pages", describe_huge_pages(shortfalls));
	failed |= json_object_set_new(report, "shortfalls", shortfalls);
	if (failed)
		json_decref(report);
	return print_report(failed ? NULL : report, arguments->json);
}
