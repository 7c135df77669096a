/* SPDX-License-Identifier: MIT */
/* The library's GPU list and PRIME, with vgem. */
#include <fcntl.h>
#include <xf86drm.h>

#include "library.h"

/* Only a primary node makes dumb buffers. */
static int open_vgem(void)
{
	int fd = open("/dev/dri/card0", O_RDWR | O_CLOEXEC);

	assert_true(fd >= 0);
	return fd;
}

static uint32_t new_gem_object(int drm)
{
	struct drm_mode_create_dumb dumb = { .width = PAGE, .height = 2, .bpp = 8 };

	assert_int_equal(drmIoctl(drm, DRM_IOCTL_MODE_CREATE_DUMB, &dumb), 0);
	return dumb.handle;
}

GUEST_TEST(vgem_is_listed_without_an_address)
{
	lt_drm_info info = { .size = sizeof(info) };

	if (!access("/sys/bus/faux/devices/vgem", F_OK) && !lt_drm_count())
		skip_in_child(
			"this libdrm is older than the faux bus, on which the kernel has vgem");
	assert_int_equal(lt_drm_count(), 1);
	assert_ok(lt_drm_get_info(0, &info));
	assert_string_equal(info.driver, "vgem");
	assert_string_equal(info.render_node, "/dev/dri/renderD128");
	assert_string_equal(info.pci_address, "");
	assert_int_equal(info.node, -1);
	assert_int_equal(seteuid(NOBODY), 0);
	assert_int_equal(lt_drm_count(), 1);
}

GUEST_TEST(a_tensor_lies_over_a_gem_object_and_a_device_reaches_it)
{
	int drm = open_vgem();
	uint32_t handle = new_gem_object(drm);
	lt_buffer *buffer = made_buffer(lt_drm_export_buffer(drm, handle, NULL));
	lt_buffer *reader =
		made_buffer(lt_drm_export_buffer(drm, handle, LT_BUFFER(.read_only = true)));
	lt_tensor *x = lt_from_buffer(buffer, 0, LT_SHAPE(2), LT_F32);

	assert_refused(lt_drm_export_buffer(drm, handle + 1, NULL), LT_ERR_ARGUMENT,
		       "no GEM handle");
	assert_refused(lt_drm_export_buffer(drm, handle, LT_BUFFER(.device = "cpu:1")),
		       LT_ERR_ARGUMENT, "another driver's");
	close(drm);
	assert_int_equal(lt_buffer_size(buffer), 2 * PAGE);
	assert_string_equal(lt_buffer_pinning(buffer), "none");
	assert_false(lt_is_pinned(x, "cpu"));

	assert_ok(lt_buffer_begin_cpu_access(buffer));
	assert_ok(lt_add_(x, TENSOR(LT_F32, LT_SHAPE(2), 1.5, -2)));
	assert_ok(lt_buffer_end_cpu_access(buffer));
	edu_copy_to_second_page(open_edu(), buffer, 2 * sizeof(float));
	assert_ok(lt_buffer_begin_cpu_access(reader));
	assert_values(lt_from_buffer(reader, PAGE, LT_SHAPE(2), LT_F32), 1.5, -2);
	assert_ok(lt_buffer_end_cpu_access(reader));
}

GUEST_TEST(a_gem_handle_holds_a_pinned_buffer_and_gives_its_pages_back)
{
	lt_buffer *buffer = made_buffer(lt_buffer_new(PAGE, LT_BUFFER(.shareable = true)));
	int drm = open_vgem();
	uint32_t handle;

	memcpy(data_of(buffer), "prime", sizeof("prime"));
	assert_ok(lt_drm_import_buffer(drm, buffer, &handle));
	lt_buffer_release(buffer);
	assert_int_equal(module_buffers(), 1);

	buffer = made_buffer(lt_drm_export_buffer(drm, handle, NULL));
	assert_string_equal(data_of(buffer), "prime");
	assert_string_equal(lt_buffer_pinning(buffer), "tensormem");
	lt_buffer_release(buffer);
	assert_int_equal(drmCloseBufferHandle(drm, handle), 0);
	assert_true(module_becomes_empty());
}
