/*
 * A trial is one run of a script against a fresh cache, with one fault. Until the fault strikes,
 * each call must give exactly what the script expects. Afterwards it may also give what the loss
 * can explain, but never a wrong value. In the end nobody may be waiting, the cache must work, and
 * nothing may leak.
 *
 * The loader goes by a key's first letter: e fails, m is missing, o is an object, p stays pending
 * until finish_pending, n first gets another key. A value is its key, unless set.
 */
#ifndef TEST_FAULTS_TRIAL_H
#define TEST_FAULTS_TRIAL_H

#include "inject.h"

#include <oneflight/oneflight.h>

struct script {
    void (*configure)(oneflight_options *options); /* or NULL */
    void (*play)(oneflight_cache *cache);
};

/* Fails each request for `resources` in turn, once and then from there on. */
void sweep(const struct script *script, unsigned resources);

/* Runs one trial, under whatever fault is being injected. */
void run_trial(const struct script *script);

oneflight_loader scripted_loader;
oneflight_batch_loader scripted_batch_loader;

/* The request has an input, whose retains and releases must balance by the end. */
oneflight_request request_for(const char *key);

void expect_status(oneflight_status status, oneflight_status expected);
/* Releases the result. */
void expect_result(oneflight_result *result, const char *key, oneflight_status expected);
void expect_get(oneflight_cache *cache, const oneflight_request *request,
                oneflight_status expected);
/* The callback checks the outcome, and the trial fails if it never runs. */
void expect_async(oneflight_cache *cache, const oneflight_request *request,
                  oneflight_status expected);
/* Whatever happens, the key's older value is gone afterwards. */
void expect_set(oneflight_cache *cache, const oneflight_request *request);
void expect_set_object(oneflight_cache *cache, const char *key);
/* These two make objects that have to be destroyed by the end. */
oneflight_status fail_object(oneflight_load *load);
oneflight_status set_object_with(oneflight_cache *cache, const oneflight_request *request);

void finish_pending(void);
void advance(oneflight_cache *cache, oneflight_duration duration);
/* While the origin is down, every load fails. */
void set_origin_down(bool down);
/* Finishes pending loads and runs the queue (or NULL) until no load or callback is outstanding. */
void settle(oneflight_cache *cache, oneflight_queue *queue);

#endif
