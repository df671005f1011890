/* Makes and uses a cache, and ends the program at any failure. */
#include "cache.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

void check(oneflight_status status)
{
    if (status != ONEFLIGHT_OK)
        errx(EXIT_FAILURE, "%s", oneflight_strerror(status));
}

void *resize(void *array, size_t count, size_t size)
{
    array = reallocarray(array, count, size);
    if (!array)
        check(ONEFLIGHT_ENOMEM);
    return array;
}

void *grow(void *array, size_t *room, size_t count, size_t size)
{
    if (count <= *room)
        return array;
    *room = count + count / 2;
    return resize(array, *room, size);
}

/* A get still succeeds when its value cannot be stored, which here would falsify the figures. */
static void *allocate(size_t size, void *context)
{
    (void)context;
    return resize(NULL, 1, size);
}

static void deallocate(void *block, size_t size, void *context)
{
    (void)size;
    (void)context;
    free(block);
}

oneflight_options cache_options(oneflight_loader *loader, void *context)
{
    static const oneflight_allocator allocator = {allocate, deallocate, NULL};
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    options.loader = loader;
    options.loader_context = context;
    options.allocator = &allocator;
    options.default_ttl = ONEFLIGHT_FOREVER;
    options.load_timeout = ONEFLIGHT_FOREVER; /* the user may suspend us in the middle of a load */
    options.manual_maintenance = true;
    return options;
}

static oneflight_status load_next_number(oneflight_load *load, void *context)
{
    size_t *count = context, number = (*count)++;
    return oneflight_load_set(load, &number, sizeof number);
}

oneflight_cache *numbers_new(size_t *count)
{
    oneflight_options options = cache_options(load_next_number, count);
    oneflight_cache *numbers;
    check(oneflight_new(&options, &numbers));
    return numbers;
}

size_t number_of(oneflight_cache *numbers, const void *key, size_t size)
{
    oneflight_result result;
    check(oneflight_get(numbers, key, size, &result));
    size_t number;
    memcpy(&number, result.data, sizeof number);
    oneflight_release(&result);
    return number;
}
