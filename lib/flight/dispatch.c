/* Takes loads out of the line when their turn comes, and hands each call to a thread. */
#include "flight/dispatch.h"

#include "flight/event_queue.h"
#include "flight/meter.h"
#include "flight/nesting.h"
#include "origin/turn.h"
#include "sys/reentry.h"
#include "sys/unwind.h"

/* The gates that this thread is serving. */
static OF_THREAD_LOCAL struct of_reentry serving;

/* Set while this is a loader thread with a task. */
static OF_THREAD_LOCAL struct loader_thread {
    struct of_loads *loads;
    unsigned generation;
    bool has_permit, lends;
} loader_thread;

static oneflight_load *flight_of_task(struct of_task *task)
{
    return OF_CONTAINER(task, oneflight_load, task);
}

/* ---- Loader threads ---- */

/* The cache is still there, because oneflight_free joins this thread. */
static void end_thread_task(void *unused)
{
    (void)unused;
    struct loader_thread was = loader_thread;
    struct of_permits *threads = &was.loads->line.threads;
    loader_thread = (struct loader_thread){0};
    if (was.generation != was.loads->generation)
        return;
    if (was.lends)
        atomic_fetch_sub(&threads->lent, 1);
    if (was.has_permit && of_permits_give_back(threads, 1))
        of_dispatch_serve(was.loads);
}

static void run_on_loader_thread(struct of_task *task)
{
    oneflight_load *flight = flight_of_task(task);
    struct of_loads *loads = flight->loads;
    loader_thread = (struct loader_thread){
        loads, loads->generation, of_grant_take(&flight->ticket.grant, OF_HOLDS_THREAD), false};
    OF_CLEANUP_PUSH(end_thread_task, NULL);
    loads->run(&flight->ticket, false);
    OF_CLEANUP_POP(true);
}

void of_dispatch_without_thread(struct of_task *task)
{
    oneflight_load *flight = flight_of_task(task);
    flight->ticket.refusal = ONEFLIGHT_ENOMEM; /* for its siblings too */
    flight->loads->run(&flight->ticket, false);
}

static void hand_to_pool(oneflight_load *flight)
{
    of_flight_retain(flight); /* its cache need not be the caller's */
    flight->task.run = run_on_loader_thread;
    of_pool_submit(&flight->loads->pool, &flight->task);
    of_flight_release(flight);
}

/* ---- Event queues ---- */

static void run_from_queue(struct of_task *task)
{
    oneflight_load *flight = flight_of_task(task);
    flight->loads->run(&flight->ticket, false);
}

/* Posts a call to the event queue of its first load, and returns what is left to run here. A first
 * load that has ended is kept out of that queue, so it leaves the call to the next. */
static struct of_ticket *post_call(struct of_ticket *first)
{
    for (;;) {
        oneflight_load *flight = of_ticket_flight(first);
        struct of_ticket *next = first->sibling;
        flight->task.run = run_from_queue;
        if (!flight->terms.queue)
            return first;
        if (of_queue_post(flight->terms.queue, &flight->task))
            return NULL;
        if (!next || !of_flight_is(flight, OF_ENDED))
            return first;
        of_grant_move(&next->grant, &first->grant, OF_HOLDS_CALL);
        first->sibling = NULL;
        run_from_queue(&flight->task);
        first = next;
    }
}

void of_dispatch_call(struct of_ticket *first, enum of_where where)
{
    oneflight_load *flight = of_ticket_flight(first);
    struct of_loads *loads = flight->loads;
    if (first->refusal) {
        loads->run(first, false);
        return;
    }
    bool blocks = !of_flight_options(flight)->nonblocking_loader;
    /* A loader that is about to sleep for a nested load may be holding up that load's queue. */
    bool in_turn = where == OF_IN_TURN || (where == OF_ELSEWHERE && !atomic_load(&first->nested));
    if (!blocks && in_turn)
        first = post_call(first);
    if (first && (blocks || where == OF_ELSEWHERE))
        hand_to_pool(of_ticket_flight(first));
    else if (first)
        loads->run(first, where == OF_FOR_CALLER);
}

/* ---- Serving the line ---- */

static void start_due(struct of_loads *loads, uint64_t group, enum of_where where)
{
    const struct of_clock *clock = &loads->store->clock;
    for (struct of_ticket *first; (first = of_gate_next(&loads->line, of_now(clock), group));)
        of_dispatch_call(first, where);
}

struct service {
    struct of_loads *loads;
    enum of_where where;
    const void *outer;
};

static void run_service(void *argument)
{
    const struct service *service = argument;
    start_due(service->loads, OF_ANY_GROUP, service->where);
    of_reentry_leave(&serving, service->outer);
}

static void serve_now(struct of_loads *loads, enum of_where where)
{
    struct service service = {loads, where, of_reentry_enter(&serving, loads->line.gate)};
    /* If a loader unwinds this thread, nobody else knows that the loads behind it can start. */
    OF_CLEANUP_PUSH(run_service, &service);
    run_service(&service);
    OF_CLEANUP_POP(false);
}

static void watch_line(struct of_loads *loads)
{
    int64_t wake_at = of_line_due(&loads->line);
    if (wake_at != ONEFLIGHT_FOREVER)
        of_loads_wake_at(loads, wake_at);
}

void of_dispatch_serve(struct of_loads *loads)
{
    if (!of_reentry_has(&serving, loads->line.gate))
        serve_now(loads, OF_IN_TURN);
    watch_line(loads);
}

static enum of_destination destination_of(oneflight_load *flight)
{
    const oneflight_options *options = of_flight_options(flight);
    if (options->interceptor && of_flight_stage(flight) != OF_PASSED_ON)
        return OF_TO_INTERCEPTOR;
    return of_flight_merges(flight) ? OF_TO_MERGE : OF_TO_LOADER;
}

struct entry_to_line {
    oneflight_load *first; /* with a reference, which keeps the cache alive */
    enum of_where where;
};

static void serve_after_entry(void *argument)
{
    const struct entry_to_line *entry = argument;
    struct of_loads *loads = entry->first->loads;
    if (entry->where == OF_ELSEWHERE)
        serve_now(loads, OF_ELSEWHERE);
    of_dispatch_serve(loads);
    of_flight_release(entry->first);
}

void of_dispatch_enter(struct of_ticket *first, enum of_where where)
{
    oneflight_load *flight = of_ticket_flight(first);
    struct of_loads *loads = flight->loads;
    struct entry_to_line entry = {flight, where};
    struct of_group refused = {0};
    of_flight_retain(flight);
    uint64_t group = of_line_enter(&loads->line, first, destination_of(flight),
                                   of_now(&loads->store->clock), flight->linger, &refused);
    OF_CLEANUP_PUSH(serve_after_entry, &entry);
    if (refused.first)
        loads->run(refused.first, false);
    if (where == OF_FOR_CALLER || where == OF_DETACHED)
        start_due(loads, group, where);
    OF_CLEANUP_POP(true);
}

void of_dispatch_reconsider(oneflight_load *flight, bool holds_up_loader, int64_t now)
{
    struct of_loads *loads = flight->loads;
    if (of_line_reconsider(&loads->line, &flight->ticket, now))
        of_dispatch_serve(loads);
    /* The thread that runs the event queue may be the very one that is about to wait. */
    if (holds_up_loader && flight->terms.queue &&
        of_queue_withdraw(flight->terms.queue, &flight->task))
        run_from_queue(&flight->task);
}

void of_dispatch_withdraw(oneflight_load *flight)
{
    struct of_ticket *ticket = &flight->ticket;
    if (of_line_withdraw(&flight->loads->line, ticket)) {
        ticket->refusal = ONEFLIGHT_EBUSY;
        of_dispatch_call(ticket, OF_IN_TURN);
    } else if (flight->terms.queue && of_queue_withdraw(flight->terms.queue, &flight->task)) {
        of_dispatch_call(ticket, OF_IN_TURN);
    }
}

/* ---- Gets that hold others up ---- */

static void lend_permits_of(struct of_call *call)
{
    call->lends = true;
    for (size_t i = call->done; i < call->count; i++) {
        oneflight_load *flight = call->loads[i];
        if (of_flight_stage(flight) != call->stage)
            continue;
        of_line_lend(&flight->loads->line, &flight->ticket.grant);
        of_line_lend(&flight->loads->line, of_call_grant(flight));
    }
}

static bool is_loader_thread_at(const struct of_gate *gate)
{
    return loader_thread.loads && loader_thread.loads->line.gate == gate &&
           loader_thread.generation == loader_thread.loads->generation;
}

void of_dispatch_lend(struct of_loads *loads)
{
    for (struct of_hlink *link = of_calls; link; link = link->next) {
        struct of_call *call = OF_CONTAINER(link, struct of_call, link);
        if (!call->lends && call->loads[0]->loads->line.gate == loads->line.gate)
            lend_permits_of(call);
    }
    if (is_loader_thread_at(loads->line.gate) && !loader_thread.lends) {
        loader_thread.lends = true;
        atomic_fetch_add(&loader_thread.loads->line.threads.lent, 1);
    }
}

static bool any_permit_wanted(struct of_line *line)
{
    return of_permits_wanted(&line->loads) || of_permits_wanted(&line->threads) ||
           (line->options->origin && of_permits_wanted(&line->options->origin->permits));
}

struct of_loads *of_dispatch_before_sleep(struct of_loads *loads)
{
    struct of_loads *own = loader_thread.loads;
    bool makes_way = is_loader_thread_at(loads->line.gate) && !of_is_in_call_at(loads->line.gate) &&
                     of_pool_block(&own->pool);
    bool to_serve =
        makes_way && loader_thread.has_permit && of_permits_give_back(&own->line.threads, 1);
    if (to_serve || serving.depth || any_permit_wanted(&loads->line))
        serve_now(loads, OF_ELSEWHERE);
    return makes_way ? own : NULL;
}

void of_dispatch_serve_while_waiting(struct of_loads *loads)
{
    serve_now(loads, of_calls || serving.depth ? OF_ELSEWHERE : OF_IN_TURN);
}

void of_dispatch_after_sleep(struct of_loads *made_way)
{
    if (!made_way)
        return;
    if (loader_thread.has_permit)
        of_atomic_fetch_add(&made_way->line.threads.taken, 1, seq_cst);
    of_pool_unblock(&made_way->pool);
}
