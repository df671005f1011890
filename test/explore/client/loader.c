/* The loaders of a run, which do what their operations say. */
#include "client/loader.h"

#include "client/calls.h"
#include "client/notes.h"
#include "client/permits.h"
#include "client/values.h"
#include "fail.h"
#include "scheduler.h"

#include <string.h>

static int leader_of(const oneflight_load *load)
{
    const void *input = oneflight_load_input(load, NULL);
    for (int i = 0; !input && i < client.program->op_count; i++)
        if (client.plain[i] == load)
            return i;
    require(input, "a load has lost its input");
    return name_in(input);
}

/* An earlier load may have had the same address. */
static void name_plain_load(const oneflight_load *load, int index)
{
    for (int i = 0; i < client.program->op_count; i++)
        if (client.plain[i] == load)
            client.plain[i] = NULL;
    client.plain[index] = load;
}

static int previous_of(const oneflight_load *load, int key)
{
    size_t size;
    const void *data = oneflight_load_previous(load, &size);
    return data ? value_in(data, size, key) : NOBODY;
}

static void add_tags(oneflight_load *load, int index)
{
    note(ADDING_TAGS, index);
    for (int i = 0; i < TAGS; i++)
        if (client.program->ops[index].adds >> i & 1)
            require(oneflight_load_add_tag(load, tag_names[i]) == ONEFLIGHT_OK, "a tag is refused");
    note(TAGS_ADDED, index);
}

/* Returns false if there is nothing to keep. */
static bool keep(oneflight_load *load, int index)
{
    int previous = client.history->records[index].previous;
    if (previous == NOBODY) {
        require(oneflight_load_keep(load) == ONEFLIGHT_EINVAL, "a load keeps what it has not got");
        return false;
    }
    note(KEEPING, index);
    require(oneflight_load_keep(load) == ONEFLIGHT_OK, "a load cannot keep its previous value");
    note(TAGS_ADDED, index);
    return true;
}

/* The second reservation has to keep what the first holds. */
static oneflight_status fill_in_place(oneflight_load *load, int index)
{
    note(RESERVING, index);
    memcpy(oneflight_load_reserve(load, sizeof index), &index, sizeof index);
    if (weight())
        require(oneflight_load_reserve(load, weight()), "a reservation is refused");
    return ONEFLIGHT_OK;
}

static void offer_row(oneflight_load *load, int row)
{
    const char *key = key_names[client.program->ops[row].key];
    oneflight_status status = weight()
                                  ? oneflight_load_also_set_object(load, key, 1, new_object(row),
                                                                   weight(), destroy_object)
                                  : oneflight_load_also_set(load, key, 1, &row, sizeof row);
    require(status == ONEFLIGHT_OK, "a row is refused");
}

static oneflight_status set_outcome(oneflight_load *load, int index)
{
    const struct op *op = &client.program->ops[index];
    if (op->fails && weight())
        return oneflight_load_fail_object(load, index + 1, "failed", new_object(index),
                                          destroy_object);
    if (op->fails)
        return oneflight_load_fail(load, index + 1, "failed");
    if (op->missing)
        return ONEFLIGHT_NOT_FOUND;
    if (op->keeps && keep(load, index))
        return ONEFLIGHT_OK;
    if (op->reserves)
        return fill_in_place(load, index);
    if (weight())
        return oneflight_load_set_object(load, new_object(index), weight(), destroy_object);
    return oneflight_load_set(load, &index, sizeof index);
}

static oneflight_status produce(oneflight_load *load, int index)
{
    const struct op *op = &client.program->ops[index];
    oneflight_status status = set_outcome(load, index);
    if (op->adds && !op->early)
        add_tags(load, index);
    if (op->limit_stale != NEVER)
        oneflight_load_limit_stale(load, duration(op->limit_stale));
    if (op->also)
        offer_row(load, op->also);
    if (op->private)
        oneflight_load_set_private(load, duration(op->remember));
    if (op->pause) {
        note(PAUSING, index);
        oneflight_load_pause_origin(load, duration(op->pause));
        note(PAUSED, index);
    }
    schedule_call_point();
    require(previous_of(load, op->key) == client.history->records[index].previous,
            "the previous value of #%d changes", index);
    note(LOAD_DONE, index);
    count_load_done(index);
    if (op->expire_in)
        oneflight_load_expire_by(load, time_now() + duration(op->expire_in));
    return status;
}

static bool let_go(const void *index)
{
    return !client.pending[name_in(index)];
}

static uint32_t this_thread(void)
{
    return UINT32_C(1) << thread_self();
}

static int note_start(oneflight_load *load)
{
    int index = leader_of(load);
    const struct op *op = &client.program->ops[index];
    struct record *record = &client.history->records[index];
    require(strcmp(oneflight_load_key(load, NULL), key_names[op->key]) == 0,
            "a loader gets the wrong key");
    record->refreshes = oneflight_load_is_refresh(load, NULL);
    record->previous = (int16_t)previous_of(load, op->key);
    for (size_t i = 0; oneflight_load_tag(load, i); i++)
        record->tags = (int16_t)(record->tags | tag_named(oneflight_load_tag(load, i)));
    require(!op->within || !record->answered, "the loader of #%d runs after its call", index);
    note(LOAD_STARTED, index);
    return index;
}

static void begin_call(oneflight_load *const *loads, size_t count)
{
    const struct settings *settings = &client.program->settings;
    called_out("a loader");
    require(!settings->thread_hooks || settings->nonblocking ||
                (client.own_threads | client.hooked_threads) & this_thread(),
            "a loader thread loads outside on_thread_start and on_thread_stop");
    require(count && (!settings->merge || count <= (size_t)settings->merge), "a call has %zu loads",
            count);
    uint64_t started = 0;
    unsigned keys = 0;
    for (size_t i = 0; i < count; i++) {
        int index = note_start(loads[i]);
        unsigned key = 1U << client.program->ops[index].key;
        require(!(keys & key), "a call has one key twice");
        keys |= key;
        started |= bit(index);
    }
    count_call(started);
}

/* Does all that comes before the outcome, and returns the operation. */
static int work_on(oneflight_load *load)
{
    int index = leader_of(load);
    const struct op *op = &client.program->ops[index];
    if (op->adds && op->early)
        add_tags(load, index);
    if (op->needs)
        client_call(index + 1);
    if (op->slow) {
        client.pending[index] = load;
        schedule_wait((struct wait){.what = "a finish", .until = let_go, .argument = &index});
    }
    return index;
}

static oneflight_status answer_or_leave_pending(oneflight_load *load)
{
    int index = work_on(load);
    const struct op *op = &client.program->ops[index];
    if (!op->pending || op->slow)
        return produce(load, index);
    client.pending[index] = load;
    return ONEFLIGHT_PENDING;
}

oneflight_status load_one(oneflight_load *load, void *context)
{
    if (context)
        name_plain_load(load, name_in(context));
    begin_call(&load, 1);
    return answer_or_leave_pending(load);
}

/* It leaves nothing pending, and does not finish the loads whose rows are missing. */
static void load_and_return(oneflight_load *const *loads, size_t count)
{
    uint64_t left_out = 0;
    for (size_t i = 0; i < count; i++) {
        int index = work_on(loads[i]);
        const struct op *op = &client.program->ops[index];
        if (op->missing && !op->fails)
            left_out |= bit((int)i);
        else
            oneflight_load_finish(loads[i], produce(loads[i], index));
    }
    for (size_t i = 0; i < count; i++)
        if (left_out & bit((int)i))
            produce(loads[i], leader_of(loads[i]));
}

void load_batch(oneflight_load *const *loads, size_t count, void *context)
{
    (void)context;
    begin_call(loads, count);
    if (client.program->settings.batch_returns) {
        load_and_return(loads, count);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        oneflight_status status = answer_or_leave_pending(loads[i]);
        if (status != ONEFLIGHT_PENDING)
            oneflight_load_finish(loads[i], status);
    }
}

static void pass_through(oneflight_load *load, oneflight_status status, void *context)
{
    (void)context;
    called_out("a finish hook");
    oneflight_load_finish(load, status);
}

void intercept(oneflight_load *const *loads, size_t count, void *context)
{
    called_out("the interceptor");
    for (size_t i = 0; i < count; i++) {
        note(INTERCEPTED, leader_of(loads[i]));
        oneflight_load_on_finish(loads[i], pass_through, context);
    }
    oneflight_load_proceed(loads, count);
}

void start_loader_thread(void *context)
{
    (void)context;
    called_out("on_thread_start");
    require(!((client.own_threads | client.hooked_threads) & this_thread()),
            "on_thread_start runs twice, or on a caller's thread");
    client.hooked_threads |= this_thread();
}

void stop_loader_thread(void *context)
{
    (void)context;
    called_out("on_thread_stop");
    require(client.hooked_threads & this_thread(), "on_thread_stop follows no on_thread_start");
    client.hooked_threads &= ~this_thread();
}

int pending_load(int key)
{
    for (int i = 0; i < client.program->op_count; i++)
        if (client.pending[i] && client.program->ops[i].key == key)
            return i;
    return NOBODY;
}

void finish_load(int index)
{
    oneflight_load *load = client.pending[index];
    client.pending[index] = NULL;
    if (!client.program->ops[index].slow)
        oneflight_load_finish(load, produce(load, index));
}
