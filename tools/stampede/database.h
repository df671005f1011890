/* The SQLite database behind the cache. It keeps the log from which queries are counted. */
#ifndef STAMPEDE_DATABASE_H
#define STAMPEDE_DATABASE_H

#include "record.h"
#include "settings.h"

struct database;

/* The rows of a query as text, or why it failed. The caller frees `text`. */
struct answer {
    char *text;
    size_t size;
    char error[MESSAGE_SIZE];
};

/* How long queries take on the idle database. */
struct probe {
    oneflight_duration hot, other;
    bool hot_is_empty;
};

/* Opens the user's file, or else a new sample. Ends the program if the file or query is bad. */
struct database *database_new(const struct settings *settings);
void database_free(struct database *database);

struct probe database_probe(struct database *database);

/* Until the next call, queries are cut off at `deadline`, and logged to `record` unless that is
 * NULL. This also ends an outage. No query may be running. */
void database_reset(struct database *database, struct record *record, int64_t start,
                    int64_t deadline);

/* Makes some of the sample's queries cheap and some costly. No query may be running. */
void database_mix_costs(struct database *database, bool mixed);

/* The phase only moves forward, whatever the order of the calls. */
enum outage_phase { OUTAGE_AHEAD, OUTAGE_NOW, OUTAGE_OVER };
void database_advance_outage(struct database *database, enum outage_phase phase);

bool database_query(struct database *database, uint32_t key, struct answer *answer);

/* Returns the first error that SQLite itself gave since the reset, or "". */
const char *database_first_error(const struct database *database);

#endif
