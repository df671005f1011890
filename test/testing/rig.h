/* A cache on the kit's clock and database, which has the rows a=1, b=2 and c=3. */
#ifndef ONEFLIGHT_TEST_KIT_RIG_H
#define ONEFLIGHT_TEST_KIT_RIG_H

#include <oneflight/testing.h>

#include <criterion/criterion.h>

#define PATIENCE (30 * ONEFLIGHT_SECOND)

extern oneflight_fake_clock *fake_clock;
extern oneflight_fake_db *db;
extern oneflight_cache *cache;

typedef void db_user(oneflight_options *options, oneflight_fake_db *database);

void rig_open(db_user *use_db, size_t latency_steps);
void rig_close(void);

void put(const char *key, const char *value);
oneflight_request request_for(const char *key);
/* `result` is PENDING until the get ends. */
void begin_get(const char *key, oneflight_result *result);

/* These release the result. */
void expect_value(oneflight_result *result, const char *value, oneflight_source source);
void expect_status(oneflight_result *result, oneflight_status status);
void expect_failure(oneflight_result *result, int code, const char *message);

#endif
