/* SPDX-License-Identifier: MIT */
/* The library's buffers, with the module loaded. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "library.h"

enum kind { PRIVATE, SHAREABLE, CONTIGUOUS, KINDS };

static lt_buffer *new_of_kind(size_t bytes, enum kind kind, const char *device)
{
	return lt_buffer_new(bytes, LT_BUFFER(.device = device, .shareable = kind == SHAREABLE,
					      .contiguous = kind == CONTIGUOUS));
}

GUEST_TEST(the_module_holds_a_buffer_on_the_node_asked_for)
{
	for (int node = 0; node < 2; node++) {
		for (enum kind kind = 0; kind < KINDS; kind++) {
			lt_buffer *buffer = made_buffer(
				new_of_kind(16 * PAGE - 1, kind, node ? "cpu:1" : "cpu:0"));

			assert_string_equal(lt_buffer_pinning(buffer), "tensormem");
			assert_int_equal(module_bytes(), 16 * PAGE);
			assert_int_equal(status_bytes("VmLck"), 0);
			assert_int_equal(lseek(lt_buffer_dmabuf(buffer), 0, SEEK_END), 16 * PAGE);
			assert_int_equal(fcntl(lt_buffer_dmabuf(buffer), F_GETFD), FD_CLOEXEC);
			for (size_t i = 0; i < 16; i++)
				assert_int_equal(node_of(data_of(buffer) + i * PAGE), node);
			lt_buffer_release(buffer);
			assert_int_equal(module_buffers(), 0);
		}
	}
}

GUEST_TEST(a_contiguous_buffer_is_one_resident_range_of_frames)
{
	lt_buffer *buffer = made_buffer(new_of_kind(33 * PAGE, CONTIGUOUS, NULL));

	for (size_t i = 1; i < 33; i++)
		assert_int_equal(physical_address(data_of(buffer) + i * PAGE),
				 physical_address(data_of(buffer)) + i * PAGE);
	assert_refused(new_of_kind(64 * MiB, CONTIGUOUS, NULL), LT_ERR_LIMIT, "4 MiB at most");
}

GUEST_TEST(the_module_holds_reserved_huge_pages)
{
	assert_int_equal(write_text("2", HUGE_PAGES), 0);
	for (int shareable = 0; shareable < 2; shareable++) {
		lt_buffer *buffer = made_buffer(
			lt_buffer_new(MiB, LT_BUFFER(.hugetlb = true, .shareable = shareable)));

		assert_true(mapping_has_flag(data_of(buffer), "ht"));
		assert_int_equal(module_bytes(), 2 * MiB);
		lt_buffer_release(buffer);
	}
	assert_int_equal(write_text("0", HUGE_PAGES), 0);
}

GUEST_TEST(the_memlock_limit_is_named_with_its_remedy)
{
	drop_capabilities();
	set_limit(RLIMIT_MEMLOCK, MiB);
	for (enum kind kind = 0; kind < KINDS; kind++) {
		lt_buffer *first = made_buffer(new_of_kind(768 * KiB, kind, NULL));

		assert_string_equal(lt_buffer_pinning(first), "tensormem");
		assert_refused(new_of_kind(2 * MiB, kind, NULL), LT_ERR_LIMIT,
			       "pin 2 MiB: over the memlock limit of 1 MiB (raise it with `ulimit "
			       "-l` or LimitMEMLOCK=)");
		assert_refused(new_of_kind(512 * KiB, kind, NULL), LT_ERR_LIMIT,
			       "pinned already, over the memlock limit of 1 MiB");
		lt_buffer_release(first);
	}
}

GUEST_TEST(a_user_outside_the_group_gets_mlock_and_is_told_why)
{
	lt_buffer *buffer;

	assert_int_equal(seteuid(NOBODY), 0);
	buffer = made_buffer(lt_buffer_new(PAGE, NULL));
	assert_string_equal(lt_buffer_pinning(buffer), "mlock");
	assert_refused(lt_buffer_dmabuf(buffer) >= 0, LT_ERR_UNAVAILABLE, "join the group");
	assert_refused(new_of_kind(PAGE, CONTIGUOUS, NULL), LT_ERR_UNAVAILABLE, "join the group");
	assert_int_equal(module_buffers(), 0);
}

static void *ask_for_dmabuf(void *buffer)
{
	return (void *)(intptr_t)lt_buffer_dmabuf(buffer);
}

GUEST_TEST(a_locked_buffer_passes_to_the_module_once_however_many_ask)
{
	pthread_t threads[4];
	lt_buffer *buffer;

	assert_int_equal(seteuid(NOBODY), 0);
	buffer = made_buffer(lt_buffer_new(MiB, NULL));
	assert_int_equal(seteuid(0), 0);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, ask_for_dmabuf, buffer), 0);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		void *dmabuf;

		assert_int_equal(pthread_join(threads[i], &dmabuf), 0);
		assert_int_equal((intptr_t)dmabuf, lt_buffer_dmabuf(buffer));
	}
	assert_string_equal(lt_buffer_pinning(buffer), "tensormem");
	assert_int_equal(module_buffers(), 1);
	assert_int_equal(status_bytes("VmLck"), 0);
}

static void double_what_arrives(void *socket)
{
	lt_buffer *buffer = made_buffer(lt_buffer_import(receive_descriptor(*(int *)socket), NULL));
	lt_tensor *x = lt_from_buffer(buffer, 0, LT_SHAPE(2), LT_I32);

	assert_string_equal(lt_buffer_pinning(buffer), "tensormem");
	assert_true(lt_is_pinned(x, "cpu"));
	assert_ok(lt_buffer_begin_cpu_access(buffer));
	assert_ok(lt_add_(x, x));
	assert_ok(lt_buffer_end_cpu_access(buffer));
}

GUEST_TEST(another_process_computes_in_a_buffer_sent_as_a_memfd_or_a_dmabuf)
{
	static const struct {
		enum kind kind;
		bool as_dmabuf;
	} ways[] = { { SHAREABLE, false }, { SHAREABLE, true }, { CONTIGUOUS, false } };
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends), 0);
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		pid_t child = start_child(double_what_arrives, &ends[1]);
		lt_buffer *buffer = made_buffer(new_of_kind(PAGE, ways[i].kind, NULL));
		int fd = ways[i].as_dmabuf ? lt_buffer_dmabuf(buffer) : lt_buffer_fd(buffer);
		int32_t *values = lt_buffer_data(buffer);

		values[0] = 3;
		values[1] = -4;
		assert_int_equal(send_descriptor(ends[0], fd), 0);
		assert_int_equal(wait_for(child), 0);
		assert_int_equal(values[0], 6);
		assert_int_equal(values[1], -8);
		lt_buffer_release(buffer);
	}
}

GUEST_TEST(an_import_fails_rather_than_give_less_than_was_asked)
{
	lt_buffer *private = made_buffer(new_of_kind(PAGE, PRIVATE, NULL));
	lt_buffer *shared = made_buffer(new_of_kind(2 * PAGE, SHAREABLE, "cpu:1"));
	lt_buffer *reader =
		made_buffer(lt_buffer_import(lt_buffer_fd(shared), LT_BUFFER(.read_only = true)));
	int dmabuf = lt_buffer_dmabuf(shared);

	assert_refused(lt_buffer_import(lt_buffer_dmabuf(private), NULL), LT_ERR_ARGUMENT,
		       "`shareable`");
	assert_refused(lt_buffer_import(dmabuf, LT_BUFFER(.hugetlb = true)), LT_ERR_ARGUMENT,
		       "hugetlb");
	assert_refused(lt_buffer_import(dmabuf, LT_BUFFER(.device = "cpu:0")), LT_ERR_STATE,
		       "another node");
	assert_made(lt_buffer_import(dmabuf, LT_BUFFER(.device = "cpu:1")));
	assert_refused(lt_buffer_import(lt_buffer_dmabuf(reader), NULL), LT_ERR_ARGUMENT,
		       "`read_only`");

	reader = made_buffer(
		lt_buffer_import(lt_buffer_dmabuf(reader), LT_BUFFER(.read_only = true)));
	data_of(shared)[PAGE] = 9;
	assert_values(lt_from_buffer(reader, PAGE, LT_SHAPE(1), LT_U8), 9);
	assert_null(lt_mutable_data(lt_from_buffer(reader, 0, LT_SHAPE(1), LT_U8)));
	lt_error_clear();
	assert_refused(lt_buffer_import(lt_buffer_fd(shared), LT_BUFFER(.device = "cpu:0")),
		       LT_ERR_STATE, "another node");
}

GUEST_TEST(a_contiguous_import_is_checked)
{
	int scattered = memfd_create("scattered", MFD_ALLOW_SEALING);
	lt_buffer *whole = made_buffer(new_of_kind(2 * PAGE, CONTIGUOUS, NULL));

	/* More than the page allocator ever gives in one piece. */
	assert_int_equal(ftruncate(scattered, 5 * MiB), 0);
	assert_int_equal(fcntl(scattered, F_ADD_SEALS, F_SEAL_SHRINK), 0);
	assert_refused(lt_buffer_import(scattered, LT_BUFFER(.contiguous = true)), LT_ERR_STATE,
		       "not physically contiguous");
	assert_made(lt_buffer_import(lt_buffer_fd(whole), LT_BUFFER(.contiguous = true)));
}

static void use_a_private_copy(void *buffer)
{
	struct edu edu = open_edu();

	assert_string_equal(data_of(buffer), "parent");
	assert_string_equal(lt_buffer_pinning(buffer), "mlock");
	assert_int_equal(module_buffers(), 1);
	memcpy(data_of(buffer), "child", sizeof("child"));
	edu_copy_to_second_page(edu, buffer, sizeof("child"));
	assert_string_equal(data_of(buffer) + PAGE, "child");
	assert_string_equal(lt_buffer_pinning(buffer), "tensormem");
	assert_int_equal(module_buffers(), 2);
}

GUEST_TEST(after_a_fork_each_side_has_dma_into_its_own_private_pages)
{
	lt_buffer *buffer = made_buffer(new_of_kind(2 * PAGE, PRIVATE, NULL));

	memcpy(data_of(buffer), "parent", sizeof("parent"));
	assert_child_passes(use_a_private_copy, buffer);
	assert_string_equal(data_of(buffer) + PAGE, "");
	memcpy(data_of(buffer), "later", sizeof("later"));
	edu_copy_to_second_page(open_edu(), buffer, sizeof("later"));
	assert_string_equal(data_of(buffer) + PAGE, "later");
}

static void write_to_shared_pages(void *buffer)
{
	assert_string_equal(lt_buffer_pinning(buffer), "tensormem");
	memcpy(data_of(buffer), "child", sizeof("child"));
	lt_buffer_release(buffer);
}

GUEST_TEST(a_child_shares_the_pin_of_shared_pages)
{
	for (enum kind kind = SHAREABLE; kind < KINDS; kind++) {
		lt_buffer *buffer = made_buffer(new_of_kind(PAGE, kind, NULL));

		assert_child_passes(write_to_shared_pages, buffer);
		assert_string_equal(data_of(buffer), "child");
		assert_int_equal(module_buffers(), 1);
		lt_buffer_release(buffer);
	}
}
