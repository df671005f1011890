/* Random scenarios, for the cases that nobody has thought of. */
#ifndef EXPLORE_GENERATE_H
#define EXPLORE_GENERATE_H

#include <stdint.h>

/* The text of a random scenario with random settings; the caller frees it. With one thread it is a
 * plain sequence: everything comes to rest after each operation. */
char *generate_scenario(uint64_t seed, unsigned max_threads);

#endif
