/* Sends this process's invalidations until Redis has confirmed them. */
#include "redis/invalidation/outbox.h"

/* The second limit is for writes that wait for nothing and come faster than Redis takes them. */
enum { MAX_BYTES = 1 << 20, MAX_BYTES_IN_FLIGHT = 16 << 20, BACKLOG_SPEED = 4 };

#define RETRY_INTERVAL (100 * ONEFLIGHT_MILLISECOND)
#define LISTED(place) OF_CONTAINER(place, struct ofr_invalidation, link)

/* The body may unlink `one`. */
#define EACH(one, list)                                                                            \
    for (struct ofr_invalidation *one = LISTED((list)->next), *after;                              \
         &(one)->link != (list) && (after = LISTED((one)->link.next)); (one) = after)

static bool can_send(const struct ofr_link *link)
{
    return link->state == OFR_ONLINE || link->state == OFR_DEAF;
}

static void move(struct ofr_invalidation *one, struct of_link *list)
{
    of_unlink(&one->link);
    of_list_append(list, &one->link);
    one->in_flight = list == &one->outbox->in_flight;
}

static void discard(struct ofr_invalidation *one)
{
    of_unlink(&one->link);
    one->outbox->bytes -= one->bytes;
    free(one);
}

/* Makes an unsent invalidation, or returns NULL without memory. */
static struct ofr_invalidation *make(struct ofr_outbox *outbox, struct ofr_notice notice,
                                     const struct ofr_bytes *names, size_t count)
{
    size_t bytes = sizeof(struct ofr_invalidation) + count * sizeof *names;
    for (size_t i = 0; i < count; i++)
        bytes += OFR_NOTICE_HEADER + names[i].size + 1;
    struct ofr_invalidation *made = malloc(bytes);
    if (!made)
        return NULL;
    *made = (struct ofr_invalidation){
        .outbox = outbox, .made_at = ofr_now(), .count = count, .bytes = bytes};
    char *text = (char *)(made->entries + count);
    for (size_t i = 0; i < count; i++) {
        notice.name = names[i];
        notice.id = outbox->first_id + (made->serial = ++outbox->issued);
        made->entries[i] = ofr_write_notice(text, &notice, outbox->link->session.names->partitions);
        text += made->entries[i].size + 1;
    }
    of_list_append(&outbox->unsent, &made->link);
    outbox->bytes += bytes;
    outbox->pending += count;
    return made;
}

static void let_go(struct ofr_invalidation *one, bool confirmed)
{
    struct ofr_confirmation *confirmation = one->confirmation;
    if (!confirmation)
        return;
    one->confirmation = NULL;
    of_unlink(&one->awaited);
    confirmation->failed |= !confirmed;
    if (confirmation->failed || of_list_empty(&confirmation->awaited))
        of_cond_broadcast(&confirmation->settled);
}

/* ---- Too many ---- */

OFR_LOCKED static void owe_doubt(struct ofr_outbox *outbox)
{
    outbox->link->context->stats.fallback_clears += !outbox->doubt_owed;
    outbox->pending += !outbox->doubt_owed;
    outbox->doubt_owed = true;
    ofr_timer_advance(&outbox->retry, ofr_now() + RETRY_INTERVAL);
}

/* Replaces what has piled up with a DOUBT. Invalidations that are in flight or awaited are spared,
 * since they will soon be gone, and so are the confirmed ones unless the process is deaf. */
OFR_LOCKED static void limit(struct ofr_outbox *outbox)
{
    if (outbox->bytes <= MAX_BYTES)
        return;
    size_t before = outbox->bytes;
    EACH(one, &outbox->unsent)
    {
        if (!one->confirmation) {
            outbox->pending -= one->count;
            discard(one);
        }
    }
    if (outbox->link->state == OFR_DEAF)
        EACH(one, &outbox->confirmed)
    discard(one);
    if (outbox->bytes < before)
        owe_doubt(outbox);
}

/* ---- Sending ---- */

OFR_LOCKED static void take_back(struct ofr_invalidation *one)
{
    struct ofr_outbox *outbox = one->outbox;
    if (one->confirmation &&
        (!outbox->link->recovering || ofr_now() >= one->confirmation->deadline))
        let_go(one, false);
    move(one, &outbox->unsent);
    outbox->refused = can_send(outbox->link);
    if (outbox->refused)
        ofr_timer_advance(&outbox->retry, ofr_now() + RETRY_INTERVAL);
}

void ofr_outbox_answered(redisReply *reply, void *context)
{
    struct ofr_invalidation *one = context;
    struct ofr_outbox *outbox = one->outbox;
    if (!reply || ofr_is_error(reply)) {
        take_back(one);
        limit(outbox);
        return;
    }
    outbox->pending -= one->count;
    let_go(one, true);
    move(one, &outbox->confirmed);
    if (one->heard)
        discard(one);
    if (outbox->refused)
        ofr_timer_set(&outbox->retry, 0);
    outbox->refused = false;
    of_cond_broadcast(&outbox->link->context->changed);
}

OFR_LOCKED static void send_one(struct ofr_invalidation *one)
{
    one->heard = false;
    move(one, &one->outbox->in_flight);
    if (!ofr_call_invalidate(&one->outbox->link->session, one->entries, one->count,
                             ofr_outbox_answered, one))
        take_back(one);
}

/* After an outage within the grace period, the backlog is played at a multiple of the speed at
 * which it grew. So the fleet does not reload all of its keys at once, and none waits longer than
 * the oldest has. */
static bool is_due(const struct ofr_outbox *outbox, const struct ofr_invalidation *one)
{
    return one->confirmation || one->made_at > outbox->resumed_at ||
           (one->made_at - outbox->backlog_from) / BACKLOG_SPEED <= ofr_now() - outbox->resumed_at;
}

/* After a refusal only the first invalidation is tried, and it goes to the back if it fails. */
OFR_LOCKED static void send_unsent(struct ofr_timer *timer)
{
    struct ofr_outbox *outbox = OF_CONTAINER(timer, struct ofr_outbox, retry);
    if (!can_send(outbox->link))
        return;
    if (outbox->doubt_owed &&
        make(outbox, (struct ofr_notice){.scope = OFR_DOUBT}, &(struct ofr_bytes){"", 0}, 1)) {
        outbox->doubt_owed = false;
        outbox->pending--;
        LISTED(outbox->unsent.prev)->serial = 0; /* it stands for earlier ones */
    }
    EACH(one, &outbox->unsent)
    {
        if (!is_due(outbox, one))
            continue;
        send_one(one);
        if (outbox->refused)
            break;
    }
    if (outbox->doubt_owed || !of_list_empty(&outbox->unsent))
        ofr_timer_advance(timer, ofr_now() + RETRY_INTERVAL);
}

bool ofr_outbox_add(struct ofr_outbox *outbox, struct ofr_notice model,
                    const struct ofr_bytes *names, size_t count,
                    struct ofr_confirmation *confirmation)
{
    bool room = confirmation || outbox->bytes < MAX_BYTES_IN_FLIGHT;
    struct ofr_invalidation *made = room ? make(outbox, model, names, count) : NULL;
    if (!made) {
        owe_doubt(outbox);
        return false;
    }
    made->confirmation = confirmation;
    if (confirmation)
        of_list_append(&confirmation->awaited, &made->awaited);
    if (can_send(outbox->link))
        send_one(made);
    else if (!outbox->link->recovering)
        let_go(made, false);
    limit(outbox);
    return true;
}

struct ofr_invalidation *ofr_outbox_lend(struct ofr_outbox *outbox, struct ofr_bytes key)
{
    struct ofr_invalidation *made = make(outbox, (struct ofr_notice){.scope = OFR_KEY}, &key, 1);
    if (made)
        move(made, &outbox->in_flight);
    return made;
}

void ofr_outbox_update(struct ofr_outbox *outbox, bool hurry)
{
    const struct ofr_link *link = outbox->link;
    if (ofr_link_online(link) && !outbox->online) {
        int64_t now = ofr_now();
        outbox->backlog_from =
            of_list_empty(&outbox->unsent) ? now : LISTED(outbox->unsent.next)->made_at;
        outbox->resumed_at =
            now - outbox->backlog_from < link->context->options.grace_period ? now : 0;
        outbox->refused = false;
        EACH(one, &outbox->confirmed)
        {
            outbox->pending += one->count;
            link->context->stats.invalidations_repeated += one->count;
            move(one, &outbox->unsent);
        }
    }
    outbox->online = ofr_link_online(link);
    outbox->resumed_at = hurry ? 0 : outbox->resumed_at;
    send_unsent(&outbox->retry);
    if (!can_send(link) && !link->recovering) {
        EACH(one, &outbox->unsent)
        let_go(one, false);
        limit(outbox);
    }
}

/* ---- Questions ---- */

/* A call has been heard once its last entry has. */
bool ofr_outbox_hear(struct ofr_outbox *outbox, const struct ofr_notice *notice)
{
    if (!notice->number || notice->id - outbox->first_id - 1 >= outbox->issued)
        return false;
    if (notice->stray) /* only the outbox can restore it, should this server be lost */
        return true;
    struct of_link *lists[] = {&outbox->confirmed, &outbox->in_flight};
    for (size_t list = 0; list < OFR_COUNT(lists); list++) {
        EACH(one, lists[list])
        {
            uint64_t ahead = ofr_read_notice(one->entries[one->count - 1]).id - notice->id;
            if (ahead >= one->count)
                continue;
            one->heard = ahead == 0;
            if (one->heard && !one->in_flight)
                discard(one);
            return true;
        }
    }
    return true;
}

static bool applies(struct ofr_bytes entry, struct ofr_bytes key, struct ofr_bytes tags)
{
    struct ofr_notice notice = ofr_read_notice(entry);
    char digest[OFR_DIGEST_SIZE];
    if (notice.scope == OFR_KEY)
        return notice.name.size == key.size && memcmp(notice.name.data, key.data, key.size) == 0;
    ofr_tag_digest(digest, notice.name.data);
    return notice.scope != OFR_TAG || ofr_has_tag(tags, digest);
}

bool ofr_outbox_owes(const struct ofr_outbox *outbox, uint64_t serial, const struct ofr_bytes *key,
                     struct ofr_bytes tags)
{
    const struct of_link *lists[] = {&outbox->unsent, &outbox->in_flight};
    for (size_t list = 0; list < OFR_COUNT(lists); list++)
        EACH(one, lists[list])
    for (size_t i = 0; one->serial <= serial && i < one->count; i++)
        if (!key || applies(one->entries[i], *key, tags))
            return true;
    return outbox->doubt_owed;
}

/* ---- Beginning and end ---- */

void ofr_outbox_init(struct ofr_outbox *outbox, struct ofr_link *link)
{
    *outbox = (struct ofr_outbox){link, ofr_random(), .retry.fire = send_unsent};
    of_list_init(&outbox->unsent);
    of_list_init(&outbox->in_flight);
    of_list_init(&outbox->confirmed);
}

void ofr_outbox_stop(struct ofr_outbox *outbox)
{
    ofr_timer_set(&outbox->retry, ONEFLIGHT_FOREVER);
}

void ofr_outbox_destroy(struct ofr_outbox *outbox)
{
    struct of_link *lists[] = {&outbox->unsent, &outbox->in_flight, &outbox->confirmed};
    for (size_t list = 0; list < OFR_COUNT(lists); list++)
        EACH(one, lists[list])
    discard(one);
}

void ofr_confirmation_init(struct ofr_confirmation *confirmation, int64_t deadline)
{
    *confirmation = (struct ofr_confirmation){.deadline = deadline};
    of_cond_init(&confirmation->settled);
    of_list_init(&confirmation->awaited);
}

/* A call in flight is failed by its connection when it is late, and so needs no limit here. */
bool ofr_confirmation_wait(struct ofr_confirmation *confirmation)
{
    int64_t deadline = confirmation->deadline;
    while (!confirmation->failed && !of_list_empty(&confirmation->awaited)) {
        if (ofr_wait_until(&confirmation->settled, deadline))
            continue;
        deadline = ONEFLIGHT_FOREVER;
        OF_LIST_EACH (link, &confirmation->awaited)
            confirmation->failed |=
                !OF_CONTAINER(link, struct ofr_invalidation, awaited)->in_flight;
    }
    while (!of_list_empty(&confirmation->awaited)) {
        struct ofr_invalidation *one =
            OF_CONTAINER(confirmation->awaited.next, struct ofr_invalidation, awaited);
        let_go(one, false);
        limit(one->outbox);
    }
    of_cond_destroy(&confirmation->settled);
    return !confirmation->failed;
}
