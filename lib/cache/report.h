/*
 * Makes events of gets. A get tests the cache's state once in any case, and comes here only if that
 * says that the cache is observed.
 */
#ifndef OF_CACHE_REPORT_H
#define OF_CACHE_REPORT_H

#include "cache/cache.h"
#include "store/observe.h"

/* Reports a get that began at `began` and has its outcome in `result`. A hit has not waited. */
void of_report_get(struct of_store *store, const void *key, size_t key_size,
                   const oneflight_result *result, int64_t began, unsigned flags);

/* What an async get needs to be reported just before its callback. */
struct of_async_report;

/* Returns NULL without memory, and the get then goes unreported. */
struct of_async_report *of_async_report_new(struct of_store *store,
                                            const oneflight_request *request,
                                            oneflight_callback *callback, void *context);

/* This is the callback for such a get, with the report as its context. It calls the program's. */
void of_async_report_callback(oneflight_result *result, void *argument);

/* Reports a get that will have no callback, and frees the report. */
void of_async_report_finish(struct of_async_report *report, const oneflight_result *result);

/* Frees the report of a get that was unwound. */
void of_async_report_free(void *argument);

#endif
