/* SPDX-License-Identifier: MIT */
/* Has an NVMe disk write Fashion-MNIST's test images into a pinned tensor, and classifies them. */
#include <argp.h>
#include <endian.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <zlib.h>

#include "common.h"
#include "idx.h"
#include "network.h"
#include "nvme.h"

#define BATCH 64
#define IMAGE_BYTES ((uint64_t)SIDE * SIDE)
#define IDX_OF_BYTES 0x800 /* an IDX file's first word, without the rank */
#define WRITE_THE_DISK "write it with `zcat t10k-images-idx3-ubyte.gz t10k-labels-idx1-ubyte.gz`"

struct options {
	const char *weights, *address, *data;
	int64_t count;
	bool list;
};

static struct nvme disk;

static void close_disk(void)
{
	nvme_close(&disk);
}

/* The disk writes whole blocks into a pinned tensor; the result is a view of the part asked for. */
static lt_tensor *read_bytes(const char *address, uint64_t start, uint64_t bytes)
{
	uint64_t first = start / disk.block_bytes, skipped = start % disk.block_bytes;
	uint64_t blocks = howmany(skipped + bytes, disk.block_bytes);
	lt_mapping *mapping;
	lt_tensor *pinned;

	if (first + blocks > disk.blocks)
		errx(EXIT_FAILURE, "%s: the disk ends before its IDX files do (" WRITE_THE_DISK ")",
		     address);
	pinned =
		lt_empty(LT_SHAPE(blocks * disk.block_bytes), LT_U8, LT_PLACE(.pinned_for = "cpu"));
	mapping = lt_pci_map_tensor(disk.pci, pinned, NULL);
	nvme_read(&disk, first, mapping);
	lt_mapping_free(mapping);
	return lt_slice(pinned, 0, skipped, skipped + bytes, 1);
}

static uint64_t header_bytes(unsigned rank)
{
	return (1 + rank) * sizeof(uint32_t);
}

/* Returns how many items the IDX file at `start` holds. */
static uint64_t read_header(const char *address, uint64_t start, unsigned rank, const char *what)
{
	lt_scope scope = lt_scope_open();
	uint32_t words[4];
	bool is_right;

	memcpy(words, lt_data(read_bytes(address, start, header_bytes(rank))), header_bytes(rank));
	lt_scope_close(scope);
	is_right = be32toh(words[0]) == (IDX_OF_BYTES | rank) && words[1];
	for (unsigned i = 2; i <= rank; i++)
		is_right &= be32toh(words[i]) == SIDE;
	if (!is_right)
		errx(EXIT_FAILURE,
		     "%s: the disk has no IDX file of %s at byte %" PRIu64 " (" WRITE_THE_DISK ")",
		     address, what, start);
	return be32toh(words[1]);
}

static struct dataset read_disk(const char *address, uint64_t most)
{
	uint64_t held, count, labels_start;
	struct dataset data;

	atexit(close_disk);
	nvme_open(&disk, address);
	held = read_header(address, 0, 3, "28 x 28 images");
	labels_start = header_bytes(3) + held * IMAGE_BYTES;
	if (read_header(address, labels_start, 1, "labels") != held)
		errx(EXIT_FAILURE, "%s: the disk's labels are not those of its %" PRIu64 " images",
		     address, held);

	count = MIN(held, most);
	data.images = lt_reshape(read_bytes(address, header_bytes(3), count * IMAGE_BYTES),
				 LT_SHAPE(count, SIDE, SIDE));
	data.labels = read_bytes(address, labels_start + header_bytes(1), count);
	printf("%s (%s): %" PRIu64 " reads, straight into pinned tensors\n", address, disk.model,
	       disk.reads);
	close_disk();
	return data;
}

static struct dataset read_files(const char *folder, int64_t most)
{
	struct dataset all = read_dataset(folder, "t10k");

	return (struct dataset){ lt_slice(all.images, 0, 0, most, 1),
				 lt_slice(all.labels, 0, 0, most, 1) };
}

static void classify(const struct network *network, struct dataset data, bool list)
{
	int64_t count = lt_numel(data.labels), right = 0;
	const uint8_t *labels = lt_data(data.labels);

	for (int64_t done = 0; done < count; done += BATCH) {
		lt_scope scope = lt_scope_open();
		lt_tensor *logits =
			network_forward(network, lt_slice(data.images, 0, done, done + BATCH, 1));
		uint8_t classes[BATCH];
		size_t found = BATCH;

		lt_copy_out(lt_argmax(logits, LT_AXES(1), false), LT_U8, classes, &found);
		lt_scope_close(scope);
		for (size_t i = 0; i < found; i++) {
			right += classes[i] == labels[done + i];
			if (list)
				printf("image %" PRId64 ": class %d, label %d\n", done + (int64_t)i,
				       classes[i], labels[done + i]);
		}
	}
	printf("accuracy %.1f%% (%" PRId64 " of %" PRId64 " images, whose CRC-32 is %08lx)\n",
	       100.0 * (double)right / (double)count, right, count,
	       crc32_z(0, lt_data(data.images), lt_nbytes(data.images)));
}

enum { COUNT = 256, DATA, LIST };

static const struct argp_option option_list[] = {
	{ "count", COUNT, "N", 0, "Only the first N images" },
	{ "data", DATA, "DIR", 0, "Read the IDX files from a folder instead, to compare" },
	{ "list", LIST, NULL, 0, "Print each image's class" },
	{ 0 },
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct options *options = state->input;
	char *end;

	switch (key) {
	case COUNT:
		options->count = strtoll(text, &end, 10);
		if (*end || options->count < 1)
			argp_error(state, "--count: \"%s\" is not a whole number from 1 up", text);
		return 0;
	case DATA:
		options->data = text;
		return 0;
	case LIST:
		options->list = true;
		return 0;
	case ARGP_KEY_ARG:
		if (state->arg_num > 1)
			return ARGP_ERR_UNKNOWN;
		*(state->arg_num ? &options->address : &options->weights) = text;
		return 0;
	case ARGP_KEY_END:
		if (!options->weights || !options->address == !options->data)
			argp_error(state, "give the weights, and either a PCI address or --data");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

int main(int argc, char **argv)
{
	const struct argp parser = {
		option_list, parse_option, "WEIGHTS PCI_ADDRESS\nWEIGHTS --data=DIR",
		"Classifies the Fashion-MNIST test images on an NVMe disk, which is only read.\v"
		"WEIGHTS is from `fashion_mnist --save`. The disk is bound with `tensorctl bind`, "
		"and begins with the IDX file of the images and then that of the labels, "
		"uncompressed."
	};
	struct options options = { .count = INT64_MAX };
	lt_scope scope = lt_scope_open();
	struct network network;
	lt_generator *random;

	argp_parse(&parser, argc, argv, 0, NULL, &options);
	setlinebuf(stdout);
	lt_set_error_handler(exit_on_error, NULL); /* from here on, no call needs a check */
	lt_use_device("cpu");

	random = lt_generator_new(0);
	network = network_new(random);
	lt_generator_free(random);
	network_load(&network, options.weights);
	classify(&network,
		 options.data ? read_files(options.data, options.count) :
				read_disk(options.address, options.count),
		 options.list);
	lt_scope_close(scope);
	return EXIT_SUCCESS;
}
