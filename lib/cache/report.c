/* Reports the gets of an observed cache as events. */
#include "cache/report.h"

void of_report_get(struct of_store *store, const void *key, size_t key_size,
                   const oneflight_result *result, int64_t began, unsigned flags)
{
    int64_t now = result->source == ONEFLIGHT_SOURCE_HIT ? began : of_now(&store->clock);
    of_report(store, &(struct of_event){.kind = OF_EVENT_GET,
                                        .flags = flags,
                                        .status = result->status,
                                        .detail = result->source,
                                        .key = key,
                                        .key_size = key_size,
                                        .size = result->size,
                                        .time = now,
                                        .duration = of_time_until(now, began)});
}

struct of_async_report {
    struct of_store *store;
    oneflight_callback *callback;
    void *context;
    int64_t began;
    unsigned flags;
    size_t key_size;
    char key[];
};

struct of_async_report *of_async_report_new(struct of_store *store,
                                            const oneflight_request *request,
                                            oneflight_callback *callback, void *context)
{
    struct of_async_report *report =
        of_allocate(&store->allocator, sizeof *report + request->key_size);
    if (!report)
        return NULL;
    *report = (struct of_async_report){.store = store,
                                       .callback = callback,
                                       .context = context,
                                       .began = of_now(&store->clock),
                                       .flags = of_in_observer(store) ? OF_EVENT_BY_OBSERVER : 0,
                                       .key_size = request->key_size};
    of_copy(report->key, request->key, request->key_size);
    return report;
}

void of_async_report_free(void *argument)
{
    struct of_async_report *report = argument;
    of_deallocate(&report->store->allocator, report, sizeof *report + report->key_size);
}

void of_async_report_finish(struct of_async_report *report, const oneflight_result *result)
{
    of_report_get(report->store, report->key, report->key_size, result, report->began,
                  report->flags);
    of_async_report_free(report);
}

void of_async_report_callback(oneflight_result *result, void *argument)
{
    struct of_async_report *report = argument;
    oneflight_callback *callback = report->callback;
    void *context = report->context;
    of_async_report_finish(report, result);
    callback(result, context);
}
