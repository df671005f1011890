#include "cache/arguments.h"

#include <string.h>

/* No struct will grow to this. A larger size is garbage, and must not lead us to read that far. */
enum { LARGEST_STRUCT = 4096 };

static size_t size_of(const void *given)
{
    return *(const size_t *)given;
}

bool of_struct_acceptable(const void *given, size_t least, size_t known)
{
    size_t size = size_of(given);
    if (size < least || size > LARGEST_STRUCT || (size < known && size % sizeof(void *)))
        return false;
    for (size_t i = known; i < size; i++)
        if (((const char *)given)[i])
            return false;
    return true;
}

/* Lays the program's struct over one that holds the defaults. */
static bool overlay(void *defaults, const void *given, size_t least)
{
    size_t known = size_of(defaults);
    if (!of_struct_acceptable(given, least, known))
        return false;
    size_t size = size_of(given) < known ? size_of(given) : known;
    memcpy((char *)defaults + sizeof size, (const char *)given + sizeof size, size - sizeof size);
    return true;
}

static bool is_share(double share)
{
    return share >= 0 && share <= 1; /* false for NaN */
}

static const char *fault_in(const oneflight_options *options)
{
    const oneflight_allocator *allocator = options->allocator;
    if (options->default_ttl == ONEFLIGHT_NO_CACHE)
        return "default_ttl must not be ONEFLIGHT_NO_CACHE; set cache_nothing to store nothing.";
    if (options->load_timeout <= 0)
        return "load_timeout must be positive; ONEFLIGHT_FOREVER turns it off.";
    if (options->cleanup_interval <= 0 && !options->cache_nothing)
        return "cleanup_interval must be positive unless cache_nothing is set.";
    if (!options->max_loader_threads)
        return "max_loader_threads must be at least 1.";
    if (allocator && (!allocator->allocate || !allocator->deallocate))
        return "allocator must have both an allocate and a deallocate function.";
    if (!is_share(options->refresh_ahead))
        return "refresh_ahead must be a share from 0 to 1.";
    if (!is_share(options->ttl_jitter))
        return "ttl_jitter must be a share from 0 to 1.";
    if (options->stale_while_revalidate < 0)
        return "stale_while_revalidate must not be negative.";
    if (options->stale_if_error < 0)
        return "stale_if_error must not be negative.";
    if (options->not_found_ttl < 0)
        return "not_found_ttl must not be negative.";
    if (options->error_ttl < 0)
        return "error_ttl must not be negative.";
    return NULL;
}

const char *of_options_read(const oneflight_options *given, oneflight_options *options)
{
    *options = (oneflight_options)ONEFLIGHT_OPTIONS_INIT;
    if (given && !overlay(options, given, offsetof(oneflight_options, max_entries)))
        return "struct_size is wrong: start from ONEFLIGHT_OPTIONS_INIT, and set no option that is "
               "newer than this library.";
    return fault_in(options);
}

const char *oneflight_options_check(const oneflight_options *options)
{
    oneflight_options copy;
    return of_options_read(options, &copy);
}

const oneflight_request *of_request_upgrade(const oneflight_request *given, oneflight_request *copy)
{
    *copy = (oneflight_request)ONEFLIGHT_REQUEST_INIT;
    return overlay(copy, given, offsetof(oneflight_request, tags)) ? copy : NULL;
}

bool of_tag_valid(const char *tag)
{
    return tag && strnlen(tag, ONEFLIGHT_MAX_KEY_SIZE + 1) <= ONEFLIGHT_MAX_KEY_SIZE;
}

bool of_tags_valid(const oneflight_request *request)
{
    for (size_t i = 0; i < request->tag_count; i++)
        if (!request->tags || !of_tag_valid(request->tags[i]))
            return false;
    return true;
}
