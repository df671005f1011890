/* Runs the phases and threads of a program on the library. */
#include "play.h"

#include "client/calls.h"
#include "client/client.h"
#include "client/loader.h"
#include "client/notes.h"
#include "fail.h"

#include <string.h>

enum { MOST_MERGE_ROUNDS = 8 };

static struct stage {
    const struct program *program;
    struct history *history;
    bool narrate;
    oneflight_cache *cache; /* NULL once it is being freed */
    int threads;
    bool no_more_loads; /* a `finish` is to give up waiting */
} stage;

static void free_cache(void)
{
    stage.cache = NULL;
    client_free_cache();
}

static bool can_finish(const void *op)
{
    return stage.no_more_loads || pending_load(((const struct op *)op)->key) != NOBODY;
}

static void finish(const struct op *op)
{
    schedule_wait((struct wait){.what = "a load to finish", .until = can_finish, .argument = op});
    int index = pending_load(op->key);
    if (index != NOBODY)
        finish_load(index);
}

static void inspect_load(const oneflight_load_info *load, void *context)
{
    (void)context;
    schedule_point();
    require(strlen(load->key) == load->key_size, "a listed load has a corrupt key");
}

static void advance(int amount)
{
    time_advance(amount * ONEFLIGHT_SECOND);
    note(TIME_MOVED, (int)(time_now() / ONEFLIGHT_SECOND));
    schedule_point();
}

static void act_unmodelled(const struct op *op)
{
    oneflight_stats stats = ONEFLIGHT_STATS_INIT;
    switch (op->verb) {
    case ADVANCE:
        advance(op->amount);
        break;
    case RELEASE:
        release_held_results();
        break;
    case MAINTAIN:
        oneflight_maintain(stage.cache);
        break;
    case RUN_QUEUE:
        oneflight_queue_run(client.queue);
        break;
    case WATCH:
        oneflight_get_stats(stage.cache, &stats);
        oneflight_list_loads(stage.cache, inspect_load, NULL);
        break;
    default:
        client_fill(op->verb == FILL ? op->amount : -op->amount);
    }
}

static void act(int index)
{
    const struct op *op = &stage.program->ops[index];
    if (op->parent != NOBODY || in_one_batch(stage.program, index, index - 1))
        return;
    if (op->verb == FINISH) {
        finish(op);
        return;
    }
    schedule_call_point();
    if (op->verb < FREE) {
        client_call(index);
    } else if (op->verb > FREE) {
        act_unmodelled(op);
    } else {
        note(CALLED, index);
        free_cache();
        note_status(index, ONEFLIGHT_OK);
    }
}

static void *act_in_turn(void *argument)
{
    const struct op *first = argument;
    const struct op *ops = stage.program->ops;
    client.own_threads |= UINT32_C(1) << thread_self();
    bool warm = !stage.program->settings.cold && !stage.program->frees;
    if (warm) {
        thread_set_routine(true);
        client_warm_up();
        schedule_call_point();
        thread_set_routine(false);
    }
    for (int i = (int)(first - ops); i < stage.program->op_count && ops[i].phase == first->phase &&
                                     ops[i].thread == first->thread;
         i++)
        act(i);
    client.own_threads &= ~(UINT32_C(1) << thread_self());
    stage.threads--;
    thread_set_routine(warm);
    return NULL;
}

/* Does what a program has to do for the cache to get on, until nothing more happens. A cache with a
 * timer thread gets no help from oneflight_maintain. */
static void come_to_rest(void)
{
    schedule_await_rest();
    scheduler_focus(false);
    stage.no_more_loads = true;
    for (int events = NOBODY; events != stage.history->event_count;) {
        schedule_await_rest();
        events = stage.history->event_count;
        if (stage.cache && stage.program->settings.manual)
            oneflight_maintain(stage.cache);
        schedule_await_rest();
        while (oneflight_queue_run(client.queue))
            schedule_await_rest();
    }
    stage.no_more_loads = false;
    if (stage.cache)
        note_rest();
}

/* The exhaustive search varies the phases that have several threads, or else the last. */
static void play_phase(int phase)
{
    const struct program *program = stage.program;
    int threads = 0;
    bool races = false;
    for (int i = 0; i < program->op_count; i++) {
        const struct op *op = &program->ops[i];
        races |= op->thread > 0;
        if (op->phase == phase && op->thread == threads) {
            thread_start(act_in_turn, (void *)op, true);
            threads++;
        }
    }
    stage.threads += threads;
    scheduler_focus(races ? threads > 1 : phase == program->phase_count - 1);
    come_to_rest();
}

static void finish_pending_loads(void)
{
    for (int key = 0; key < KEYS; key++) {
        int index = pending_load(key);
        if (index != NOBODY) {
            finish_load(index);
            come_to_rest();
            key = -1; /* that may have let a queued load start */
        }
    }
}

/* Loads that wait for others to share their call start only once some time has passed. */
static void await_merges(void)
{
    const struct settings *settings = &stage.program->settings;
    const struct history *history = stage.history;
    for (int round = 0; round < MOST_MERGE_ROUNDS && settings->merge && stage.cache &&
                        history->rests[history->rest_count - 1].counters[UNFINISHED];
         round++) {
        advance(settings->batch_delay ? settings->batch_delay : 1);
        come_to_rest();
        finish_pending_loads();
    }
}

static void *direct(void *unused)
{
    const struct program *program = stage.program;
    client_begin(program, stage.history, stage.narrate);
    stage.cache = client.cache;
    client.own_threads = UINT32_C(1) << thread_self();
    for (int phase = 0; phase < program->phase_count; phase++)
        play_phase(phase);
    finish_pending_loads();
    await_merges();
    require(!stage.threads, "a call never returns: a deadlock or a lost wake-up");
    if (stage.cache)
        free_cache();
    client_end();
    return unused;
}

void play(const struct program *program, chooser *choose, bool narrate, struct history *history)
{
    stage = (struct stage){.program = program, .history = history, .narrate = narrate};
    scheduler_run(direct, choose);
}
