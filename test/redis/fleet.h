/*
 * A fleet within the test's process: tiers that have nothing in common but a Redis server and a
 * fake database. The prefix is "t". Leases and timeouts are too long to matter, unless a test
 * changes the options ahead of join().
 */
#ifndef TEST_REDIS_FLEET_H
#define TEST_REDIS_FLEET_H

#include "server.h"

#include <oneflight/redis.h>
#include <oneflight/testing.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#define FLEET_SUITE(name)                                                                          \
    TestSuite(name, .init = fleet_set_up, .fini = fleet_tear_down, .timeout = 60)
#define MS ONEFLIGHT_MILLISECOND

extern struct server redis;
extern struct server spares[3]; /* for a test to start; they are removed after it */
extern oneflight_fake_db *db;   /* with the row "key" = "v1" */
extern oneflight_options options;
extern oneflight_redis_options shared;

void fleet_set_up(void);
void fleet_tear_down(void);

/* Restarts `redis` with a port. */
void listen_on_loopback(void);

extern char url[512];
#define USE_URL(...) (snprintf(url, sizeof url, __VA_ARGS__), shared.url = url)

oneflight_redis *join(void);
/* oneflight_redis_new gives EINVAL, for a reason that has `cause` in it and not "s3cret". */
void expect_refusal(const char *cause);
void leave(oneflight_redis *tier);
oneflight_redis_stats stats_of(oneflight_redis *tier);

/* Waits until it has lost that many connections, and has a new one. */
void await_return(oneflight_redis *tier, uint64_t disconnects);
bool complains_of(oneflight_redis *tier, const char *text);

void put(const char *key, const char *value);
uint64_t queries(void);

/* The latch catches the next query. */
oneflight_latch *hold(void);

/* A get in progress. It lasts until the end of the test. */
struct get {
    oneflight_result result;
    atomic_bool done;
};

struct get *begin_request(oneflight_redis *tier, const oneflight_request *request);
struct get *begin_tagged(oneflight_redis *tier, const char *key, const char *tag);
struct get *begin(oneflight_redis *tier, const char *key);

/* These return once the get's loader is caught by the latch, or it has found the lease taken. */
struct get *begin_holding(oneflight_redis *tier, const char *tag, oneflight_latch *latch);
struct get *begin_waiting(oneflight_redis *tier, const char *tag);

const oneflight_result *outcome(struct get *get);

/* The value, or else the name of the status. */
const char *answer(struct get *get);

#define EXPECT_ANSWER(get, text)                                                                   \
    do {                                                                                           \
        const char *actual = answer(get);                                                          \
        cr_assert_str_eq(actual, text, "got %s", actual);                                          \
    } while (0)

/* What a partition keeps in Redis when it has no values: the state, the log and the key "o:". */
enum { FIXED_KEYS = 3 };

/* How often Redis has run the command since CONFIG RESETSTAT, less the number of SETs. A probe has
 * one SET, so where no value is stored this leaves the probes out. */
long long calls_but_probes(const char *command);

/* Makes the url a symbolic link to this server's socket, which stands for a name in the DNS. */
void point_at(const struct server *server);

bool holds(oneflight_redis *tier, const char *key);

/* A blocking get, whose value or status has to be `text`. `tag` may be NULL. */
void expect_get(oneflight_redis *tier, const char *key, const char *tag, const char *text);

/* Gives the rows "0", "1" and so on this value, or gets them all and expects it. Row n has the tag
 * "even" or "odd". */
void put_rows(int count, const char *value);
void expect_rows(oneflight_redis *tier, int count, const char *value);
int rows_held(oneflight_redis *tier, int count);

/* Puts the caches that are made from here on on a fake clock, which lasts as long as they do. */
void use_fake_clock(void);
void advance(oneflight_duration duration);

#endif
