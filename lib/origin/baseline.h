/*
 * The latency of a call while the origin has no queue, by the number of its keys.
 *
 * It is measured at one number of keys. For any other it errs on the high side until calls have
 * shown better, so that a bigger batch is never taken for a queue.
 */
#ifndef OF_ORIGIN_BASELINE_H
#define OF_ORIGIN_BASELINE_H

#include "origin/logarithm.h"

struct of_baseline {
    double latency;  /* a logarithm, as round.h explains */
    double keys;     /* of the calls that were measured; fewer are expected to take as long */
    double key_cost; /* what each further key adds to the duration, as a share of it */
};

static inline double of_baseline_for(const struct of_baseline *base, double keys)
{
    return base->latency + of_log2(1 + base->key_cost * of_most(keys - base->keys, 0));
}

/* At worst the duration is in proportion to the keys. A batch adds up their costs, so it follows
 * their arithmetic mean, which is above the geometric one by a factor that the variance gives. */
static inline struct of_baseline of_baseline_at(double latency, double keys, double variance)
{
    return (struct of_baseline){latency, keys, of_exp2(of_least(variance, 8) * OF_LN2 / 2) / keys};
}

/* Changes what calls with that many keys are expected to take. If they are quicker, and their size
 * is far from the one measured, it is the guess about sizes that was wrong. */
static inline void of_baseline_move(struct of_baseline *base, double keys, double change,
                                    double variance)
{
    double wanted = of_baseline_for(base, keys) + change, more = keys - base->keys;
    if (change < 0 && 2 * keys <= base->keys)
        *base = of_baseline_at(wanted, keys, variance);
    else if (change < 0 && more >= base->keys)
        base->key_cost = of_most((of_exp2(wanted - base->latency) - 1) / more, 0);
    base->latency += wanted - of_baseline_for(base, keys);
}

#endif
