/* Gives each key of a trace a synthetic cost and size. */
#include "workload.h"

#include "cache.h"

#include <math.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* The spreads are standard deviations of the natural logarithm. */
#define COST_SPREAD 1.5
#define NOISE_SPREAD 0.5
#define SIZE_SPREAD 1.0
#define MEDIAN_SIZE 1000
#define STALL_CHANCE 0.01
#define STALL_FACTOR 100

enum purpose { COST, NOISE, STALL, SIZE };

/* Between 0 and 1, and never either. */
static double uniform(uint64_t seed, enum purpose purpose, size_t index, unsigned draw)
{
    const uint64_t input[] = {index, 2 * purpose + draw};
    return ldexp((double)(XXH3_64bits_withSeed(input, sizeof input, seed) >> 12) + 0.5, -52);
}

static double log_normal(uint64_t seed, enum purpose purpose, size_t index, double spread)
{
    double radius = sqrt(-2 * log(uniform(seed, purpose, index, 0)));
    return exp(spread * radius * cos(2 * M_PI * uniform(seed, purpose, index, 1)));
}

static double key_cost(const struct workload *workload, uint64_t seed, size_t key)
{
    if (workload->costs == LOG_NORMAL)
        return log_normal(seed, COST, key, COST_SPREAD);
    double place = workload->costs == TIERED ? uniform(seed, COST, key, 0) : 0;
    return place < 0.8 ? 1 : place < 0.95 ? 10 : 100;
}

static double noise(uint64_t seed, size_t request)
{
    bool stalls = uniform(seed, STALL, request, 0) < STALL_CHANCE;
    return log_normal(seed, NOISE, request, NOISE_SPREAD) * (stalls ? STALL_FACTOR : 1);
}

void deal(struct trace *trace, const struct workload *workload, uint64_t seed)
{
    trace->costs = resize(trace->costs, trace->length, sizeof *trace->costs);
    for (size_t i = 0; i < trace->length; i++)
        trace->costs[i] = (float)(key_cost(workload, seed, trace->requests[i]) *
                                  (workload->noisy ? noise(seed, i) : 1));
    if (!workload->sized)
        return;
    trace->sizes = resize(trace->sizes, trace->distinct, sizeof *trace->sizes);
    for (size_t key = 0; key < trace->distinct; key++)
        trace->sizes[key] = sizeof *trace->requests +
                            (size_t)(MEDIAN_SIZE * log_normal(seed, SIZE, key, SIZE_SPREAD));
}
