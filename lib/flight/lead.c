/* Makes a flight for a key and lists it in its shard, so that gets can join it. */
#include "flight/lead.h"

#include "flight/crowd.h"
#include "flight/event_queue.h"
#include "flight/report.h"

#include <assert.h>

/* A refresh that nobody waits for may linger for this share of the time that its value has left,
 * so that more refreshes share its call. */
enum { LINGER_SHARE = 16 };
#define LONGEST_LINGER ONEFLIGHT_SECOND

/* Makes the flight's tags. A refresh has the declared tags of the old value as well as the
 * request's. False without memory. */
OF_NOINLINE static bool make_tags(oneflight_load *flight, const struct of_lead *lead,
                                  struct of_tagset **tags) OF_REQUIRES(of_shard_lock)
{
    struct of_tagset *old =
        lead->cause != OF_MISS && of_is_value(lead->entry) ? of_entry_tags(lead->entry) : NULL;
    if (!lead->request->tag_count && !(old && old->declared))
        return true;
    struct of_tag_sources sources = {
        .inherited = old, .names = lead->request->tags, .name_count = lead->request->tag_count};
    *tags = of_tagset_new(&of_flight_store(flight)->tags, &sources, flight->listing.key.slot);
    if (*tags) {
        (*tags)->load = flight;
        (*tags)->of_load = true;
    }
    return *tags != NULL;
}

OF_NOINLINE static void hold_previous(struct of_store *store, struct of_previous *previous,
                                      struct of_entry *entry, int64_t now)
    OF_REQUIRES(of_shard_lock)
{
    if (!of_servable(entry, store->stale_for, now))
        return;
    of_entry_retain(entry);
    previous->value = entry;
    previous->expires_at = of_expiry(entry);
    previous->tags = of_entry_tags(entry);
    if (previous->tags) {
        of_tagset_retain(previous->tags);
        previous->outdated = of_tagset_being_written(&store->tags, previous->tags);
    }
}

/* Sets the terms that depend on what the key has, and on the writes so far. */
OF_INLINE void take_stock(oneflight_load *flight, const struct of_lead *lead,
                          struct of_write_mark mark) OF_REQUIRES(of_shard_lock)
{
    struct of_terms *terms = &flight->terms;
    terms->had_entry = lead->entry != NULL;
    terms->ttl = lead->request->ttl;
    terms->mark = mark;
    terms->previous = (struct of_previous){NULL, NULL, false, INT64_MIN};
    if (lead->entry)
        hold_previous(of_flight_store(flight), &terms->previous, lead->entry, lead->now);
}

/* Each field is set by name, or gcc would first clear them all with a slow string instruction. */
OF_INLINE void init_flight(oneflight_load *flight, struct of_shard *shard,
                           const struct of_lead *lead)
{
    const oneflight_options *options = of_flight_options(flight);
    const oneflight_request *request = lead->request;
    struct of_terms *terms = &flight->terms;
    oneflight_loader *shared_loader = lead->batched ? NULL : options->loader;
    terms->loader = request->loader ? request->loader : shared_loader;
    terms->loader_context = request->loader ? request->loader_context : options->loader_context;
    terms->guard = options->exception_guard ? options->exception_guard : request->exception_guard;
    terms->queue = NULL;
    terms->led_at = lead->now;
    terms->led_in = shard;
    terms->cause = (uint8_t)lead->cause;
    terms->within_call = lead->within_call;
    terms->tags = NULL;
    flight->draft = (struct of_draft){.value = NULL,
                                      .failure = NULL,
                                      .ttl = 0,
                                      .stale_limit = ONEFLIGHT_FOREVER,
                                      .expire_by = ONEFLIGHT_FOREVER,
                                      .started_at = lead->now,
                                      .loader_time = -1,
                                      .error_code = 0,
                                      .cost = 0,
                                      .notes = OF_NOT_STARTED};
    flight->input_release = NULL;
    atomic_init(&flight->listing.state, lead->solo ? OF_SOLO | OF_UNCHAINED : 0U);
    atomic_init(&flight->extras, NULL);
    atomic_init(&flight->batch, NULL);
    atomic_init(&flight->stage, OF_QUEUED);
    atomic_init(&flight->callers[OF_INTERCEPTED], 0);
    atomic_init(&flight->callers[OF_LOADING], 0);
    atomic_init(&flight->ticket.deadline, of_time_add(lead->now, options->load_timeout));
    of_grant_init(&flight->ticket.grant, flight->loads->line.gate->generation);
}

static bool merges_at_first(const oneflight_options *options, const struct of_lead *lead)
{
    return lead->batched && options->max_batch_size && !options->interceptor && !lead->solo;
}

static oneflight_duration linger_of(const struct of_lead *lead)
{
    if (lead->cause != OF_REFRESH_BY_HIT)
        return 0;
    oneflight_duration left = of_time_until(of_expiry(lead->entry), lead->now);
    return of_earlier(left / LINGER_SHARE, LONGEST_LINGER);
}

/* Gives OK if the flight may start at once, PENDING if it has to wait, or EBUSY. */
OF_NOINLINE static oneflight_status admit_flight(oneflight_load *flight, struct of_shard *shard,
                                                 const struct of_lead *lead)
    OF_REQUIRES(of_shard_lock)
{
    struct of_line *line = &flight->loads->line;
    const oneflight_options *options = line->options;
    bool in_call = lead->cause != OF_MISS && lead->within_call;
    bool seeks_company = lead->grouped || (merges_at_first(options, lead) && !in_call &&
                                           (options->batch_delay || linger_of(lead)));
    struct of_applicant load = {.can_start = !seeks_company,
                                .needs_thread = !lead->can_load && !options->nonblocking_loader,
                                .nested = lead->nested,
                                .refresh = lead->cause != OF_MISS};
    bool crowded = lead->others && !lead->solo;
    if (line->limited || load.needs_thread || seeks_company || crowded || options->interceptor)
        flight->draft.notes |= OF_METERED;
    int64_t resume_at;
    if (crowded)
        of_listing_mark(&flight->listing, OF_CROWDED);
    bool held = crowded && !lead->nested && !of_crowd_admits(flight, shard, lead->now, &resume_at);
    /* A hit does not wait in line for its refresh. A later hit tries again. */
    if (in_call) {
        uint64_t hash = flight->listing.key.hash;
        return !held && of_line_admit_or_refuse(line, &flight->ticket, load, hash, lead->now)
                   ? ONEFLIGHT_OK
                   : ONEFLIGHT_EBUSY;
    }
    if (!held)
        return of_line_admit(line, &flight->ticket, load);
    flight->draft.notes |= OF_TO_HOLD_BACK;
    return ONEFLIGHT_PENDING;
}

OF_NOINLINE static void abandon_lead(oneflight_load *flight, int64_t now) OF_REQUIRES(of_shard_lock)
{
    struct of_store *store = of_flight_store(flight);
    of_line_release(&flight->loads->line, &flight->ticket, now, 0);
    of_flight_unindex_tags(flight);
    of_tagset_release(&store->tags, flight->terms.tags);
    if (of_flight_extras(flight))
        of_deallocate(&store->allocator, of_flight_extras(flight), sizeof(struct of_extras));
    of_flight_deallocate(flight);
}

/* For a flight that another thread may start. */
OF_NOINLINE static void share_new_flight(oneflight_load *flight, const struct of_lead *lead,
                                         bool waits) OF_REQUIRES(of_shard_lock)
{
    const oneflight_options *options = of_flight_options(flight);
    of_flight_share(flight);
    of_flight_note_leader(flight);
    atomic_init(&flight->ticket.nested, lead->nested);
    if (waits)
        of_listing_mark(&flight->listing, OF_WAITING);
    if (merges_at_first(options, lead))
        flight->linger = linger_of(lead);
    if (lead->queue && options->nonblocking_loader && (waits || options->interceptor))
        flight->terms.queue = of_queue_retain(lead->queue);
}

/* Gives the flight its tags and its place in the line. The result is as for admit_flight, or
 * ENOMEM. */
OF_INLINE oneflight_status equip_flight(oneflight_load *flight, struct of_shard *shard,
                                        const struct of_lead *lead) OF_REQUIRES(of_shard_lock)
{
    bool may_have_tags = lead->request->tag_count || lead->cause != OF_MISS;
    if ((may_have_tags && !make_tags(flight, lead, &flight->terms.tags)) ||
        (of_flight_options(flight)->interceptor && !of_flight_make_extras(flight)))
        return ONEFLIGHT_ENOMEM;
    if (!lead->can_load || lead->others || flight->loads->line.regulates_leaders)
        return admit_flight(flight, shard, lead);
    return ONEFLIGHT_OK;
}

/* Gives EBUSY if a plain miss would have to wait, which the general copy can. */
OF_INLINE oneflight_status admit_plain_flight(oneflight_load *flight)
{
    struct of_line *line = &flight->loads->line;
    if (!line->limited)
        return ONEFLIGHT_OK;
    flight->draft.notes |= OF_METERED;
    return of_line_admit_plain(line, &flight->ticket) ? ONEFLIGHT_OK : ONEFLIGHT_EBUSY;
}

OF_INLINE oneflight_status lead_flight(struct of_loads *loads, struct of_shard *shard,
                                       const struct of_key *key, const struct of_lead *lead,
                                       oneflight_load **led, bool plain) OF_REQUIRES(of_shard_lock)
{
    struct of_store *store = loads->store;
    const oneflight_options *options = &store->options;
    assert(lead->solo || !of_flight_find(shard, key));
    oneflight_load *flight = of_flight_allocate(loads, key, lead->request);
    if (of_unlikely(!flight))
        return ONEFLIGHT_ENOMEM;
    init_flight(flight, shard, lead);
    /* The mark comes before the tags, so that no write by one of them can fall between the two. */
    struct of_write_mark mark = of_write_mark(store);

    oneflight_status status =
        plain ? admit_plain_flight(flight) : equip_flight(flight, shard, lead);
    if (of_unlikely(status < 0)) {
        abandon_lead(flight, lead->now);
        return status;
    }

    bool leader_loads = flight->terms.leader_loads = lead->can_load && status == ONEFLIGHT_OK;
    atomic_init(&flight->references, 1U + leader_loads);
    atomic_init(&flight->ticket.waiters, leader_loads);
    take_stock(flight, lead, mark);
    if (!plain && (!leader_loads || options->interceptor || lead->cause != OF_MISS))
        share_new_flight(flight, lead, status == ONEFLIGHT_PENDING);
    if (plain)
        of_flight_table_add_plain(&shard->flights, &flight->listing, of_flight_deadline(flight));
    else
        of_flight_table_add(&shard->flights, &flight->listing, of_flight_deadline(flight),
                            &store->allocator);
    shard->counts[OF_UNFINISHED]++;
    of_policy_expect(&shard->policy, key);
    *led = flight;
    return ONEFLIGHT_OK;
}

OF_NOINLINE OF_FLATTEN oneflight_status of_flight_lead(struct of_loads *loads,
                                                       struct of_shard *shard,
                                                       const struct of_key *key,
                                                       const struct of_lead *lead,
                                                       oneflight_load **led)
{
    return lead_flight(loads, shard, key, lead, led, false);
}

OF_HOT oneflight_status of_flight_lead_plain(struct of_loads *loads, struct of_shard *shard,
                                             const struct of_key *key, const struct of_lead *lead,
                                             oneflight_load **led)
{
    return lead_flight(loads, shard, key, lead, led, true);
}

bool of_flight_revive(oneflight_load *flight, const struct of_lead *lead,
                      struct of_entry **outdated)
{
    struct of_store *store = of_flight_store(flight);
    struct of_terms *terms = &flight->terms;
    struct of_write_mark mark = of_write_mark(store);
    struct of_tagset *tags = NULL;
    assert((of_listing_state(&flight->listing) & (OF_UNJOINABLE | OF_WAITING)) ==
           (OF_BEATEN | OF_WAITING));
    if (!make_tags(flight, lead, &tags))
        return false;
    *outdated = terms->previous.value;
    of_tagset_release(&store->tags, terms->previous.tags);
    of_tagset_release(&store->tags, terms->tags);
    terms->tags = tags;
    take_stock(flight, lead, mark);
    of_listing_unmark(&flight->listing, OF_BEATEN);
    return true;
}
