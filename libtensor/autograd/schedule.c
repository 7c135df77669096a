/* SPDX-License-Identifier: MIT */
/* Schedules for the learning rate. */
#include <libtensor/optim.h>
#include <math.h>

#include "core/error.h"
#include "core/options.h"
#include "core/util.h"

static const char op[] = "schedule_at";

static lt_status check_schedule(int64_t step, const lt_schedule_options *schedule)
{
	const struct {
		const char *name;
		double value;
	} numbers[] = {
		{ "step", (double)step },
		{ "warmup_steps", schedule->warmup_steps },
		{ "decay_steps", schedule->decay_steps },
		{ "start", schedule->start },
		{ "peak", schedule->peak },
		{ "end", schedule->end },
		{ "gamma", schedule->gamma },
	};

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (!(numbers[i].value >= 0 && numbers[i].value < INFINITY))
			return fail(LT_ERR_ARGUMENT, op, "`%s` is %g, outside [0, inf)",
				    numbers[i].name, numbers[i].value);
	if ((unsigned)schedule->warmup > LT_CURVE_COSINE)
		return fail(LT_ERR_ARGUMENT, op, "`warmup` is %d, not a line or a cosine",
			    (int)schedule->warmup);
	if ((unsigned)schedule->decay > LT_CURVE_STEP)
		return fail(LT_ERR_ARGUMENT, op, "`decay` is %d, which is not an lt_curve",
			    (int)schedule->decay);
	return LT_OK;
}

static double between(lt_curve curve, double from, double to, double progress)
{
	double share = curve == LT_CURVE_COSINE ? (1 - cos(M_PI * progress)) / 2 : progress;

	return progress >= 1 ? to : from + (to - from) * share;
}

double lt_schedule_at(int64_t step, const lt_schedule_options *options)
{
	lt_schedule_options known = { 0 };
	double progress;

	if (READ_OPTIONS(op, &known, options) || check_schedule(step, &known))
		return NAN;
	if ((double)step < known.warmup_steps)
		return between(known.warmup, known.start, known.peak,
			       (double)step / known.warmup_steps);
	if (known.decay_steps == 0)
		return known.peak;
	progress = ((double)step - known.warmup_steps) / known.decay_steps;
	if (known.decay == LT_CURVE_STEP)
		return known.peak * pow(known.gamma, floor(progress));
	return between(known.decay, known.peak, known.end, progress);
}
