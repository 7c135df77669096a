/* SPDX-License-Identifier: MIT */
/*
 * The scan kernels for one type. scan.c defines SCALAR, TYPED, and the accumulator's type, TOTAL.
 */

/* The identity of a sum is -0, because adding it keeps even the sign of a zero. */
SCAN_INLINE TOTAL TYPED(identity)(enum fold fold)
{
	return fold == FOLD_SUM ? -(TOTAL)0 : 1;
}

SCAN_INLINE TOTAL TYPED(join)(enum fold fold, TOTAL total, TOTAL element)
{
	return fold == FOLD_SUM ? total + element : total * element;
}

SCAN_INLINE void TYPED(one_by_one)(enum fold fold, struct scan_lines lines)
{
	for (int64_t i = 0; i < lines.count; i++) {
		const SCALAR *in = (const SCALAR *)lines.in.data + i * lines.in.across;
		SCALAR *out = (SCALAR *)lines.out.data + i * lines.out.across;
		TOTAL total = lines.start ? *(const SCALAR *)lines.start : TYPED(identity)(fold);
		int64_t at = 0;

		for (; at + RUN <= lines.length; at += RUN) {
			__builtin_prefetch((const char *)(in + at * lines.in.along) +
					   PREFETCH_BYTES);
			__builtin_prefetch(
				(const char *)(out + at * lines.out.along) + PREFETCH_BYTES, 1);
			for (int64_t k = at; k < at + RUN; k++) {
				total = TYPED(join)(fold, total, in[k * lines.in.along]);
				out[k * lines.out.along] = (SCALAR)total;
			}
		}
		for (; at < lines.length; at++) {
			total = TYPED(join)(fold, total, in[at * lines.in.along]);
			out[at * lines.out.along] = (SCALAR)total;
		}
	}
}

/* The strides between lines are separate arguments, so that a caller can make them constants. */
SCAN_INLINE void TYPED(side_by_side)(enum fold fold, struct scan_lines lines, int64_t in_across,
				     int64_t out_across)
{
	const int64_t count = lines.count;
	TOTAL totals[MAX_SCAN_LINES];

	for (int64_t i = 0; i < count; i++)
		totals[i] = TYPED(identity)(fold);
	for (int64_t at = 0; at < lines.length; at++) {
		const SCALAR *in = (const SCALAR *)lines.in.data + at * lines.in.along;
		SCALAR *out = (SCALAR *)lines.out.data + at * lines.out.along;

		for (int64_t i = 0; i < count; i++) {
			totals[i] = TYPED(join)(fold, totals[i], in[i * in_across]);
			out[i * out_across] = (SCALAR)totals[i];
		}
	}
}

SCAN_INLINE void TYPED(scan)(enum fold fold, const struct scan_lines *lines)
{
	if (!goes_side_by_side(lines))
		TYPED(one_by_one)(fold, *lines);
	else if (lines->in.across == 1 && lines->out.across == 1)
		TYPED(side_by_side)(fold, *lines, 1, 1);
	else
		TYPED(side_by_side)(fold, *lines, lines->in.across, lines->out.across);
}

static void TYPED(sum)(const struct scan_lines *lines)
{
	TYPED(scan)(FOLD_SUM, lines);
}

static void TYPED(product)(const struct scan_lines *lines)
{
	TYPED(scan)(FOLD_PRODUCT, lines);
}

#undef SCALAR
#undef TOTAL
#undef TYPED
