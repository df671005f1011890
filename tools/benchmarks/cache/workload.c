/* The benchmark's workloads, and the streams of keys that they ask for. */
#include "bench.h"

#include <math.h>

/* Where every get is to hit, the bound has room to spare: the peers divide theirs among shards. */
static const struct workload workloads[] = {
    {"hot", 1, 65536, 0, CLAIM},
    {"zipf", 65536, 65536 * 5 / 4, 0.99, 1 << 20},
    {"uniform", 2000000, 2000000 * 5 / 4, 0, 1 << 23},
    {"churn", 1048576, 65536, 0.99, 1 << 23},
};

const struct workload *workload_named(const char *name)
{
    for (size_t i = 0; i < sizeof workloads / sizeof *workloads; i++)
        if (strcmp(name, workloads[i].name) == 0)
            return &workloads[i];
    errx(EXIT_FAILURE, "no workload is called '%s'", name);
}

static double weight_of(const struct workload *workload, uint32_t rank)
{
    return pow(rank + 1.0, -workload->zipf_exponent);
}

/* Draws once from each of `length` equal strips of the distribution and shuffles the draws. That is
 * quick enough to stay out of a profile, which a search for each draw is not. */
uint32_t *stream_new(const struct workload *workload)
{
    size_t length = workload->stream_length;
    uint32_t *ids = checked(calloc(length, sizeof *ids));
    double total = weight_of(workload, 0);
    for (uint32_t rank = 1; rank < workload->keys; rank++)
        total += weight_of(workload, rank);

    unsigned short seed[3] = {1, 2, 3};
    uint32_t rank = 0;
    double covered = weight_of(workload, 0);
    for (size_t i = 0; i < length; i++) {
        double point = ((double)i + erand48(seed)) / (double)length * total;
        while (covered < point && rank + 1 < workload->keys)
            covered += weight_of(workload, ++rank);
        size_t place = (size_t)nrand48(seed) % (i + 1);
        ids[i] = ids[place];
        /* A prime scatters the ranks, or popular keys would be neighbours in memory. */
        ids[place] = (uint32_t)(rank * UINT64_C(2654435761) % workload->keys);
    }
    return ids;
}
