/* Checks a tier's options, and builds its context from them. */
#include "redis/options.h"

#include "redis/failure.h"
#include "redis/protocol/names.h"
#include "sys/sized.h"

enum { LARGEST_VALUE = 256 << 20 };

static const char *check(const oneflight_redis_options *options)
{
    if (!options->url)
        return "url is not set";
    if (!options->prefix)
        return "prefix is not set; give each cache a name of its own, such as \"users\"";
    if (!*options->prefix || strlen(options->prefix) > OFR_MAX_PREFIX ||
        strpbrk(options->prefix, "{}"))
        return "prefix must be 1 to 200 bytes without braces";
    if (options->timeout < ONEFLIGHT_MILLISECOND || options->timeout > ONEFLIGHT_HOUR)
        return "timeout must be from 1 ms to 1 h, in nanoseconds";
    if (options->lease < 100 * ONEFLIGHT_MILLISECOND || options->lease > ONEFLIGHT_HOUR)
        return "lease must be from 100 ms to 1 h, in nanoseconds";
    if (options->offline_ttl < 0)
        return "offline_ttl must not be negative";
    if (options->max_value_size > LARGEST_VALUE)
        return "max_value_size must be at most 256 MiB";
    if (options->partitions > OFR_MAX_PARTITIONS)
        return "partitions must be at most 64";
    if (options->grace_period < 0)
        return "grace_period must not be negative";
    if (options->local_ttl < 0)
        return "local_ttl must not be negative";
    if (options->tls_key_file && !options->tls_cert_file)
        return "tls_key_file needs a tls_cert_file";
    /* To OpenSSL an empty name would mean that any will do, and a leading dot any subdomain. */
    const char *name = options->tls_server_name;
    if (name && (!*name || *name == '.' || strlen(name) > 255))
        return "tls_server_name must be a host name or an IP address";
    return NULL;
}

oneflight_status ofr_options_read(oneflight_redis_options *options,
                                  const oneflight_redis_options *given)
{
    *options = (oneflight_redis_options)ONEFLIGHT_REDIS_OPTIONS_INIT;
    const char *why =
        given && of_sized_read(options, given, offsetof(oneflight_redis_options, partitions))
            ? check(options)
            : "the options must be set up with ONEFLIGHT_REDIS_OPTIONS_INIT, and use no field that "
              "is newer than the library";
    options->partitions += options->partitions == 0;
    return why ? ofr_fail(ONEFLIGHT_EINVAL, why) : ONEFLIGHT_OK;
}

/* An option that would be ignored is a mistake, and one about TLS a dangerous one. */
static const char *check_against_url(const oneflight_redis_options *options,
                                     const struct ofr_url *url)
{
    if (!url->tls && (options->tls_ca_file || options->tls_cert_file || options->tls_server_name))
        return "tls_ca_file, tls_cert_file and tls_server_name need a url that begins with "
               "rediss:// or valkeys://";
    if (options->credentials && (url->password.user || url->password.secret))
        return "credentials is set, so the url must have no user or password";
    return NULL;
}

static oneflight_status set_up_transport(struct ofr_context *context,
                                         const oneflight_redis_options *options)
{
    const char *why;
    oneflight_status status = ofr_url_parse(&context->url, options->url, &why);
    if (status != ONEFLIGHT_OK)
        return ofr_fail(status, why);
    if ((why = check_against_url(options, &context->url)))
        return ofr_fail(ONEFLIGHT_EINVAL, why);
    context->transport.timeout = options->timeout;
    struct ofr_problem problem;
    if (context->url.tls)
        status = ofr_tls_init(&context->transport.tls, options, &problem);
    return status == ONEFLIGHT_OK ? status : ofr_fail(status, problem.text);
}

/* The options may come from an older or a newer header than this file's, and what this library does
 * not know of them is still for the core to read. */
static oneflight_status new_cache(struct ofr_context *context, const oneflight_options *given,
                                  oneflight_batch_loader *interceptor, void *interceptor_context)
{
    static const oneflight_options defaults = ONEFLIGHT_OPTIONS_INIT;
    if (!given)
        given = &defaults;
    const char *why = oneflight_options_check(given);
    if (why)
        return ofr_fail(ONEFLIGHT_EINVAL, why);

    size_t size = given->struct_size > sizeof defaults ? given->struct_size : sizeof defaults;
    oneflight_options *options = malloc(size);
    if (!options)
        return ofr_fail(ONEFLIGHT_ENOMEM, "");
    *options = defaults;
    memcpy(options, given, given->struct_size);
    options->struct_size = size;

    oneflight_status status = ONEFLIGHT_EINVAL;
    why = "interceptor must be NULL, as the tier needs its place";
    if (!options->interceptor) {
        options->interceptor = interceptor;
        options->interceptor_context = interceptor_context;
        options->flags |= ONEFLIGHT_NO_RESTORE | ONEFLIGHT_CLEAR_AFTER_FORK;
        context->refresh_ahead = options->refresh_ahead;
        context->ttl_jitter = options->ttl_jitter;
        context->default_ttl = options->default_ttl > 0 ? options->default_ttl : ONEFLIGHT_FOREVER;
        context->not_found_ttl = options->not_found_ttl;
        context->stale_while_revalidate = options->stale_while_revalidate;
        context->stale_if_error = options->stale_if_error;
        context->can_load = options->loader || options->batch_loader;
        context->cache_nothing = options->cache_nothing;
        status = oneflight_new(options, &context->cache);
        why = oneflight_strerror(status);
    }
    free(options);
    return status == ONEFLIGHT_OK ? status : ofr_fail(status, why);
}

oneflight_status ofr_context_set_up(struct ofr_context *context,
                                    const oneflight_redis_options *options,
                                    const oneflight_options *cache_options,
                                    oneflight_batch_loader *interceptor, void *interceptor_context)
{
    oneflight_redis_options *kept = &context->options;
    *kept = *options;
    kept->url = kept->prefix = kept->tls_server_name = NULL;
    kept->tls_ca_file = kept->tls_cert_file = kept->tls_key_file = NULL;
    oneflight_status status = set_up_transport(context, options);
    return status == ONEFLIGHT_OK
               ? new_cache(context, cache_options, interceptor, interceptor_context)
               : status;
}

void ofr_context_free(struct ofr_context *context)
{
    ofr_tls_free(&context->transport.tls);
    ofr_url_free(&context->url);
}
