/* Computes the digests of old values, and keeps the log of reloads for Cache-Status. */
#include "revalidation.h"

#include "deadline.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LOGGED = 10000 };

struct digest digest_of(const void *data, size_t size)
{
    struct digest digest = {""};
    unsigned char sum[SHA256_DIGEST_LENGTH];
    if (SHA256(data, size, sum))
        EVP_EncodeBlock((unsigned char *)digest.text, sum, sizeof sum);
    return digest;
}

/* A second cache serves as a bounded table that threads can share. */
struct revalidations {
    oneflight_cache *ends;
};

struct revalidations *revalidations_new(oneflight_duration keep_for)
{
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    options.default_ttl = keep_for;
    options.max_entries = MAX_LOGGED;
    options.eviction = ONEFLIGHT_EVICTION_RECENCY;
    options.manual_maintenance = true; /* eviction is all that it needs */
    struct revalidations *log = malloc(sizeof *log);
    if (log && oneflight_new(&options, &log->ends) == ONEFLIGHT_OK)
        return log;
    free(log);
    return NULL;
}

void revalidations_free(struct revalidations *log)
{
    if (log)
        oneflight_free(log->ends);
    free(log);
}

static void note(struct revalidations *log, const oneflight_load *load, int64_t end)
{
    size_t key_size;
    const char *key = oneflight_load_key(load, &key_size);
    if (oneflight_load_previous(load, NULL))
        oneflight_set(log->ends, key, key_size, &end, sizeof end, 0);
    else
        oneflight_invalidate(log->ends, key, key_size);
}

struct digest revalidation_begin(struct revalidations *log, const oneflight_load *load)
{
    note(log, load, deadline_after(oneflight_load_time_left(load)));
    size_t size;
    const void *previous = oneflight_load_previous(load, &size);
    return previous ? digest_of(previous, size) : (struct digest){""};
}

void revalidation_end(struct revalidations *log, const oneflight_load *load)
{
    /* If the load has timed out, its entry already holds that time. If a write has beaten it, the
     * entry may belong to a later load. */
    if (oneflight_load_time_left(load) > 0 && !oneflight_load_beaten(load))
        note(log, load, deadline_after(0));
}

oneflight_status revalidation_answer(oneflight_load *load, const char *value)
{
    return value ? oneflight_load_set(load, value, strlen(value)) : oneflight_load_keep(load);
}

bool revalidated_since(struct revalidations *log, const void *key, size_t key_size, int64_t time)
{
    oneflight_result end;
    bool since = oneflight_peek(log->ends, key, key_size, &end) == ONEFLIGHT_OK &&
                 *(const int64_t *)end.data >= time;
    oneflight_release(&end);
    return since;
}
