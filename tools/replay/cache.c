#include "cache.h"

#include <err.h>
#include <stdlib.h>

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
