/* SPDX-License-Identifier: MIT */
/* Has an NVMe disk write Fashion-MNIST's test images into pinned tensors, and classifies them. */
#include <argp.h>
#include <endian.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <zlib.h>

#include "common.h"
#include "idx.h"
#include "network.h"

#define BATCH 64
#define RING_BYTES (4 << 20) /* within the usual memlock limit */
#define IDX_OF_BYTES 0x800   /* an IDX file's first word, without the rank */
#define WRITE_THE_DISK "write it with `zcat t10k-images-idx3-ubyte.gz t10k-labels-idx1-ubyte.gz`"

struct options {
	const char *weights, *address, *data;
	int64_t count;
	bool list;
};

struct tally {
	int64_t images, right;
	unsigned long crc;
};

static int64_t header_bytes(int rank)
{
	return (1 + rank) * (int64_t)sizeof(uint32_t);
}

/* Returns how many items the IDX file at `start` holds. Its header is read as one raw row. */
static int64_t read_header(const char *disk, int64_t start, int rank, const char *what)
{
	lt_reader *reader = lt_reader_new(1, NULL);
	const uint32_t *words;
	lt_tensor *header;
	bool is_right;

	lt_reader_add(reader, 0, disk,
		      LT_SOURCE(.dtype = LT_U32, .row_shape = LT_SHAPE(1 + rank), .offset = start,
				.rows = 1));
	lt_reader_next(reader, &header, 1);
	lt_reader_free(reader);
	words = lt_data(header);
	is_right = be32toh(words[0]) == (uint32_t)(IDX_OF_BYTES | rank) && words[1];
	for (int i = 2; i <= rank; i++)
		is_right &= be32toh(words[i]) == SIDE;
	if (!is_right)
		errx(EXIT_FAILURE,
		     "%s: the disk has no IDX file of %s at byte %" PRId64 " (" WRITE_THE_DISK ")",
		     disk, what, start);
	return be32toh(words[1]);
}

static void classify(const struct network *network, struct dataset batch, bool list,
		     struct tally *tally)
{
	const uint8_t *labels = lt_data(batch.labels);
	uint8_t classes[BATCH];
	size_t count = BATCH;

	lt_copy_out(lt_argmax(network_forward(network, batch.images), LT_AXES(1), false), LT_U8,
		    classes, &count);
	for (size_t i = 0; i < count; i++, tally->images++) {
		tally->right += classes[i] == labels[i];
		if (list)
			printf("image %" PRId64 ": class %d, label %d\n", tally->images, classes[i],
			       labels[i]);
	}
	tally->crc = crc32_z(tally->crc, lt_data(batch.images), lt_nbytes(batch.images));
}

/* The disk fills the reader's ring while the network works on the batches before. */
static void classify_disk(const struct network *network, const struct options *options,
			  struct tally *tally)
{
	lt_reader *reader = lt_reader_new(BATCH, LT_READER(.ring_bytes = RING_BYTES));
	lt_reader_info info = { sizeof(info) };
	int64_t held, labels_start, count;
	char disk[64];

	snprintf(disk, sizeof(disk), "nvme:%s", options->address);
	held = read_header(disk, 0, 3, "28 x 28 images");
	labels_start = header_bytes(3) + held * SIDE * SIDE;
	if (read_header(disk, labels_start, 1, "labels") != held)
		errx(EXIT_FAILURE, "%s: the disk's labels are not those of its %" PRId64 " images",
		     disk, held);

	count = MIN(held, options->count);
	lt_reader_add(reader, 0, disk,
		      LT_SOURCE(.dtype = LT_U8, .row_shape = LT_SHAPE(SIDE, SIDE),
				.offset = header_bytes(3), .rows = count));
	lt_reader_add(
		reader, 1, disk,
		LT_SOURCE(.dtype = LT_U8, .offset = labels_start + header_bytes(1), .rows = count));
	lt_reader_get_info(reader, &info);
	printf("%s: %" PRId64 " batches, straight into pinned tensors\n", disk, info.batches);
	for (int64_t i = 0; i < info.batches; i++) {
		lt_scope scope = lt_scope_open();
		lt_tensor *batch[2];

		lt_reader_next(reader, batch, 2);
		classify(network, (struct dataset){ batch[0], batch[1] }, options->list, tally);
		lt_scope_close(scope);
	}
	lt_reader_free(reader);
}

static void classify_files(const struct network *network, const struct options *options,
			   struct tally *tally)
{
	struct dataset all = read_dataset(options->data, "t10k");
	int64_t count = MIN(lt_numel(all.labels), options->count);

	for (int64_t start = 0; start < count; start += BATCH) {
		int64_t end = MIN(start + BATCH, count);
		lt_scope scope = lt_scope_open();

		classify(network,
			 (struct dataset){ lt_slice(all.images, 0, start, end, 1),
					   lt_slice(all.labels, 0, start, end, 1) },
			 options->list, tally);
		lt_scope_close(scope);
	}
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
	struct tally tally = { 0 };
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
	(options.data ? classify_files : classify_disk)(&network, &options, &tally);
	printf("accuracy %.1f%% (%" PRId64 " of %" PRId64 " images, whose CRC-32 is %08lx)\n",
	       100.0 * (double)tally.right / (double)tally.images, tally.right, tally.images,
	       tally.crc);
	lt_scope_close(scope);
	return EXIT_SUCCESS;
}
