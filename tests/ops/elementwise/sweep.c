/* SPDX-License-Identifier: MIT */
/* Tries functions of one operand on every f32, against their f64 forms: sweep NAME... */
#include <stdio.h>

#include "op_table.h"

enum { BLOCK = 1 << 16 };

struct worst {
	double error, at;
};

static lt_status sweep_block(const struct op *op, uint32_t first, struct worst *worst)
{
	static uint32_t bits[BLOCK];
	const double *inputs, *want;
	lt_tensor *x, *wide;
	const float *have;

	for (uint32_t i = 0; i < BLOCK; i++)
		bits[i] = first + i;
	x = lt_from_data(bits, LT_SHAPE(BLOCK), LT_F32, NULL);
	wide = lt_cast(x, LT_F64);
	inputs = lt_data(wide);
	have = lt_data(op->make(&x));
	want = lt_data(op->make(&wide));
	if (!inputs || !have || !want)
		return lt_error_status();
	for (int i = 0; i < BLOCK; i++) {
		double error = error_of(op, LT_F32, (double[3]){ inputs[i] }, have[i], want[i]);

		if (error > worst->error)
			*worst = (struct worst){ error, inputs[i] };
	}
	return LT_OK;
}

static bool keeps_bound(const struct op *op)
{
	struct worst worst = { 0 };

	for (uint64_t first = 0; first <= UINT32_MAX; first += BLOCK) {
		lt_scope scope = lt_scope_open();
		lt_status status = sweep_block(op, first, &worst);

		lt_scope_close(scope);
		if (status) {
			fprintf(stderr, "%s\n", lt_error_message());
			return false;
		}
	}
	printf("%-10s %.3f ulp at %a; the bound is %g\n", op->name, worst.error, worst.at,
	       op->f32_ulps);
	fflush(stdout);
	return worst.error <= op->f32_ulps;
}

int main(int argc, char **argv)
{
	bool passed = true;

	for (int i = 1; i < argc; i++) {
		const struct op *op = op_named(argv[i]);

		if (!op || op->arity != 1 || strcmp(op->rule, "FLOAT") != 0) {
			fprintf(stderr, "%s is not a float function of one operand\n", argv[i]);
			return 2;
		}
		passed &= keeps_bound(op);
	}
	return !passed;
}
