/* The inside of the fake database. One mutex guards all of it, and is never held while a load is
 * given its outcome. */
#ifndef ONEFLIGHT_TESTING_DB_H
#define ONEFLIGHT_TESTING_DB_H

#include <oneflight/testing.h>

#include <pthread.h>
#include <sys/queue.h>

typedef struct fake_bytes {
    const void *data;
    size_t size;
} fake_bytes;

/* There is one for each key that was ever put or queried, because it carries the key's count. */
typedef struct fake_row {
    fake_bytes key; /* first, so that the tree can compare a row with a bare key */
    void *data;     /* NULL while the row is missing */
    size_t size;
    uint64_t queries;
    char key_bytes[];
} fake_row;

typedef struct fake_failure {
    TAILQ_ENTRY(fake_failure) link;
    int code;
    char message[];
} fake_failure;

struct oneflight_latch {
    TAILQ_ENTRY(oneflight_latch) link;
    oneflight_fake_db *db;
    const fake_row *row; /* NULL for any */
    size_t capacity, caught;
    bool open;
};

TAILQ_HEAD(fake_queries, fake_query);
TAILQ_HEAD(fake_latches, oneflight_latch);

struct oneflight_fake_db {
    pthread_mutex_t mutex;
    pthread_cond_t latch_changed;
    size_t latency_steps;
    void *rows; /* a tsearch tree of fake_row */
    TAILQ_HEAD(, fake_failure) failures;
    struct fake_latches closed, opened;
    struct fake_queries stepped;
    uint64_t queries, batches;
    size_t running, peak;
};

/* Finds or adds the key's row. NULL without memory. */
fake_row *oneflight_fake_row_locked(oneflight_fake_db *db, const void *key, size_t key_size);

/* The latch that catches a query which starts now for this row, or NULL. */
oneflight_latch *oneflight_latch_catch_locked(oneflight_fake_db *db, const fake_row *row);
void oneflight_latch_open_locked(oneflight_latch *latch);

#endif
