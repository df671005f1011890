/* The lives of entries, and the room that they take. */
#include "model/move.h"

static bool has_value(const struct model_entry *entry)
{
    return entry->present && entry->answer.value != NOBODY;
}

static bool is_idle(const struct settings *settings, const struct model_entry *entry, int time)
{
    return settings->idle_ttl && time >= entry->used_at + settings->idle_ttl;
}

bool is_servable(const struct settings *settings, const struct model_entry *entry, int window,
                 int time)
{
    return has_value(entry) &&
           time < after(entry->answer.expires_at, least(window, entry->stale_limit)) &&
           !is_idle(settings, entry, time);
}

bool remembers_failure(const struct settings *settings, const struct model_entry *entry, int time)
{
    return time < entry->failure.expires_at && !is_idle(settings, entry, time);
}

bool is_fresh(const struct settings *settings, const struct model_entry *entry, int time)
{
    return has_value(entry) ? is_servable(settings, entry, 0, time)
                            : entry->present && time < entry->answer.expires_at;
}

int stale_window(const struct settings *settings)
{
    return most(settings->stale_if_error, settings->stale_while_revalidate);
}

bool is_dead(const struct settings *settings, const struct model_entry *entry, int time)
{
    return entry->present && !is_fresh(settings, entry, time) &&
           !remembers_failure(settings, entry, time) &&
           !is_servable(settings, entry, stale_window(settings), time);
}

struct answer cover(const struct move *move, struct answer failure, int time)
{
    int window = move->settings->stale_if_error;
    if (!window || !is_servable(move->settings, entry_of(move), window, time))
        return failure;
    use(entry_of(move), time);
    struct answer stale = entry_of(move)->answer;
    stale.source = ONEFLIGHT_SOURCE_STALE;
    stale.error = failure.error;
    return stale;
}

void use(struct model_entry *entry, int time)
{
    entry->used_at = most(entry->used_at, time);
}

void drop(struct model *model, int key, oneflight_removal why)
{
    struct model_entry *entry = &model->entries[key];
    if (has_value(entry))
        model->removed[why] |= UINT64_C(1) << entry->answer.value;
    /* A refresh that is under way passes on the last use of the value, even if that has left. */
    for (struct model_load *load = model->loads; entry->used_at && load < model->loads + MAX_OPS;
         load++)
        if (load->stage == FLYING && load->previous == entry->answer.value)
            load->used_at = most(load->used_at, entry->used_at);
    *entry = (struct model_entry){0};
}

void begin_life(const struct settings *settings, struct model_entry *entry, int ttl, int time)
{
    int16_t expiry = least(after(time, ttl), entry->latest);
    entry->answer.expires_at = expiry;
    entry->refresh = WHEN_DUE;
    entry->may_refresh_at = entry->must_refresh_at = has_value(entry) ? expiry : NEVER;
    if (!has_value(entry) || !settings->refresh || ttl == NEVER)
        return;
    entry->may_refresh_at = (int16_t)(expiry - ttl / 2);
    if (expiry == time + ttl)
        entry->must_refresh_at = entry->may_refresh_at;
}

int16_t store(const struct move *move, struct model_entry entry, int ttl, int time)
{
    struct model_entry *old = entry_of(move);
    entry.present = true;
    entry.stored_by = (int16_t)move->index;
    begin_life(move->settings, &entry, ttl, time);
    if (is_dead(move->settings, &entry, time))
        ttl = 0;
    oneflight_removal why =
        ttl && has_value(&entry) ? ONEFLIGHT_REMOVAL_REPLACED : ONEFLIGHT_REMOVAL_INVALIDATED;
    /* A set that keeps nothing is an invalidate. */
    if ((ttl || move->op->verb != SET) && !is_fresh(move->settings, old, time))
        why = ONEFLIGHT_REMOVAL_EXPIRED;
    if (!ttl || old->answer.value != entry.answer.value) /* else a load has kept it */
        drop(move->model, move->op->key, why);
    if (!ttl)
        return UNCACHED;
    if (entry.answer.expires_at <= time)
        entry.refresh = BACKING_OFF;
    *old = entry;
    return entry.answer.expires_at;
}

int present_keys(const struct model *model)
{
    int keys = 0;
    for (int key = 0; key < KEYS; key++)
        keys |= model->entries[key].present << key;
    return keys;
}

/* Stores that overlap make room for each other, so each counts from when it is about to happen. */
void expect_store(struct model *model, int key)
{
    model->crowd = (int8_t)(model->crowd | 1 << key);
    model->evictions++;
    model->admitted = (int8_t)(model->admitted == NOBODY ? key : SEVERAL);
}

void resize(struct model *model, int max_entries)
{
    model->max_entries = (int8_t)(max_entries ? max_entries : KEYS);
    if (model->max_entries < model->tightest)
        model->tightest = model->max_entries;
    model->evictions += KEYS;
    model->admitted = SEVERAL;
}

bool evict(const struct move *move)
{
    struct model *model = move->model;
    bool fresh = is_fresh(move->settings, &model->entries[move->index], move->time);
    model->counters[EVICTIONS] += fresh;
    drop(model, move->index, fresh ? ONEFLIGHT_REMOVAL_EVICTED : ONEFLIGHT_REMOVAL_EXPIRED);
    return model->evictions-- > 0 && model->admitted != move->index &&
           __builtin_popcount((unsigned)model->crowd) + model->reservations > model->tightest;
}

bool remove_dead(const struct move *move)
{
    bool dead = is_dead(move->settings, &move->model->entries[move->index], move->model->now);
    drop(move->model, move->index, ONEFLIGHT_REMOVAL_EXPIRED);
    return dead;
}
