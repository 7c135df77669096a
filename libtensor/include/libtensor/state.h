/* SPDX-License-Identifier: MIT */
/* What a job needs besides its weights, to stop and later go on with the same bits. */
#ifndef LIBTENSOR_STATE_H
#define LIBTENSOR_STATE_H

#include <libtensor/dict.h>
#include <libtensor/optim.h>
#include <libtensor/random.h>

LT_BEGIN_DECLS

/*
 * get_state puts copies into the dict, under names that start with `prefix`, such as "adam.": a
 * different one for each optimizer, and for each generator. If it fails, some may be there.
 * set_state reads those names and no others, from any device. It first checks them all, so that a
 * dict that does not fit changes nothing. Graphs that hold the object go on from the new state.
 * Neither may be called in a capture, or while another thread uses the object. Later releases read
 * what this one writes.
 */

/*
 * "algorithm" is the text "SGD", "Adam" or "AdamW" as u8, and another algorithm's state is an
 * error. "learning_rate" is f64, as is "options.NAME" for each other option; set_state restores
 * them all. "steps" has an i64 for each parameter. Parameter N has "N.mean" and "N.square" in Adam,
 * and "N.velocity" in SGD with momentum: f64 if it is, and else f32. The parameters' values are no
 * part of the state. A state from release 0.1.0 has no "algorithm" and no "options.".
 */
LT_API lt_status lt_optimizer_get_state(const lt_optimizer *optimizer, lt_dict *dict,
					const char *prefix);
LT_API lt_status lt_optimizer_set_state(lt_optimizer *optimizer, const lt_dict *dict,
					const char *prefix);

/* "seed" and "counter" are u64. While a graph holds the generator, another seed is an error. */
LT_API lt_status lt_generator_get_state(const lt_generator *generator, lt_dict *dict,
					const char *prefix);
LT_API lt_status lt_generator_set_state(lt_generator *generator, const lt_dict *dict,
					const char *prefix);

LT_END_DECLS

#endif
