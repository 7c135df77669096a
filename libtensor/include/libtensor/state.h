/* SPDX-License-Identifier: MIT */
/* Saving and restoring optimizers and generators, so that a job resumes with the same bits. */
#ifndef LIBTENSOR_STATE_H
#define LIBTENSOR_STATE_H

#include <libtensor/dict.h>
#include <libtensor/optim.h>
#include <libtensor/random.h>

LT_BEGIN_DECLS

/*
 * A get_state function puts copies into the dict, under names that start with `prefix`, such as
 * "adam.". Use a different prefix for each optimizer and each generator. After a failure, some of
 * the entries may be there. A set_state function reads those names and no others, from any device.
 * It first checks them all, so that a dict that does not fit changes nothing. Graphs that hold the
 * object go on from the new state. Neither function may be called during a capture, or while
 * another thread uses the object. Later releases read what this release writes.
 */

/*
 * An optimizer's state has these entries. "algorithm" is the text "SGD", "Adam" or "AdamW" as u8;
 * another algorithm's state is an error. "learning_rate" is f64, as is "options.NAME" for each
 * other option, and set_state restores them all. "steps" has an i64 for each parameter. Parameter N
 * has "N.mean" and "N.square" in Adam, and "N.velocity" in SGD with momentum; these are f64 if the
 * parameter is f64, and else f32. The parameters' values are not part of the state. A state from
 * release 0.1.0 has no "algorithm" and no "options.".
 *
 * "maximize" and "amsgrad" have an entry only if set, and with the latter a parameter also has
 * "N.max_square". Parameters are numbered through all the
 * groups. If there are several, "groups" has the size of each as i64, and the options of group G,
 * from 1 on, have "groups.G." before their names. The optimizer must have the same groups.
 */
LT_API lt_status lt_optimizer_get_state(const lt_optimizer *optimizer, lt_dict *dict,
					const char *prefix);
LT_API lt_status lt_optimizer_set_state(lt_optimizer *optimizer, const lt_dict *dict,
					const char *prefix);

/*
 * A generator's state has the u64 entries "seed" and "counter". While a graph holds the generator,
 * it is an error to set another seed.
 */
LT_API lt_status lt_generator_get_state(const lt_generator *generator, lt_dict *dict,
					const char *prefix);
LT_API lt_status lt_generator_set_state(lt_generator *generator, const lt_dict *dict,
					const char *prefix);

LT_END_DECLS

#endif
