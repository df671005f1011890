/*
 * The database of the overload scenario: SQLite with one core, however many the machine has. Its
 * queries take turns, as they would under a scheduler, so each one slows down all the others.
 */
#ifndef STAMPEDE_ONE_CORE_H
#define STAMPEDE_ONE_CORE_H

#include "record.h"

/* A query for one key takes about this much processor time, on any machine. */
#define ONE_CORE_QUERY_TIME (2 * ONEFLIGHT_MILLISECOND)
enum { ONE_CORE_CONNECTIONS = 1000 };

struct one_core;

/* Makes a sample database whose keys are 1 to `keys`, and sizes its query to this machine. */
struct one_core *one_core_new(size_t keys);
void one_core_free(struct one_core *database);

/* From now on queries are logged to `record`, or nowhere if it is NULL. No query may be running. */
void one_core_log_to(struct one_core *database, struct record *record, int64_t start);

/* Puts the total of keys[i] into totals[i], with one query. If the deadline passes first, it stops
 * the query and returns false. At most ONE_CORE_CONNECTIONS threads may call it at once. */
bool one_core_query(struct one_core *database, const uint32_t *keys, int64_t *totals, size_t count,
                    int64_t deadline);

#endif
