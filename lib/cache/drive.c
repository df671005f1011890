/* The loop that takes a get to its result, and starts it over when it has to. */
#include "cache/drive.h"

#include "cache/decide.h"
#include "cache/refresh.h"
#include "flight/run.h"
#include "flight/wait.h"
#include "sys/unwind.h"

/* The thread was cancelled, or a loader threw. */
static void abandon_get(void *argument)
{
    struct of_get *get = argument;
    if (get->waiter)
        of_waiter_abandon(get->waiter);
    of_result_release(get->result);
}

/* The get has its value, and takes nothing from the load but the certainty that it is over. */
static void refresh_within_call(struct of_get *get, oneflight_load *refresh)
{
    oneflight_result ignored;
    of_flight_load_here(refresh, get->request, &ignored);
    of_result_release(&ignored);
}

/* An async get that starts over may be on any thread, which wants none of the loader's exceptions.
 */
static enum of_where where_to_run(const struct of_get *get, const oneflight_load *led)
{
    bool detached = of_is_refresh(led) || (get->kind == OF_ASYNC && get->waiter->restarts);
    return detached ? OF_DETACHED : OF_FOR_CALLER;
}

/* For any flight but one whose leader runs it in order to take its outcome. */
OF_NOINLINE static void launch(struct of_get *get, oneflight_load *led)
{
    if (!of_is_refresh(led))
        of_result_unwound(get->result);
    OF_CLEANUP_PUSH(abandon_get, get);
    if (led->terms.leader_loads) {
        refresh_within_call(get, led);
    } else if (of_flight_prepare(led, get->request) == ONEFLIGHT_OK) {
        if (get->postpone)
            get->postpone(get, led);
        else
            of_flights_start(&led->ticket, where_to_run(get, led));
    }
    OF_CLEANUP_POP(false);
}

bool of_try_hit(struct of_get *get, struct of_found found)
{
    struct of_store *store = &get->cache->store;
    struct of_entry *entry = found.entry;
    if (!entry)
        return false;
    struct of_judgement reading = of_read_expiry(store, entry);
    struct of_outcome outcome;
    if (!of_is_hit(store, entry, reading, &outcome)) {
        of_found_release(store, found);
        return false;
    }
    of_deliver_hit(store, &outcome, found.pin, true, get->result);
    oneflight_load *refresh = of_refresh_if_due(get, entry, reading.now);
    if (refresh)
        launch(get, refresh);
    return true;
}

OF_NOINLINE static void sleep_for_answer(struct of_get *get)
{
    of_result_unwound(get->result);
    OF_CLEANUP_PUSH(abandon_get, get);
    of_waiter_watch(get->waiter, true);
    of_waiter_wait(get->waiter);
    OF_CLEANUP_POP(false);
}

bool of_drive(struct of_get *get)
{
    struct of_waiter *waiter = get->waiter;
    while (!waiter->flight || of_waiter_collect(waiter, get->result) == OF_START_OVER) {
        oneflight_load *led = of_decide(get);
        if (of_likely(led && led->terms.leader_loads && !of_is_refresh(led)))
            of_flight_load_here(led, get->request, get->result);
        else if (led)
            launch(get, led);
        if (!waiter->flight)
            break;
        if (get->kind != OF_BLOCKING)
            return false;
        sleep_for_answer(get);
    }
    return true;
}
