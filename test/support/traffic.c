/* Numbered keys, calls in bulk, and the listener that counts. */
#include "traffic.h"

#include <stdlib.h>
#include <string.h>

atomic_int heard[ONEFLIGHT_REMOVAL_INVALIDATED + 1];

const char *numbered(size_t number)
{
    static _Thread_local char key[] = "k0000000";
    for (size_t i = sizeof key - 2; i > 0; i--, number /= 10)
        key[i] = (char)('0' + number % 10);
    return key;
}

size_t number_of(const char *key)
{
    return strtoul(key + 1, NULL, 10);
}

void set_range(size_t first, size_t count, oneflight_duration ttl)
{
    for (size_t i = first; i < first + count; i++)
        set(numbered(i), "v", ttl);
}

size_t cached_in_range(size_t first, size_t count)
{
    size_t cached = 0;
    for (size_t i = first; i < first + count; i++)
        cached += is_cached(numbered(i));
    return cached;
}

void set_zeros(const char *key, size_t size, oneflight_duration ttl)
{
    static char zeros[2 * MIB];
    CHECK(size <= sizeof zeros);
    CHECK_OK(oneflight_set(cache, key, strlen(key), zeros, size, ttl));
}

void get_repeatedly(oneflight_request request, int count, oneflight_duration step)
{
    for (int i = 0; i < count; i++) {
        jump(step);
        source_of(get_with(request));
    }
}

size_t next_below(uint64_t *state, size_t limit)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (size_t)((*state >> 33) % limit);
}

int heard_in_all(void)
{
    return HEARD(EXPIRED) + HEARD(EVICTED) + HEARD(REPLACED) + HEARD(INVALIDATED);
}

static void count_removal(const void *key, size_t key_size, const void *data, size_t size,
                          oneflight_removal why, void *context)
{
    (void)key, (void)key_size, (void)data, (void)size, (void)context;
    atomic_fetch_add_explicit(&heard[why], 1, memory_order_relaxed);
}

void count_removals(void)
{
    options.on_remove = count_removal;
    for (size_t i = 0; i < COUNT(heard); i++)
        heard[i] = 0;
}
