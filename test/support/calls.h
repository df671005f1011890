/* The library's calls on the fixture's cache, with strings for keys, and checks of their results.
 */
#ifndef TEST_SUPPORT_CALLS_H
#define TEST_SUPPORT_CALLS_H

#include "fixture.h"

#include <pthread.h>
#include <stdatomic.h>

/* ---- Statuses and results ---- */

#define NONE ONEFLIGHT_SOURCE_NONE
#define HIT ONEFLIGHT_SOURCE_HIT
#define JOINED ONEFLIGHT_SOURCE_JOINED
#define LED ONEFLIGHT_SOURCE_LED
#define STALE ONEFLIGHT_SOURCE_STALE

#define CHECK_OK(status) CHECK_EQ(status, ONEFLIGHT_OK)
#define CHECK_EINVAL(status) CHECK_EQ(status, ONEFLIGHT_EINVAL)
#define CHECK_CONFLICT(status) CHECK_EQ(status, ONEFLIGHT_ECONFLICT)
#define CHECK_NOT_FOUND(status) CHECK_EQ(status, ONEFLIGHT_NOT_FOUND)

/* These take a result by value, and release it. */
#define CHECK_VALUE(result, source, text) check_result(HERE, result, ONEFLIGHT_OK, source, text)
#define CHECK_STATUS(result, status, source) check_result(HERE, result, status, source, NULL)
#define CHECK_FAILURE(result, code, message) check_failed_load(HERE, result, code, message)
#define CHECK_CACHED(key, text) CHECK_VALUE(peek(key), HIT, text)
#define CHECK_ABSENT(key) CHECK_STATUS(peek(key), ONEFLIGHT_NOT_FOUND, NONE)

void check_result(const char *file, int line, oneflight_result result, oneflight_status status,
                  oneflight_source source, const char *text);
void check_failed_load(const char *file, int line, oneflight_result result, int code,
                       const char *message);

/* These check that the result has a value, release it, and return one of its fields. */
oneflight_source source_of(oneflight_result result);
int64_t expiry_of(oneflight_result result);

/* ---- Requests ---- */

/* An example is REQUEST("key", .ttl = SECOND, TAGS("t")). A timeout left at 0 becomes FOREVER. */
#define REQUEST(...) complete_request((oneflight_request){.key = __VA_ARGS__})
#define TAGS(...)                                                                                  \
    .tags = (const char *const[]){__VA_ARGS__},                                                    \
    .tag_count = COUNT(((const char *const[]){__VA_ARGS__}))

oneflight_request complete_request(oneflight_request request);

/* ---- Calls. Those that return nothing check that they have succeeded. ---- */

/* This is a value that is not copied, and that counts how often it has been destroyed. */
struct object {
    atomic_int destroyed;
};

void destroy_object(void *object);
/* Runs maintenance until the object has been destroyed, and checks that this happened once. */
void await_destruction(struct object *object);

oneflight_result get(const char *key);
oneflight_result get_with(oneflight_request request);
oneflight_result get_if_present(const char *key);
oneflight_result peek(const char *key);
bool is_cached(const char *key);
oneflight_status refresh(oneflight_request request);

void set(const char *key, const char *text, oneflight_duration ttl);
void set_with(oneflight_request request, const char *text);
void set_object(const char *key, struct object *object, size_t weight);
oneflight_status try_set(oneflight_request request, const char *text);
oneflight_status try_set_object(oneflight_request request, struct object *object);
oneflight_status touch(const char *key, oneflight_duration ttl);

void invalidate(const char *key);
void invalidate_tag(const char *tag);
oneflight_status invalidate_if_same(const char *key, const oneflight_result *seen);
void expire(const char *key);
void expire_tag(const char *tag);

/* ---- The ways to wait for a load ---- */

enum way {
    PLAIN,   /* oneflight_get_with. A leader runs the loader itself. */
    TIMED,   /* The same with a timeout, which moves the loader to a loader thread. */
    ASYNC,   /* oneflight_get_async */
    BATCHED, /* oneflight_get_many */
    WAYS
};

/* Runs the statement once for each way, each time on a new cache. */
#define FOR_EACH_WAY(way) for (enum way way = PLAIN; open_for_way(way); (way)++)
bool open_for_way(enum way way);

/* Waits on this thread, so ASYNC is the same as PLAIN here. */
oneflight_result get_by(enum way way, oneflight_request request);

/* A call is a get that goes on while the test does. */
struct call {
    enum way way;
    oneflight_request request;
    oneflight_result result;
    pthread_t thread; /* the thread that makes the get or, for ASYNC, that ran the callback */
    bool went_pending;
    int rank; /* how many calls had ended before this one */
    atomic_int done;
};

/* Starts the get, and returns once it has hit, joined, led or ended. */
void start(struct call *call, enum way way, oneflight_request request);
/* Waits for the get's result, and hands it over. */
oneflight_result outcome(struct call *call);

#endif
