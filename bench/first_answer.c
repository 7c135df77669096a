/* SPDX-License-Identifier: MIT */
/* Loads MiniLM, embeds one sentence, and writes the embedding's bytes. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "../examples/common.h"
#include "../examples/models/model.h"

#define TOKENS 16

int main(int argc, char **argv)
{
	lt_scope scope = lt_scope_open();
	int32_t ids[TOKENS], length = TOKENS;
	struct model *model;
	const void *values;

	if (argc != 2)
		errx(EXIT_FAILURE, "usage: first_answer WEIGHTS");
	for (int i = 0; i < TOKENS; i++)
		ids[i] = 1000 + 7 * i;
	model = model_load("minilm", argv[1], "cpu", WEIGHTS_MAPPED);
	values = lt_data(model->forward(model, lt_from_data(ids, LT_SHAPE(1, TOKENS), LT_I32, NULL),
					lt_from_data(&length, LT_SHAPE(1), LT_I32, NULL)));
	require(values);
	fwrite(values, sizeof(float), model->outputs, stdout);
	lt_scope_close(scope);
	model_free(model);
	return 0;
}
