/* Validates options and requests, and copies them to structs of this release's size. */
#include "cache/arguments.h"

#include "origin/origin.h"
#include "store/tags.h"
#include "sys/sized.h"

/* The least that a struct may have. */
#define LEAST_OPTIONS offsetof(oneflight_options, max_entries)
#define LEAST_REQUEST offsetof(oneflight_request, tags)

enum {
    OPTION_FLAGS =
        ONEFLIGHT_BATCH_DONE_ON_RETURN | ONEFLIGHT_NO_RESTORE | ONEFLIGHT_CLEAR_AFTER_FORK
};

static const oneflight_options default_options = ONEFLIGHT_OPTIONS_INIT;
static const oneflight_request default_request = ONEFLIGHT_REQUEST_INIT;

oneflight_status oneflight_options_init(oneflight_options *options, size_t size)
{
    return of_sized_init(options, size, &default_options, LEAST_OPTIONS) ? ONEFLIGHT_OK
                                                                         : ONEFLIGHT_EINVAL;
}

oneflight_status oneflight_request_init(oneflight_request *request, size_t size)
{
    return of_sized_init(request, size, &default_request, LEAST_REQUEST) ? ONEFLIGHT_OK
                                                                         : ONEFLIGHT_EINVAL;
}

static bool is_share(double share)
{
    return share >= 0 && share <= 1; /* false for NaN */
}

static const char *fault_in_loading(const oneflight_options *options)
{
    const oneflight_origin *origin = options->origin;
    if (origin && (origin->clock.read != options->clock ||
                   (options->clock && origin->clock.context != options->clock_context)))
        return "origin must have the same clock and clock_context as the cache.";
    if (options->max_batch_size && !options->batch_loader)
        return "max_batch_size needs a batch_loader.";
    if (options->batch_delay < 0)
        return "batch_delay must not be negative.";
    if (options->batch_delay && !options->max_batch_size)
        return "batch_delay needs max_batch_size, which lets loads share a call.";
    return NULL;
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
    if (options->idle_ttl < 0)
        return "idle_ttl must not be negative.";
    if (options->stale_if_slow < 0)
        return "stale_if_slow must not be negative.";
    if (options->stale_if_slow && !options->stale_if_error)
        return "stale_if_slow needs stale_if_error, which says how old a value it may serve.";
    if (options->thread_stack_size && options->thread_stack_size < (size_t)PTHREAD_STACK_MIN)
        return "thread_stack_size must be 0 or at least PTHREAD_STACK_MIN.";
    if (options->eviction > ONEFLIGHT_EVICTION_RECENCY)
        return "eviction must be one of the ONEFLIGHT_EVICTION_ constants.";
    if (options->flags & ~(uint64_t)OPTION_FLAGS)
        return "flags has a bit that this library does not know.";
    return fault_in_loading(options);
}

const char *of_options_read(const oneflight_options *given, oneflight_options *options)
{
    *options = default_options;
    if (given && !of_sized_read(options, given, LEAST_OPTIONS))
        return "struct_size is wrong: start from ONEFLIGHT_OPTIONS_INIT, and set no option that is "
               "newer than this library.";
    return fault_in(options);
}

const char *oneflight_options_check(const oneflight_options *options)
{
    oneflight_options copy;
    return of_options_read(options, &copy);
}

bool of_request_tags_valid(const oneflight_request *request)
{
    for (size_t i = 0; i < request->tag_count; i++)
        if (!request->tags || !of_tag_valid(request->tags[i]))
            return false;
    return true;
}

const oneflight_request *of_request_copy(const oneflight_request *given, oneflight_request *copy)
{
    *copy = default_request;
    bool valid = given && of_sized_read(copy, given, LEAST_REQUEST) &&
                 of_key_valid(copy->key, copy->key_size) && (copy->input || !copy->input_size) &&
                 of_request_tags_valid(copy) && of_request_flags_valid(copy) && !copy->reserved;
    return valid ? copy : NULL;
}
