/* The calls that read or load, from the first look to the end of the wait. */
#include "model/move.h"

static struct model_call *call_of(const struct move *move)
{
    return &move->model->calls[move->index];
}

bool give(const struct move *move, struct answer answer, oneflight_source source)
{
    const struct answer *got = &move->record->answer;
    if (answer.source == ONEFLIGHT_SOURCE_STALE) {
        source = ONEFLIGHT_SOURCE_STALE;
        move->model->counters[STALE_HITS]++;
    }
    move->model->counters[FAILED_GETS] += move->op->verb <= MANY && answer.status < 0;
    move->model->counters[REJECTED] += move->op->verb <= MANY && answer.status == ONEFLIGHT_EBUSY;
    *call_of(move) = (struct model_call){.stage = SETTLED};
    bool expiry_fits = answer.expires_at == UNCACHED ? got->expires_at <= move->model->now
                                                     : got->expires_at == answer.expires_at;
    return !move->record->answered || (got->status == answer.status && got->source == (int)source &&
                                       got->value == answer.value && got->error == answer.error &&
                                       (answer.value == NOBODY || expiry_fits));
}

bool give_status(const struct move *move, oneflight_status status)
{
    return give(move, bare(status), ONEFLIGHT_SOURCE_NONE);
}

/* A get that starts over has been counted already. */
static void count(const struct move *move, enum counter counter)
{
    move->model->counters[counter] += !call_of(move)->again;
}

/* ---- Misses ---- */

/* The first get to join a refresh takes the place of a leader. */
static bool has_too_many_waiters(const struct move *move, int load)
{
    int joiners = move->model->loads[load].cause == BY_MISS ? 0 : -1;
    for (int i = 0; i < move->program->op_count; i++) {
        const struct model_call *call = &move->model->calls[i];
        joiners += call->stage == WAITING && call->on == load && i != load &&
                   move->program->ops[i].timeout > 0;
    }
    int limit = move->settings->max_waiters;
    return limit && joiners >= limit && move->op->timeout > 0;
}

/* A get that is turned away and receives the old value counts as a hit. */
static bool turn_away(const struct move *move)
{
    struct answer answer = cover(move, bare(ONEFLIGHT_EBUSY), move->time);
    if (answer.status == ONEFLIGHT_OK)
        count(move, HITS);
    return give(move, answer, ONEFLIGHT_SOURCE_NONE);
}

static void wait_for(const struct move *move, int index)
{
    struct model_load *load = &move->model->loads[index];
    struct model_call *call = call_of(move);
    load->joined_at = most(load->joined_at, move->time);
    if (!call->again) {
        call->deadline = move->op->timeout > 0 ? after(move->time, move->op->timeout) : NEVER;
        call->arrived_at = (int16_t)move->time;
    }
    bool joins = index != move->index;
    int slow = joins || !move->op->within ? move->settings->stale_if_slow : 0;
    call->slow_at = slow && load->previous != NOBODY ? after(call->arrived_at, slow) : NEVER;
    call->stage = WAITING;
    call->on = (uint8_t)index;
    call->surely_late = load->surely_written;
    call->perhaps_late = joins ? load->perhaps_written | move->model->tags_in_writing : 0;
    call->surely_after_start = load->started || load->intercepted;
    call->perhaps_after_start = !load->waiting;
    const struct model_entry *entry = entry_of(move);
    bool is_there = entry->present && entry->answer.value == load->previous;
    call->surely_after_removal = joins && load->previous != NOBODY && !is_there;
    call->perhaps_after_removal = load->previous == NOBODY || !is_there;
    load->joined = true;
    load->nested |= move->op->parent != NOBODY && move->program->ops[move->op->parent].needs;
}

static bool goes_solo(const struct move *move)
{
    const struct model_entry *entry = entry_of(move);
    return call_of(move)->goes_solo ||
           (is_private_mark(entry) && move->time < entry->answer.expires_at);
}

/* Spares the search a wait that cannot end as the get did. `load` is NOBODY if the get leads. */
static bool may_lead_to_its_answer(const struct move *move, int load)
{
    int source = move->record->answer.source;
    if (!move->record->answered || source == ONEFLIGHT_SOURCE_STALE)
        return true;
    if (load == NOBODY)
        return source == ONEFLIGHT_SOURCE_LED;
    const struct op *leader = &move->program->ops[load];
    return source == ONEFLIGHT_SOURCE_JOINED || move->record->answer.status == ONEFLIGHT_ECLOSED ||
           leader->private || leader->adds || leader->keeps ||
           move->model->loads[load].cause == BY_HIT;
}

/* The option is whether a queue that is nearly full turns it away. */
static bool miss(const struct move *move)
{
    struct model *model = move->model;
    int index = current_load(move);
    if (index != NOBODY && move->time >= model->loads[index].deadline)
        return false; /* it has to time out first */
    bool joins = index != NOBODY && !goes_solo(move);
    if (joins && model->loads[index].beaten)
        revive(move, index, BY_MISS);
    if (joins)
        renew_deadline(move, &model->loads[index]);
    if (fired(model, move->op)) {
        model->counters[CALLER_CANCELS]++;
        return give_status(move, ONEFLIGHT_ECANCELED);
    }
    if (joins          ? has_too_many_waiters(move, index)
        : move->option ? may_refuse(move)
                       : must_refuse(move))
        return turn_away(move);
    count(move, joins ? JOINS : LEADS);
    if (!may_lead_to_its_answer(move, joins ? index : NOBODY) || (!joins && !lead(move, BY_MISS)))
        return false;
    wait_for(move, joins ? index : move->index);
    return true;
}

/* ---- Hits ---- */

static bool hit(const struct move *move, bool fresh)
{
    struct model_entry *entry = entry_of(move);
    struct answer answer = entry->answer;
    answer.source = fresh ? ONEFLIGHT_SOURCE_HIT : ONEFLIGHT_SOURCE_STALE;
    count(move, HITS);
    if (move->settings->idle_ttl)
        use(entry, move->time);
    bool fits = give(move, answer, ONEFLIGHT_SOURCE_HIT);
    bool refreshes = move->settings->refresh || move->settings->stale_while_revalidate;
    if (refreshes && move->op->verb != GET_IF_PRESENT && answer.value != NOBODY)
        *call_of(move) = (struct model_call){.stage = CLAIMING,
                                             .on = (uint8_t)answer.value,
                                             .arrived_at = (int16_t)move->time,
                                             .must_refresh = move->time >= entry->must_refresh_at};
    return fits;
}

/* Returns the entry that a hit found, or NULL if that has left. */
static struct model_entry *entry_hit(const struct move *move)
{
    struct model_entry *entry = entry_of(move);
    return entry->present && entry->answer.value == call_of(move)->on ? entry : NULL;
}

/* The option is whether this hit is the one to refresh the value. */
bool claim(const struct move *move)
{
    struct model_entry *entry = entry_hit(move);
    call_of(move)->stage = move->option ? REFRESHING : SETTLED;
    if (!move->option)
        return !entry || entry->refresh != WHEN_DUE || !call_of(move)->must_refresh ||
               move->record->called_at < entry->must_refresh_at;
    if (!entry || entry->refresh == CLAIMED || move->time < entry->may_refresh_at ||
        move->time < entry->failure.expires_at)
        return false;
    entry->refresh = CLAIMED;
    return true;
}

/* A refresh within the call does not wait in the queue. The option is whether it would have to. */
bool start_refresh(const struct move *move)
{
    struct model_entry *entry = move->model->closed ? NULL : entry_hit(move);
    int load = current_load(move);
    call_of(move)->stage = SETTLED;
    if (!entry)
        return true;
    if (load == NOBODY && !move->option)
        return lead(move, BY_HIT);
    entry->refresh = BACKING_OFF;
    if (load != NOBODY && move->model->loads[load].beaten)
        revive(move, load, BY_HIT);
    return load != NOBODY || (move->op->within && may_have_to_wait(move));
}

/* ---- The first look ---- */

static bool get(const struct move *move)
{
    const struct settings *settings = move->settings;
    const struct model_entry *entry = entry_of(move);
    bool fresh = is_fresh(settings, entry, move->time) && !is_private_mark(entry);
    if (fresh || is_servable(settings, entry, settings->stale_while_revalidate, move->time))
        return hit(move, fresh);
    if (remembers_failure(settings, entry, move->time)) {
        count(move, HITS);
        return give(move, cover(move, entry->failure, move->time), ONEFLIGHT_SOURCE_HIT);
    }
    return move->time <= move->model->now && miss(move);
}

/* The option is whether a back-off is over. */
static bool refresh(const struct move *move)
{
    const struct model_entry *entry = entry_of(move);
    int load = current_load(move);
    if (move->time > move->model->now ||
        (load != NOBODY && move->time >= move->model->loads[load].deadline))
        return false;
    bool failed = remembers_failure(move->settings, entry, move->time) ||
                  (entry->answer.status < 0 && is_fresh(move->settings, entry, move->time));
    bool held_back = entry->refresh != WHEN_DUE && !move->option;
    if (load != NOBODY && move->model->loads[load].beaten && !failed && !held_back)
        revive(move, load, BY_REQUEST);
    return (load != NOBODY || failed || held_back || lead(move, BY_REQUEST)) &&
           give_status(move, ONEFLIGHT_OK);
}

bool decide_read(const struct move *move)
{
    const struct model_entry *entry = entry_of(move);
    enum verb verb = move->op->verb;
    if (verb <= MANY)
        return get(move);
    if (verb == REFRESH)
        return refresh(move);
    if (verb == FOR_EACH && move->record->answer.status == ONEFLIGHT_PENDING)
        return give_status(move, ONEFLIGHT_PENDING);
    if (!is_servable(move->settings, entry, 0, move->time)) {
        move->model->counters[NOT_PRESENT] += verb == GET_IF_PRESENT;
        return give_status(move, ONEFLIGHT_NOT_FOUND);
    }
    if (verb == FOR_EACH)
        return move->record->tags == entry->tags.all &&
               give(move, entry->answer, ONEFLIGHT_SOURCE_NONE);
    return verb == PEEK ? give(move, entry->answer, ONEFLIGHT_SOURCE_HIT) : hit(move, true);
}

/* ---- Waits ---- */

/* Whether the load that this get waits for is, through other loads, waiting for this get. */
static bool in_cycle(const struct move *move)
{
    int waiter = move->index;
    for (int hops = 0; hops < move->program->op_count; hops++) {
        int load = move->model->calls[waiter].on;
        waiter = load + 1;
        if (!move->program->ops[load].needs || move->model->calls[waiter].stage != WAITING)
            return false;
        if (waiter == move->index)
            return true;
    }
    return false;
}

/* Whether the get's token fired before its own deadline and its load's. A load that ended before
 * both has met them, and then a token may overtake the outcome while that is being handed over. */
static bool token_in_time(const struct move *move)
{
    const struct model *model = move->model;
    if (!fired(model, move->op))
        return false;
    const struct model_call *call = call_of(move);
    const struct model_load *load = &model->loads[call->on];
    int time = model->fired_at[move->op->token - 1];
    if (load->stage == ENDED && load->ended_at < time)
        time = load->ended_at;
    return time < call->deadline && time < load->deadline;
}

/* The value that the get's load is to replace if that may be served, or else this status. */
static struct answer old_value_or(const struct move *move, oneflight_status status)
{
    if (entry_of(move)->answer.value != move->model->loads[call_of(move)->on].previous)
        return bare(status);
    return cover(move, bare(status), move->time);
}

/* Takes the old value, or else waits on. */
static bool find_slow(const struct move *move, oneflight_source source)
{
    struct model_call *call = call_of(move);
    if (move->time < call->slow_at || call->slow_at > call->deadline ||
        call->slow_at >= move->model->loads[call->on].deadline)
        return false;
    call->slow_at = NEVER;
    struct answer answer = old_value_or(move, ONEFLIGHT_PENDING);
    return answer.status == ONEFLIGHT_PENDING || give(move, answer, source);
}

/* Whether a refresh has failed that would not have been running without refresh_ahead. */
static bool failed_ahead_of_need(const struct model_load *load)
{
    return load->stage == ENDED && is_ahead_of_need(load) &&
           (load->outcome.status == ONEFLIGHT_ELOAD ||
            load->outcome.status == ONEFLIGHT_ELOADTIMEOUT);
}

static bool is_anothers_private_load(const struct move *move)
{
    int load = call_of(move)->on;
    return load != move->index && move->program->ops[load].private &&
           move->model->loads[load].by_loader;
}

/* Whether the outcome of the get's load is surely not for this get. */
static bool is_excluded(const struct move *move)
{
    const struct model_call *call = call_of(move);
    const struct model_load *load = &move->model->loads[call->on];
    /* A get that joins while a failure is already on its way may share it. */
    bool failed_later = !load->by_loader || load->joined_at <= load->done_at;
    return is_anothers_private_load(move) || (load->withheld && call->surely_after_removal) ||
           (!move->model->closed &&
            ((call->surely_late & load->added && load->by_loader) ||
             (call->surely_after_start && failed_ahead_of_need(load) && failed_later)));
}

static bool start_over(const struct move *move)
{
    struct model_call *call = call_of(move);
    const struct model_load *load = &move->model->loads[call->on];
    call->stage = DECIDING;
    call->again = true;
    call->goes_solo |= is_anothers_private_load(move);
    return call->on != move->index && load->stage == ENDED &&
           (is_anothers_private_load(move) || (load->by_loader && move->model->closed) ||
            (call->perhaps_late && load->beaten && load->added) ||
            (call->perhaps_after_removal && load->withheld) ||
            (call->perhaps_after_start && failed_ahead_of_need(load)));
}

bool end_wait(const struct move *move)
{
    struct model *model = move->model;
    struct model_call *call = call_of(move);
    const struct model_load *load = &model->loads[call->on];
    oneflight_source source =
        call->on == move->index ? ONEFLIGHT_SOURCE_LED : ONEFLIGHT_SOURCE_JOINED;
    /* A timeout that is not the shorter yields to that of the load. */
    int deadline = call->deadline < load->deadline ? call->deadline : NEVER;
    switch (move->option) {
    case BY_LOAD:
        return load->stage == ENDED && load->ended_at < deadline &&
               (!fired(model, move->op) || load->ended_at >= load->deadline) &&
               !is_excluded(move) && give(move, load->outcome, source);
    case BY_TIMEOUT:
        model->counters[CALLER_TIMEOUTS]++;
        return (move->op->timeout <= 0 || move->time >= deadline) &&
               give(move, old_value_or(move, ONEFLIGHT_ETIMEDOUT), source);
    case BY_TOKEN:
        model->counters[CALLER_CANCELS]++;
        return token_in_time(move) && give(move, bare(ONEFLIGHT_ECANCELED), source);
    case BY_CYCLE:
        return in_cycle(move) && give(move, bare(ONEFLIGHT_EDEADLK), source);
    case BY_SLOWNESS:
        return find_slow(move, source);
    default:
        return start_over(move);
    }
}
