/*
 * These functions read and write the public structs that begin with their own size. A program may
 * have been built against an older header, with fewer fields, or a newer one, whose further fields
 * it must have left at zero.
 */
#ifndef OF_SYS_SIZED_H
#define OF_SYS_SIZED_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* No struct will grow to this. A larger size is garbage, and must not lead us to read that far. */
enum { OF_LARGEST_STRUCT = 4096 };

static inline size_t of_sized_size(const void *sized)
{
    return *(const size_t *)sized;
}

/* Tells whether a release may have had this size, if the first had `least` bytes and ours has
 * `known`. */
static inline bool of_sized_plausible(size_t size, size_t least, size_t known)
{
    return size >= least && size <= OF_LARGEST_STRUCT &&
           (size >= known || !(size % sizeof(void *)));
}

static inline bool of_sized_valid(const void *given, size_t least, size_t known)
{
    size_t size = of_sized_size(given);
    if (!of_sized_plausible(size, least, known))
        return false;
    for (size_t i = known; i < size; i++)
        if (((const char *)given)[i])
            return false;
    return true;
}

/* Copies the fields that both have. Each keeps its own size. */
static inline void of_sized_copy(void *to, const void *from)
{
    size_t size = of_sized_size(to) < of_sized_size(from) ? of_sized_size(to) : of_sized_size(from);
    memcpy((char *)to + sizeof size, (const char *)from + sizeof size, size - sizeof size);
}

/* Lays the program's struct over ours, which holds the defaults. Returns false if it is not valid.
 */
static inline bool of_sized_read(void *defaults, const void *given, size_t least)
{
    if (!of_sized_valid(given, least, of_sized_size(defaults)))
        return false;
    of_sized_copy(defaults, given);
    return true;
}

/* Fills the program's struct from ours. Returns false if it is not valid. */
static inline bool of_sized_write(void *given, const void *full, size_t least)
{
    if (!of_sized_valid(given, least, of_sized_size(full)))
        return false;
    of_sized_copy(given, full);
    return true;
}

/* Sets up `size` bytes of the program's as its struct, with our defaults. */
static inline bool of_sized_init(void *given, size_t size, const void *defaults, size_t least)
{
    if (!given || !of_sized_plausible(size, least, of_sized_size(defaults)))
        return false;
    memset(given, 0, size);
    memcpy(given, &size, sizeof size);
    of_sized_copy(given, defaults);
    return true;
}

#endif
