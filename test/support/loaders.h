/* Two loaders for tests: one follows a script, and the other hands its load to the test. */
#ifndef TEST_SUPPORT_LOADERS_H
#define TEST_SUPPORT_LOADERS_H

#include "calls.h"
#include "latch.h"

/* ---- The scripted loader ---- */

enum { SCRIPT_LOADS = 64 };

/* A script says what run_script does. A zeroed one answers at once with "v1", then "v2", and so on.
 */
struct script {
    bool held;                /* The loader first waits for `latch`. */
    bool pending;             /* It returns PENDING, and finish_load gives the answer. */
    oneflight_status status;  /* ELOAD comes with the code 42 and the message "origin down". */
    const char *value;        /* The value is this text. */
    struct object *object;    /* The value is this object, whose weight is `size`. */
    size_t size;              /* Without an object, the value is this many zero bytes. */
    oneflight_duration ttl;   /* The loader passes this to oneflight_load_set_ttl. */
    oneflight_duration takes; /* The loader moves the clock by this much. */

    struct latch latch;
    atomic_int calls;
    /* These describe the first calls. An element is valid once `calls` has counted its call. */
    oneflight_load *loads[SCRIPT_LOADS];
    pthread_t threads[SCRIPT_LOADS];
    char keys[SCRIPT_LOADS][16];
};

/* The fixture's cache follows this script. REQUEST("key", BY(&script)) follows another. */
extern struct script origin;
#define BY(script) .loader = run_script, .loader_context = (script)

oneflight_status run_script(oneflight_load *load, void *context);
/* Waits for the call of a pending script that has this number, counted from 0, and answers it. */
void finish_load(struct script *script, int call);
/* Does the same for the first call of `origin`, in a form that spawn takes. */
void *finish_first_load(void *unused);

/* ---- Loads that the test carries out itself, with any of a loader's calls ---- */

struct held_load {
    struct call call;
    oneflight_load *_Atomic load;
};

/* Leads a load with an async get, and returns the load's handle. */
oneflight_load *lead(struct held_load *held, oneflight_request request);
/* These finish the load, with a status or with a text as its value, and return the get's result. */
oneflight_result finish(struct held_load *held, oneflight_status status);
oneflight_result finish_with(struct held_load *held, const char *text);

/* Loads "v" for the key, and makes it expire at `deadline` whatever its TTL is. */
void load_with_deadline(const char *key, int64_t deadline);

/* Makes the cache remember this status for the key. That takes not_found_ttl or error_ttl. */
void remember(oneflight_request request, oneflight_status status);

#endif
