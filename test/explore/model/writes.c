/* The calls that change the cache. */
#include "model/move.h"

static void beat(const struct move *move, int key)
{
    int load = joinable(move, key);
    if (load != NOBODY)
        move->model->loads[load].beaten = true;
}

/* No load that was led before this write may offer a row of the key. */
static void overtake(const struct move *move, int key)
{
    beat(move, key);
    for (int i = 0; i < move->program->op_count; i++)
        if (move->program->ops[i].also && move->model->loads[i].stage != UNLED)
            move->model->loads[i].written_keys |= (uint8_t)(1 << key);
}

static bool is_soft(const struct op *op)
{
    return op->verb == EXPIRE || op->verb == EXPIRE_TAG || op->verb == EXPIRE_ALL;
}

/* A hit that is about to claim a refresh leaves it to the next hit if the plan for it changes. */
static void excuse_hits(const struct move *move, int key)
{
    for (int i = 0; i < move->program->op_count; i++)
        if (move->program->ops[i].key == key)
            move->model->calls[i].must_refresh = false;
}

/* Removes or expires the key's entry, as the operation has it. */
static void outdate(const struct move *move, int key)
{
    struct model_entry *entry = &move->model->entries[key];
    if (!is_soft(move->op) || !entry->present || entry->answer.value == NOBODY) {
        drop(move->model, key, ONEFLIGHT_REMOVAL_INVALIDATED);
        return;
    }
    entry->answer.expires_at = least(entry->answer.expires_at, move->time);
    entry->may_refresh_at = entry->must_refresh_at = entry->answer.expires_at;
    entry->refresh = WHEN_DUE;
    entry->expired_by_write = true;
    excuse_hits(move, key);
    entry->tags.to_expire = 0;
    entry->failure = (struct answer){0};
    entry->failure_tags = (struct model_tags){0};
}

/* ---- Writes that go key by key ---- */

static uint8_t *outstanding(const struct op *op, struct model_tags *tags)
{
    return is_soft(op) ? &tags->to_expire : &tags->to_invalidate;
}

void begin_tag_write(struct model *model, const struct program *program, const struct op *op)
{
    uint8_t tag = (uint8_t)op->tagged;
    model->tags_in_writing |= tag;
    for (struct model_entry *entry = model->entries; entry < model->entries + KEYS; entry++) {
        *outstanding(op, &entry->tags) |= entry->tags.all & tag;
        *outstanding(op, &entry->failure_tags) |= entry->failure_tags.all & tag;
    }
    for (int i = 0; i < program->op_count; i++) {
        if (model->loads[i].stage == FLYING)
            *outstanding(op, &model->loads[i].tags) |= tag;
        if (model->loads[i].stage != UNLED && program->ops[i].also)
            *outstanding(op, &model->loads[i].row_tags) |= tag;
    }
}

/* Returns false if a carrier of the tag is left. Other loads note the write, for they may yet add
 * the tag. */
static bool end_tag_write(const struct move *move)
{
    struct model *model = move->model;
    const struct op *op = move->op;
    uint8_t tag = (uint8_t)op->tagged;
    uint8_t left = 0;
    for (struct model_entry *entry = model->entries; entry < model->entries + KEYS; entry++)
        left |= *outstanding(op, &entry->tags) | *outstanding(op, &entry->failure_tags);
    model->tags_in_writing = 0;
    for (int i = 0; i < move->program->op_count; i++) {
        struct model_load *load = &model->loads[i];
        const struct op *other = &move->program->ops[i];
        enum call_stage stage = model->calls[i].stage;
        if (i != move->index && (stage == DECIDING || stage == SWEEPING) &&
            (other->verb == INVALIDATE_TAG || other->verb == EXPIRE_TAG))
            model->tags_in_writing |= (uint8_t)other->tagged;
        load->written_tags |= *outstanding(op, &load->row_tags) & tag;
        if (load->stage != FLYING || load->beaten || load->solo)
            continue;
        uint8_t *pending = outstanding(op, &load->tags);
        left |= *pending & load->tags.all;
        load->surely_written |= *pending & tag;
        load->perhaps_written |= tag;
        *pending &= (uint8_t)~tag;
    }
    return !(left & tag);
}

/* The options are each key's entry, each key's load, and the end. */
static bool sweep_by_tag(const struct move *move)
{
    int key = move->option % KEYS;
    if (move->option == 2 * KEYS)
        return end_tag_write(move) && give_status(move, ONEFLIGHT_OK);
    if (move->option < KEYS) {
        const struct model_entry *entry = &move->model->entries[key];
        bool tagged = (entry->tags.all | entry->failure_tags.all) & move->op->tagged;
        outdate(move, key);
        return tagged;
    }
    int load = joinable(move, key);
    beat(move, key);
    return load != NOBODY && move->model->loads[load].tags.all & move->op->tagged;
}

static void begin_sweep(const struct move *move)
{
    struct model *model = move->model;
    uint8_t keys = (uint8_t)move->op->keys;
    model->calls[move->index] = (struct model_call){.stage = SWEEPING, .on = keys};
    for (int i = 0; i < move->program->op_count && !move->op->tagged; i++)
        if (move->program->ops[i].also && model->loads[i].stage != UNLED)
            model->loads[i].keys_to_sweep |= keys;
}

/* A write may come by a key more than once. */
bool sweep_on(const struct move *move)
{
    if (move->op->tagged)
        return sweep_by_tag(move);
    struct model_call *call = &move->model->calls[move->index];
    if (move->option == 2 * KEYS)
        return (!call->on || move->model->closed) && give_status(move, ONEFLIGHT_OK);
    if (!(move->op->keys >> move->option & 1))
        return false;
    call->on = (uint8_t)(call->on & ~(1 << move->option));
    beat(move, move->option);
    for (int i = 0; i < move->program->op_count; i++)
        move->model->loads[i].written_keys |=
            move->model->loads[i].keys_to_sweep & 1 << move->option;
    outdate(move, move->option);
    return true;
}

/* ---- Writes of one key ---- */

static bool has_unexpired_value(const struct move *move, int time)
{
    return is_servable(move->settings, entry_of(move), 0, time) &&
           !entry_of(move)->expired_by_write;
}

/* The option is whether a set reads the clock again to judge the old value. */
static int time_of_condition(const struct move *move)
{
    return move->option ? move->model->now : move->time;
}

/* Returns OK if the write may go ahead. */
static oneflight_status check_condition(const struct move *move)
{
    const struct settings *settings = move->settings;
    const struct model_entry *entry = entry_of(move);
    bool present = move->op->verb == SET
                       ? has_unexpired_value(move, time_of_condition(move))
                       : is_servable(settings, entry, stale_window(settings), move->time);
    if (move->op->if_absent && present)
        return ONEFLIGHT_ECONFLICT;
    if (move->op->if_same && !(present && entry->answer.value == move->record->seen))
        return ONEFLIGHT_ECONFLICT;
    return ONEFLIGHT_OK;
}

static oneflight_status touch(const struct move *move)
{
    struct model_entry *entry = entry_of(move);
    if (!has_unexpired_value(move, move->time))
        return ONEFLIGHT_NOT_FOUND;
    struct model_entry before = *entry;
    begin_life(move->settings, entry, ttl_of(move->settings, move->op), move->time);
    if (entry->answer.expires_at == before.answer.expires_at)
        *entry = before;
    else if (before.refresh == BACKING_OFF)
        entry->refresh = BACKING_OFF;
    use(entry, move->time);
    excuse_hits(move, move->op->key);
    return ONEFLIGHT_OK;
}

/* A refresh that was under way is beaten, and the next waits for the expiry. */
static void inherit_life(struct model_entry *entry, const struct model_entry *old)
{
    bool refreshing = old->refresh == CLAIMED;
    entry->answer.expires_at = old->answer.expires_at;
    entry->refresh = refreshing ? WHEN_DUE : old->refresh;
    entry->may_refresh_at = old->may_refresh_at;
    entry->must_refresh_at = refreshing ? old->answer.expires_at : old->must_refresh_at;
}

static void set(const struct move *move)
{
    const struct op *op = move->op;
    struct model_entry old = *entry_of(move);
    bool keeps_ttl = op->keep_ttl && has_unexpired_value(move, time_of_condition(move));
    struct model_entry entry = {.answer = value_of(move->index),
                                .tags = given_tags(op->tagged),
                                .latest = NEVER,
                                .stale_limit = NEVER,
                                .used_at = most(move->time, old.used_at)};
    if (!op->tagged && !is_dead(move->settings, &old, move->time))
        entry.tags = old.tags;
    if (store(move, entry, ttl_of(move->settings, op), move->time) != UNCACHED && keeps_ttl)
        inherit_life(entry_of(move), &old);
}

static oneflight_status write_key(const struct move *move)
{
    oneflight_status status = check_condition(move);
    if (status != ONEFLIGHT_OK)
        return status;
    overtake(move, move->op->key);
    if (move->op->verb == SET)
        set(move);
    else
        outdate(move, move->op->key);
    return ONEFLIGHT_OK;
}

static bool is_invalid(const struct move *move)
{
    const struct op *op = move->op;
    return (op->if_same && (op->if_absent || move->record->seen == NOBODY)) ||
           (op->verb == TOUCH && op->ttl < 0);
}

bool decide_write(const struct move *move)
{
    struct model *model = move->model;
    const struct op *op = move->op;
    if (move->time > model->now)
        return false;
    if (is_invalid(move))
        return give_status(move, ONEFLIGHT_EINVAL);
    if (model->closed && op->verb < CANCEL)
        return give_status(move, ONEFLIGHT_ECLOSED);
    switch (op->verb) {
    case TOUCH:
        return give_status(move, touch(move));
    case SET:
    case EXPIRE:
    case INVALIDATE:
        return give_status(move, write_key(move));
    case RESIZE:
        resize(model, op->amount);
        break;
    case CANCEL:
        if (!fired(model, op))
            model->fired_at[op->token - 1] = move->record->called_at;
        model->fired = (int8_t)(model->fired | 1 << op->token);
        break;
    case CLOSE:
    case FREE:
        model->closed = true;
        break;
    default:
        begin_sweep(move);
        return true;
    }
    return give_status(move, ONEFLIGHT_OK);
}
