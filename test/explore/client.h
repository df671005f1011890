/*
 * The functions that the cache calls while a program runs, and the notes that go into the history.
 * What needs no model is checked on the spot: that values stay whole and are destroyed once, that
 * nothing is called under a lock or after oneflight_free, and that nothing leaks.
 */
#ifndef EXPLORE_CLIENT_H
#define EXPLORE_CLIENT_H

#include "history.h"

#include <oneflight/oneflight.h>

/* Starts a run, and returns its cache. `narrate` prints each event as it happens. */
oneflight_cache *client_begin(const struct program *program, struct history *history, bool narrate);

void client_free_cache(void);
void client_end(void);

void note(enum happening what, int subject);
/* Notes the answer to a call that has no result. */
void note_status(int index, oneflight_status status);
/* Notes the answer, and releases the result unless the operation is to keep it. */
void note_result(int index, oneflight_result *result);
void note_rest(int filler_entries);

oneflight_request client_request(int index);
/* A get, an async get or a peek. */
void client_get(int index);
oneflight_status client_set(int index);
oneflight_status client_resize(int entries);
size_t client_run_queue(void);
void client_release_kept(void);

/* The operation whose load of the key is pending, or NOBODY. */
int client_pending_load(int key);
void client_finish(int index);

extern const char *const key_names[KEYS];
extern const char *const tag_name;

#endif
