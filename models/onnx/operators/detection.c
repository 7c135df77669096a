/* SPDX-License-Identifier: MIT */
/* The operators of object detectors, which are loops on the host. */
#include <math.h>

#include "onnx/operators/call.h"

struct box {
	float low[2], high[2];
};

static struct box box_at(const float *numbers, bool is_centred)
{
	struct box box;

	for (int i = 0; i < 2; i++) {
		float a = is_centred ? numbers[i] - numbers[2 + i] / 2 : numbers[i];
		float b = is_centred ? numbers[i] + numbers[2 + i] / 2 : numbers[2 + i];

		box.low[i] = fminf(a, b);
		box.high[i] = fmaxf(a, b);
	}
	return box;
}

/* Returns the area of the intersection over that of the union. */
static float overlap(struct box a, struct box b)
{
	float shared = 1, first = 1, second = 1;

	for (int i = 0; i < 2; i++) {
		shared *= fmaxf(fminf(a.high[i], b.high[i]) - fmaxf(a.low[i], b.low[i]), 0);
		first *= a.high[i] - a.low[i];
		second *= b.high[i] - b.low[i];
	}
	return shared > 0 ? shared / (first + second - shared) : 0;
}

/* The boxes of one image, and their scores for one class. */
struct candidates {
	const float *boxes, *scores;
	const int64_t *order; /* by falling score */
	int64_t count, most;
	double least_score, most_overlap;
	bool is_centred, has_least_score;
};

/* Fills in the box of each row of `kept`, and returns the number of rows. */
static int64_t suppress(const struct candidates *given, int64_t (*kept)[3])
{
	int64_t count = 0;

	for (int64_t i = 0; i < given->count && count < given->most; i++) {
		int64_t number = given->order[i], earlier = 0;
		struct box box = box_at(given->boxes + 4 * number, given->is_centred);

		if (given->has_least_score && !(given->scores[number] > given->least_score))
			continue;
		while (earlier < count &&
		       !(overlap(box, box_at(given->boxes + 4 * kept[earlier][2],
					     given->is_centred)) > given->most_overlap))
			earlier++;
		if (earlier == count)
			kept[count++][2] = number;
	}
	return count;
}

static lt_tensor *non_max_suppression(struct call *call)
{
	struct candidates given = { .is_centred =
					    integer_attribute(call->node, "center_point_box", 0),
				    .has_least_score = has_elements(call, 4) };
	lt_shape shape = lt_shape_of(call->in[1]);
	int64_t(*kept)[3], count = 0, lists;
	const float *boxes;
	lt_tensor *y;

	if (shape.ndim != 3 ||
	    !lt_shape_equal(lt_shape_of(call->in[0]), LT_SHAPE(shape.dims[0], shape.dims[2], 4)))
		return fail_null(LT_ERR_SHAPE, "the boxes %s do not fit the scores %s",
				 describe(lt_shape_of(call->in[0])).text, describe(shape).text);
	boxes = host_elements(call->in[0], LT_F32);
	given.scores = host_elements(call->in[1], LT_F32);
	given.order = host_elements(lt_argsort(call->in[1], 2, true), LT_I64);
	if (!boxes || !given.scores || !given.order || read_integer(call, 2, &given.most) ||
	    read_real(call, 3, &given.most_overlap) || read_real(call, 4, &given.least_score))
		return NULL;
	given.count = shape.dims[2];
	given.most = max64(min64(given.most, given.count), 0);
	lists = given.most ? shape.dims[0] * shape.dims[1] : 0;
	y = host_tensor(LT_SHAPE(lists * given.most, 3), LT_I64, &kept);
	for (int64_t list = 0; y && list < lists; list++) {
		given.boxes = boxes + list / shape.dims[1] * given.count * 4;
		for (int64_t more = suppress(&given, kept + count); more--; count++) {
			kept[count][0] = list / shape.dims[1];
			kept[count][1] = list % shape.dims[1];
		}
		given.scores += given.count;
		given.order += given.count;
	}
	return upload(lt_slice(y, 0, 0, count, 1));
}

/* A region of interest, cut into bins. Each pair is { height, width }. */
struct region {
	int64_t extents[2], samples[2]; /* of the image, and in a bin */
	double start[2], bin[2];
	bool takes_max;
};

/*
 * As the standard's own implementation does, "max" takes the largest of the four weighted pixels.
 */
static double sample_at(const struct region *region, const double *plane, const double *place)
{
	double fractions[2], result = region->takes_max ? -INFINITY : 0;
	int64_t pixels[2][2];

	for (int i = 0; i < 2; i++) {
		double x = fmin(fmax(place[i], 0), (double)region->extents[i] - 1);

		if (!(place[i] >= -1 && place[i] <= (double)region->extents[i]))
			return 0;
		pixels[i][0] = (int64_t)x;
		pixels[i][1] = min64(pixels[i][0] + 1, region->extents[i] - 1);
		fractions[i] = x - floor(x);
	}
	for (int corner = 0; corner < 4; corner++) {
		int row = corner / 2, column = corner % 2;
		double term = plane[pixels[0][row] * region->extents[1] + pixels[1][column]] *
			      (row ? fractions[0] : 1 - fractions[0]) *
			      (column ? fractions[1] : 1 - fractions[1]);

		result = region->takes_max ? fmax(result, term) : result + term;
	}
	return result;
}

static double pool_bin(const struct region *region, const double *plane, const int64_t *bin)
{
	int64_t count = region->samples[0] * region->samples[1];
	double result = 0;

	for (int64_t sample = 0; sample < count; sample++) {
		int64_t steps[2] = { sample / region->samples[1], sample % region->samples[1] };
		double place[2], value;

		for (int i = 0; i < 2; i++)
			place[i] = region->start[i] +
				   region->bin[i] *
					   ((double)bin[i] +
					    ((double)steps[i] + 0.5) / (double)region->samples[i]);
		value = sample_at(region, plane, place);
		result = !region->takes_max ? result + value / (double)count :
			 sample		    ? fmax(result, value) :
					      value;
	}
	return result;
}

#define MAX_SAMPLES 4096 /* along each side of a bin */

static lt_status read_region(const struct node *node, const double *corners, const int64_t *bins,
			     struct region *region)
{
	const char *mode = text_attribute(node, "coordinate_transformation_mode",
					  node->opset < 16 ? "output_half_pixel" : "half_pixel");
	double scale = real_attribute(node, "spatial_scale", 1),
	       offset = same_text(mode, "half_pixel") * 0.5;
	int64_t ratio = integer_attribute(node, "sampling_ratio", 0);

	for (int i = 0; i < 2; i++) {
		double size = (corners[3 - i] - corners[1 - i]) * scale, samples;

		region->start[i] = corners[1 - i] * scale - offset;
		region->bin[i] = (offset ? size : fmax(size, 1)) / (double)bins[i];
		samples = ratio > 0 ? (double)ratio : fmax(ceil(region->bin[i]), 0);
		if (samples > MAX_SAMPLES)
			return fail(LT_ERR_LIMIT, "a bin has over %d samples along a side",
				    MAX_SAMPLES);
		region->samples[i] = (int64_t)samples;
	}
	return LT_OK;
}

static lt_tensor *roi_align(struct call *call)
{
	int64_t bins[2] = { integer_attribute(call->node, "output_height", 1),
			    integer_attribute(call->node, "output_width", 1) };
	struct reals pixels = reals_of(call->in[0]), corners = reals_of(call->in[1]);
	struct integers images = integers_of(call->in[2]);
	lt_shape x = lt_shape_of(call->in[0]);
	struct region region = { { x.dims[2], x.dims[3] },
				 .takes_max = same_text(text_attribute(call->node, "mode", "avg"),
							"max") };
	double *out;
	lt_tensor *y;

	if (!pixels.at || !corners.at || !images.at ||
	    check_rank_of(call->in[0], "the input", 4, 4))
		return NULL;
	if (corners.count != 4 * images.count || (images.count && !pixels.count))
		return fail_null(LT_ERR_SHAPE, "each region needs four corners and an image");
	y = host_tensor(LT_SHAPE(images.count, x.dims[1], bins[0], bins[1]), LT_F64, &out);
	for (int64_t i = 0; y && i < images.count; i++) {
		if (images.at[i] < 0 || images.at[i] >= x.dims[0])
			return fail_null(LT_ERR_INDEX, "the batch has no image %" PRId64,
					 images.at[i]);
		if (read_region(call->node, corners.at + 4 * i, bins, &region))
			return NULL;
		for (int64_t channel = 0; channel < x.dims[1]; channel++) {
			const double *plane = pixels.at + (images.at[i] * x.dims[1] + channel) *
								  x.dims[2] * x.dims[3];

			for (int64_t bin = 0; bin < bins[0] * bins[1]; bin++)
				*out++ = pool_bin(&region, plane,
						  (int64_t[]){ bin / bins[1], bin % bins[1] });
		}
	}
	return upload(cast_like(y, call->in[0]));
}

const struct operator_row detection_operators[] = {
	{ "NonMaxSuppression", 10, non_max_suppression, "TTvvv", "center_point_box:i=0|1",
	  .traits = IS_EAGER },
	{ "RoiAlign", 10, roi_align, "TVV",
	  "coordinate_transformation_mode:s=half_pixel|output_half_pixel mode:s=avg|max "
	  "output_height:i output_width:i sampling_ratio:i spatial_scale:f",
	  .traits = IS_EAGER },
	{ NULL },
};
