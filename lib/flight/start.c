#include "flight/start.h"

#include "flight/ending.h"
#include "flight/frame.h"
#include "flight/gate.h"
#include "flight/queue.h"

/* ---- Running ---- */

/* One call of a loader, batch loader or interceptor. */
struct call {
    struct of_frame frame; /* its count is of the loads that start; they come first */
    size_t held;           /* all the loads, each with a reference */
    oneflight_load *single;
    struct of_callout callout;
};

/* Finishes a load on behalf of a call, unless the program has already finished or passed it on. */
static void finish_for(const struct of_frame *frame, oneflight_load *flight,
                       oneflight_status status, const char *message)
{
    int stage = (int)frame->stage;
    if (of_compare_exchange(&flight->stage, &stage, OF_FINISHED))
        of_flight_conclude(flight, status, message);
}

static void leave_frame(struct call *call)
{
    of_callout_end(call->callout);
    of_frames = call->frame.outer;
}

/* Runs when an exception or pthread_exit unwinds the program's function. */
static void unwound(void *argument)
{
    struct call *call = argument;
    leave_frame(call);
    for (size_t i = 0; i < call->frame.count; i++)
        finish_for(&call->frame, call->frame.loads[i], ONEFLIGHT_ELOAD,
                   "the loader threw an exception or exited its thread");
}

static void call_program(void *argument)
{
    struct call *call = argument;
    struct of_frame *frame = &call->frame;
    const oneflight_options *options = frame->tower->options;
    oneflight_load *first = frame->loads[0];
    oneflight_status status;
    frame->outer = of_frames;
    of_frames = frame;
    call->callout = of_callout_begin();
    frame->callout_depth = of_callout_depth();
    pthread_cleanup_push(unwound, call);
    status = ONEFLIGHT_PENDING;
    if (options->interceptor && frame->stage == OF_INTERCEPTED)
        options->interceptor(frame->loads, frame->count, options->interceptor_context);
    else if (first->loader)
        status = first->loader(first, first->loader_context);
    else
        options->batch_loader(frame->loads, frame->count, first->loader_context);
    pthread_cleanup_pop(0);
    leave_frame(call);
    if (status != ONEFLIGHT_PENDING)
        finish_for(frame, first, status, NULL);
}

static void release_loads(void *argument)
{
    struct call *call = argument;
    oneflight_load **loads = call->frame.loads;
    oneflight_load *last = loads[0]; /* keeps the allocator alive */
    for (size_t i = 1; i < call->held; i++)
        of_flight_release(loads[i]);
    if (loads != &call->single)
        of_deallocate(&last->tower->store->allocator, loads, call->held * sizeof(oneflight_load *));
    of_flight_release(last);
}

/* Finishes the loads that have lost their purpose, and moves the others to the front. */
static void choose_starters(struct call *call, bool waited)
{
    struct of_frame *frame = &call->frame;
    struct of_store *store = frame->tower->store;
    int64_t now = waited ? of_now(&store->clock) : INT64_MIN;
    for (size_t i = 0; i < call->held; i++) {
        oneflight_load *flight = frame->loads[i];
        if (now >= flight->deadline || of_store_closed(store) || of_load(&flight->ended, relaxed)) {
            of_flight_drop(flight, ONEFLIGHT_ELOAD);
            continue;
        }
        atomic_store_explicit(&flight->started, true, memory_order_relaxed);
        of_store(&flight->stage, (int)frame->stage, relaxed);
        frame->loads[i] = frame->loads[frame->count];
        frame->loads[frame->count++] = flight;
    }
}

/* `for_caller`: it comes straight from the call that wants it, which also wants its exceptions. */
static void run(struct of_task *first, bool for_caller)
{
    struct of_tower *tower = of_task_flight(first)->tower;
    const oneflight_options *options = tower->options;
    bool passed_on = of_load(&of_task_flight(first)->stage, relaxed) == OF_PASSED_ON;
    bool intercept = options->interceptor && !passed_on;
    struct call call = {
        .frame = {.tower = tower, .stage = intercept ? OF_INTERCEPTED : OF_LOADING}};
    size_t count = 1;
    for (const struct of_task *task = first->sibling; task; task = task->sibling)
        count++;
    call.frame.loads = first->sibling
                           ? of_allocate(&tower->store->allocator, count * sizeof(oneflight_load *))
                           : &call.single;
    if (!call.frame.loads) {
        of_flights_refuse(first);
        return;
    }
    for (struct of_task *task = first; task; task = task->sibling) {
        of_flight_retain(of_task_flight(task));
        call.frame.loads[call.held++] = of_task_flight(task);
    }

    pthread_cleanup_push(release_loads, &call);
    choose_starters(&call, !for_caller || passed_on);
    if (call.frame.count && !for_caller && call.frame.loads[0]->guard)
        call.frame.loads[0]->guard(call_program, &call);
    else if (call.frame.count)
        call_program(&call);
    pthread_cleanup_pop(0);
    release_loads(&call);
}

void of_flights_run(struct of_task *first)
{
    run(first, false);
}

void of_flights_refuse(struct of_task *first)
{
    for (struct of_task *next; first; first = next) {
        next = first->sibling;
        bool called_off = atomic_load_explicit(&first->called_off, memory_order_relaxed);
        of_flight_drop(of_task_flight(first), called_off ? ONEFLIGHT_ELOAD : ONEFLIGHT_ENOMEM);
    }
}

/* ---- Finding a thread ---- */

/* For flights that have a slot, and no caller at hand. */
static void dispatch(struct of_task *first, enum of_departure departure)
{
    oneflight_load *flight = of_task_flight(first);
    if (flight->queue && of_queue_post(flight->queue, first))
        return;
    if (departure != OF_ELSEWHERE && flight->tower->options->nonblocking_loader)
        run(first, false);
    else
        of_pool_submit(&flight->tower->pool, first);
}

static void dispatch_from_gate(struct of_tower *tower, enum of_departure departure)
{
    for (struct of_task *first; tower->options->max_loads && (first = of_gate_next(tower));)
        dispatch(first, departure);
}

static OF_THREAD_LOCAL struct of_tower *letting_through;

struct letting {
    struct of_tower *tower, *outer;
};

static void let_the_rest_through(void *argument)
{
    const struct letting *letting = argument;
    dispatch_from_gate(letting->tower, OF_DETACHED);
    letting_through = letting->outer;
}

static void let_through_now(struct of_tower *tower)
{
    struct letting letting = {tower, letting_through};
    letting_through = tower;
    /* If a loader unwinds this thread, nobody else knows that the loads behind it can start. */
    pthread_cleanup_push(let_the_rest_through, &letting);
    let_the_rest_through(&letting);
    pthread_cleanup_pop(0);
}

void of_flights_let_through(struct of_tower *tower)
{
    if (tower->options->max_loads && letting_through != tower)
        let_through_now(tower);
}

void of_flights_hand_over(struct of_tower *tower)
{
    dispatch_from_gate(tower, OF_ELSEWHERE);
}

bool of_flight_prepare(oneflight_load *flight, const oneflight_request *request)
{
    /* Without a timer thread, blocking gets still time out, and the next lead tries again. */
    of_ticker_ensure(&flight->tower->ticker);
    of_ticker_request(&flight->tower->ticker, flight->deadline);
    if (request->input_retain) {
        struct of_callout callout = of_callout_begin();
        bool retained = request->input_retain(flight->input);
        of_callout_end(callout);
        if (!retained) {
            of_flight_drop(flight, ONEFLIGHT_ENOMEM);
            return false;
        }
        flight->input_release = request->input_release;
    }
    return true;
}

void of_flights_depart(struct of_task *first, enum of_departure departure)
{
    struct of_tower *tower = of_task_flight(first)->tower;
    struct of_group cleared = {0};
    struct of_group held_back = {0};
    for (struct of_task *task = first, *next; task; task = next) {
        next = task->sibling;
        of_group_add(of_task_flight(task)->slot == OF_SLOT_RESERVED ? &held_back : &cleared, task);
    }
    if (held_back.first)
        of_flights_refuse(of_gate_enter(tower, held_back.first));
    bool here = departure == OF_CALLER_LOADS ||
                (departure != OF_ELSEWHERE && tower->options->nonblocking_loader);
    if (cleared.first && here)
        run(cleared.first, departure != OF_DETACHED);
    else if (cleared.first)
        of_pool_submit(&tower->pool, cleared.first);
    if (held_back.first && departure == OF_ELSEWHERE)
        of_flights_hand_over(tower);
    else if (held_back.first)
        of_flights_let_through(tower);
}

void of_flight_promote(oneflight_load *flight, enum of_priority priority)
{
    struct of_tower *tower = flight->tower;
    int current = of_load(&flight->task.priority, relaxed);
    do {
        if (current <= (int)priority)
            return;
    } while (!of_compare_exchange(&flight->task.priority, &current, (int)priority));

    of_gate_promote(flight);
    if (priority == OF_URGENT)
        let_through_now(tower);
    of_pool_promote(&tower->pool, &flight->task);
    if (priority == OF_URGENT && flight->queue && of_queue_withdraw(flight->queue, &flight->task))
        run(&flight->task, false);
}

bool of_flight_withdraw(oneflight_load *flight)
{
    atomic_store_explicit(&flight->task.called_off, true, memory_order_relaxed);
    return of_gate_withdraw(flight) || of_pool_withdraw(&flight->tower->pool, &flight->task) ||
           (flight->queue && of_queue_withdraw(flight->queue, &flight->task));
}

/* ---- Past the interceptor ---- */

static bool intercepted_here(const oneflight_load *flight)
{
    const struct of_frame *frame = of_frames;
    for (size_t i = 0; frame && frame->stage == OF_INTERCEPTED && i < frame->count; i++)
        if (frame->loads[i] == flight)
            return true;
    return false;
}

static bool pass_on(oneflight_load *flight)
{
    int stage = OF_INTERCEPTED;
    if (!flight || !of_compare_exchange(&flight->stage, &stage, OF_PASSED_ON))
        return false;
    flight->task.sibling = NULL;
    return true;
}

static void proceed(struct of_task *first, bool here)
{
    oneflight_load *flight = of_task_flight(first);
    if (here) {
        run(first, true);
        return;
    }
    of_flight_retain(flight); /* nothing else keeps the cache alive for this thread */
    dispatch(first, OF_DETACHED);
    of_flight_release(flight);
}

void oneflight_load_proceed(oneflight_load *const *loads, size_t count)
{
    struct of_group batch = {0};
    bool batch_here = true;
    /* A load may be gone once it has been passed on, so the batch is picked out first. */
    for (size_t i = 0; loads && i < count; i++) {
        if (loads[i] && !loads[i]->loader && pass_on(loads[i])) {
            batch_here = batch_here && intercepted_here(loads[i]);
            of_group_add(&batch, &loads[i]->task);
        }
    }
    for (size_t i = 0; loads && i < count; i++)
        if (loads[i] && loads[i]->loader && pass_on(loads[i]))
            proceed(&loads[i]->task, intercepted_here(loads[i]));
    if (batch.first)
        proceed(batch.first, batch_here);
}
