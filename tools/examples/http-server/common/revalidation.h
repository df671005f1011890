/* Reloading an expired row that the cache still has. The query carries a digest of the old value,
 * and the database sends a body only if its own differs. */
#ifndef REVALIDATION_H
#define REVALIDATION_H

#include <oneflight/oneflight.h>

/* SHA-256 in base 64. */
struct digest {
    char text[45];
};

struct digest digest_of(const void *data, size_t size);

/* SQL for the value of a row of `items`, or NULL if that has the digest `known`. */
#define VALUE_IF_CHANGED(digest, known)                                                            \
    "CASE WHEN " known " <> '' AND " known " = " digest " THEN NULL ELSE items.value END"
#define POSTGRES_DIGEST "encode(sha256(convert_to(items.value, 'UTF8')), 'base64')"
#define SQLITE_DIGEST "digest(items.value)"

/*
 * Cache-Status tells a reload from a miss, and an old row that was served at once from one that was
 * served after a failed query. A result shows neither, so the loaders keep a log: for each row
 * whose latest load had an old value, the time until which that load ran.
 *
 * This returns NULL without memory.
 */
struct revalidations *revalidations_new(oneflight_duration keep_for);
void revalidations_free(struct revalidations *log);

/* A loader calls these before and after its query. The first returns the digest to send, which is
 * empty if there is no old value. */
struct digest revalidation_begin(struct revalidations *log, const oneflight_load *load);
void revalidation_end(struct revalidations *log, const oneflight_load *load);

/* Gives the load the result of VALUE_IF_CHANGED: the new value, or for NULL the old one. */
oneflight_status revalidation_answer(oneflight_load *load, const char *value);

/* Whether the key's latest load had an old value, and was not over by `time` (see deadline.h). */
bool revalidated_since(struct revalidations *log, const void *key, size_t key_size, int64_t time);

#endif
