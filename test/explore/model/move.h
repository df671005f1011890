/*
 * What the parts of the model share. A move changes `model`, and returns false if it cannot be
 * made; the state is then thrown away. Each part uses only those above it.
 */
#ifndef EXPLORE_MODEL_MOVE_H
#define EXPLORE_MODEL_MOVE_H

#include "model/state.h"

#include <oneflight/oneflight.h>

/* One attempt at a move. */
struct move {
    struct model *model;
    const struct program *program;
    const struct settings *settings;
    int index; /* of the operation or the key */
    const struct op *op;
    const struct record *record;
    int time;   /* the reading of the clock */
    int option; /* which way to take a choice */
};

static inline int16_t after(int time, int duration)
{
    return (int16_t)(time == NEVER || duration == NEVER ? NEVER : time + duration);
}

static inline int16_t least(int one, int other)
{
    return (int16_t)(one < other ? one : other);
}

static inline int16_t most(int one, int other)
{
    return (int16_t)(one > other ? one : other);
}

static inline struct answer bare(oneflight_status status)
{
    return (struct answer){(int16_t)status, ONEFLIGHT_SOURCE_NONE, NOBODY, NOBODY, 0};
}

static inline struct answer value_of(int index)
{
    return (struct answer){ONEFLIGHT_OK, ONEFLIGHT_SOURCE_NONE, (int16_t)index, NOBODY, UNCACHED};
}

static inline struct model_tags given_tags(int tags)
{
    return (struct model_tags){.all = (uint8_t)tags, .given = (uint8_t)tags};
}

static inline bool fired(const struct model *model, const struct op *op)
{
    return op->token && model->fired >> op->token & 1;
}

static inline struct model_entry *entry_of(const struct move *move)
{
    return &move->model->entries[move->op->key];
}

static inline struct model_load *load_of(const struct move *move)
{
    return &move->model->loads[move->index];
}

/* Whether it can stop waiting without a move of its own. */
static inline bool may_start_unseen(const struct model_load *load)
{
    return load->cause == BY_MISS && !load->beaten;
}

/* After a private load, an entry with this status sends its key's gets to load side by side. */
static inline bool is_private_mark(const struct model_entry *entry)
{
    return entry->present && entry->answer.status == ONEFLIGHT_PENDING;
}

/* ---- entries.c ---- */

/* Whether there is a value, a missing row or a failure that has not expired. */
bool is_fresh(const struct settings *settings, const struct model_entry *entry, int time);
/* Whether there is a value that may be served, given a window past its expiry. */
bool is_servable(const struct settings *settings, const struct model_entry *entry, int window,
                 int time);
bool remembers_failure(const struct settings *settings, const struct model_entry *entry, int time);
/* Whether there is an entry that is past all its windows. */
bool is_dead(const struct settings *settings, const struct model_entry *entry, int time);
int stale_window(const struct settings *settings);
/* Returns the old value if stale_if_error allows, which counts as a use, or else the failure. */
struct answer cover(const struct move *move, struct answer failure, int time);

/* Notes a use of the value, which restarts its idle_ttl. */
void use(struct model_entry *entry, int time);
void drop(struct model *model, int key, oneflight_removal why);
/* Sets the expiry of a value, and when it is due for a refresh. */
void begin_life(const struct settings *settings, struct model_entry *entry, int ttl, int time);
/* Replaces the key's entry, and returns the expiry. With a `ttl` of 0 it only removes. */
int16_t store(const struct move *move, struct model_entry entry, int ttl, int time);

int present_keys(const struct model *model);
void expect_store(struct model *model, int key);
void resize(struct model *model, int max_entries);
bool evict(const struct move *move);
bool remove_dead(const struct move *move);

/* ---- queue.c ---- */

/* Sets what a load that has just been led has to wait for. */
void enter_queue(const struct move *move);
/* Whether max_queued_loads may turn this operation's load away, and whether it has to. */
bool may_refuse(const struct move *move);
bool must_refuse(const struct move *move);
/* Whether a load that would be led now might not start at once. */
bool may_have_to_wait(const struct move *move);
bool leave_place(const struct move *move);

/* These check an event of the load, and follow it. */
bool start_load(struct model *model, const struct program *program, int index);
void note_load_done(struct model *model, const struct program *program, int index);

bool may_be_shed(const struct move *move);
/* Whether a load that has not started has a reason to wait although no thread can run. */
bool has_reason_to_wait(struct model *model, const struct program *program, const struct rest *seen,
                        int index);

/* ---- loads.c ---- */

/* The load of the key that a get could join, or NOBODY. */
int joinable(const struct move *move, int key);
/* The same, or else a beaten load of the operation's key that is still waiting. */
int current_load(const struct move *move);
bool lead(const struct move *move, enum cause cause);
/* Makes a beaten load as good as one that this operation has just led. */
void revive(const struct move *move, int index, enum cause cause);
/* Whether it is a refresh that a hit began while the value was fresh. */
bool is_ahead_of_need(const struct model_load *load);
void renew_deadline(const struct move *move, struct model_load *load);
bool stop_waiting(const struct move *move);
bool add_tags(const struct move *move);
bool finish(const struct move *move);
bool store_row(const struct move *move);

enum early_end { UNSTARTED_TIMEOUT, TIMEOUT, SHED_AT_DEADLINE, TIMEOUTS };
bool time_out(const struct move *move);
enum refusal { DROPPED, SHED, ORIGIN_DOWN, REFUSALS };
bool end_unstarted(const struct move *move);
bool end_by_close(const struct move *move);

/* ---- gets.c ---- */

/* Ends the call with this answer, if that is the one it got. */
bool give(const struct move *move, struct answer answer, oneflight_source source);
bool give_status(const struct move *move, oneflight_status status);

/* The first move of a call that reads. */
bool decide_read(const struct move *move);
bool claim(const struct move *move);
bool start_refresh(const struct move *move);

enum wait_end { BY_LOAD, BY_TIMEOUT, BY_TOKEN, BY_CYCLE, BY_SLOWNESS, BY_RESTART, WAIT_ENDS };
bool end_wait(const struct move *move);

/* ---- writes.c ---- */

/* Notes what a write by tag has to deal with, at the moment when it is called. */
void begin_tag_write(struct model *model, const struct program *program, const struct op *op);
/* The first move of any other call. */
bool decide_write(const struct move *move);

enum { SWEEP_OPTIONS = 2 * KEYS + 1 };
bool sweep_on(const struct move *move);

#endif
