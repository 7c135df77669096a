/* SPDX-License-Identifier: MIT */
/* Checkpoints. The program's error handler exits, so no call here needs a check. */
#include "checkpoint.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "ranks.h"

#define CHECKSUM "crc32_sum"

struct checksum {
	char text[9];
};

/*
 * Safetensors has no checksum of its own. This adds up a CRC of each tensor, so that the order of
 * the tensors in the file does not matter.
 */
static struct checksum checksum_of(const lt_dict *state)
{
	lt_scope scope = lt_scope_open();
	struct checksum checksum;
	uint32_t sum = 0;

	for (size_t i = 0; i < lt_dict_count(state); i++) {
		const char *name = lt_dict_name(state, i);
		lt_tensor *x = lt_contiguous(lt_to_device(lt_dict_get(state, name), "cpu"));

		sum += crc32_z(crc32_z(0, (const Bytef *)name, strlen(name)), lt_data(x),
			       lt_nbytes(x));
	}
	lt_scope_close(scope);
	snprintf(checksum.text, sizeof(checksum.text), "%08x", sum);
	return checksum;
}

static lt_dict *state_of(const struct training *training)
{
	lt_dict *state = network_weights(&training->network);
	lt_tensor *epochs = lt_from_data(&training->epochs_done, LT_SHAPE_0D, LT_I64, NULL);

	lt_dict_set(state, "epochs_done", epochs);
	lt_release(epochs);
	lt_optimizer_get_state(training->adam, state, "adam.");
	lt_generator_get_state(training->random, state, "random.");
	return state;
}

static void restore(struct training *training, const lt_dict *state, const char *origin)
{
	if (!lt_dict_has(state, "epochs_done"))
		errx(EXIT_FAILURE, "%s: is not a checkpoint (--load takes plain weights)", origin);
	lt_item(lt_dict_get(state, "epochs_done"), LT_I64, &training->epochs_done);
	if (training->epochs_done < 0)
		errx(EXIT_FAILURE, "%s: epochs_done is negative", origin);
	network_set_weights(&training->network, state, origin);
	lt_optimizer_set_state(training->adam, state, "adam.");
	lt_generator_set_state(training->random, state, "random.");
}

void checkpoint_save(const struct training *training, const char *path)
{
	lt_dict *state = state_of(training);

	lt_dict_set_metadata(state, CHECKSUM, checksum_of(state).text);
	lt_save_safetensors(path, state);
	lt_dict_free(state);
}

bool checkpoint_load(struct training *training, const char *path)
{
	const char *checksum;
	lt_dict *state;

	if (access(path, F_OK) && errno == ENOENT)
		return false;
	state = lt_load_safetensors(path, NULL);
	checksum = lt_dict_metadata(state, CHECKSUM);
	if (checksum && strcmp(checksum, checksum_of(state).text) != 0)
		errx(EXIT_FAILURE, "%s: is damaged: its values do not match its checksum", path);
	restore(training, state, path);
	lt_dict_free(state);
	return true;
}

void checkpoint_share(struct training *training)
{
	lt_dict *state = state_of(training);

	for (size_t i = 0; i < lt_dict_count(state); i++)
		ranks_copy_first(lt_dict_get(state, lt_dict_name(state, i)));
	restore(training, state, "rank 0");
	lt_dict_free(state);
}
