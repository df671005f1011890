#include "redis/invalidation/outbox.h"

enum { MAX_UNSENT_BYTES = 1 << 20, MAX_CONFIRMED_BYTES = 256 << 10 };

#define RETRY_INTERVAL (100 * ONEFLIGHT_MILLISECOND)
#define CLOCK_MARGIN ONEFLIGHT_SECOND
/* How far back invalidations are repeated when it is unknown whether the server has changed. */
#define BLIND_REPEAT (30 * ONEFLIGHT_SECOND)

static struct ofr_invalidation *first_of(const struct of_link *list)
{
    return of_list_empty(list) ? NULL : OF_CONTAINER(list->next, struct ofr_invalidation, link);
}

static struct ofr_invalidation *new_invalidation(struct ofr_outbox *outbox, enum ofr_scope scope,
                                                 enum ofr_audience audience,
                                                 const struct ofr_bytes *names, size_t count)
{
    size_t bytes = sizeof(struct ofr_invalidation) + count * sizeof *names;
    for (size_t i = 0; i < count; i++)
        bytes += names[i].size + 1;
    struct ofr_invalidation *made = malloc(bytes);
    if (!made)
        return NULL;
    *made = (struct ofr_invalidation){.outbox = outbox,
                                      .scope = scope,
                                      .audience = audience,
                                      .made_at = ofr_now(),
                                      .names = (struct ofr_bytes *)(made + 1),
                                      .count = count,
                                      .bytes = bytes};
    char *text = (char *)(made->names + count);
    for (size_t i = 0; i < count; i++) {
        made->names[i] = (struct ofr_bytes){text, names[i].size};
        text = mempcpy(text, names[i].data, names[i].size);
        *text++ = '\0';
    }
    return made;
}

/* ---- Waiting callers ---- */

static void let_go(struct ofr_invalidation *invalidation, bool confirmed)
{
    struct ofr_confirmation *confirmation = invalidation->confirmation;
    if (!confirmation)
        return;
    invalidation->confirmation = NULL;
    of_unlink(&invalidation->awaited);
    confirmation->failed |= !confirmed;
    if (confirmation->failed || of_list_empty(&confirmation->awaited))
        of_cond_broadcast(&confirmation->settled);
}

/* ---- Unsent ---- */

static void put_unsent(struct ofr_outbox *outbox, struct ofr_invalidation *invalidation)
{
    of_list_append(&outbox->unsent, &invalidation->link);
    outbox->unsent_bytes += invalidation->bytes;
}

static void take_unsent(struct ofr_outbox *outbox, struct ofr_invalidation *invalidation)
{
    of_unlink(&invalidation->link);
    outbox->unsent_bytes -= invalidation->bytes;
}

/* One that is in flight may have run already, and so does not count. */
static bool is_clear_owed(const struct ofr_outbox *outbox)
{
    return outbox->clear.in_flight ? outbox->clear_again : of_linked(&outbox->clear.link);
}

static void owe_clear(struct ofr_outbox *outbox)
{
    outbox->clear.made_at = ofr_now();
    if (outbox->clear.in_flight) {
        outbox->clear_again = true;
    } else if (!of_linked(&outbox->clear.link)) {
        outbox->pending++;
        put_unsent(outbox, &outbox->clear);
    }
}

OFR_LOCKED static void fall_back_on_clear(struct ofr_outbox *outbox)
{
    outbox->link->context->stats.fallback_clears += !is_clear_owed(outbox);
    owe_clear(outbox);
}

/* Moves those that are older than `time` to an empty list, unless a caller is waiting for them. */
static void take_unattended(struct ofr_outbox *outbox, int64_t time, struct of_link *taken)
{
    of_list_init(taken);
    for (struct of_link *link = outbox->unsent.next, *next; link != &outbox->unsent; link = next) {
        struct ofr_invalidation *one = OF_CONTAINER(link, struct ofr_invalidation, link);
        next = link->next;
        if (!one->confirmation && one->made_at < time) {
            take_unsent(outbox, one);
            outbox->pending -= one->count;
            of_list_append(taken, link);
        }
    }
}

static void free_all(struct ofr_outbox *outbox, struct of_link *list)
{
    for (struct of_link *link; (link = of_list_pop(list));)
        if (link != &outbox->clear.link)
            free(OF_CONTAINER(link, struct ofr_invalidation, link));
}

OFR_LOCKED static void limit_unsent(struct ofr_outbox *outbox)
{
    if (outbox->unsent_bytes <= MAX_UNSENT_BYTES)
        return;
    bool owed = is_clear_owed(outbox);
    struct of_link taken;
    take_unattended(outbox, ONEFLIGHT_FOREVER, &taken);
    if (of_list_empty(&taken))
        return;
    free_all(outbox, &taken);
    outbox->link->context->stats.fallback_clears += !owed;
    owe_clear(outbox);
}

/* ---- Confirmed ---- */

static void keep_confirmed(struct ofr_outbox *outbox, struct ofr_invalidation *invalidation)
{
    if (!invalidation || invalidation == &outbox->clear) {
        outbox->forgotten_at = ofr_now();
        return;
    }
    invalidation->confirmed_at = ofr_now();
    of_list_append(&outbox->confirmed, &invalidation->link);
    outbox->confirmed_bytes += invalidation->bytes;
    while (outbox->confirmed_bytes > MAX_CONFIRMED_BYTES) {
        struct ofr_invalidation *oldest =
            OF_CONTAINER(of_list_pop(&outbox->confirmed), struct ofr_invalidation, link);
        outbox->confirmed_bytes -= oldest->bytes;
        outbox->forgotten_at = of_later(outbox->forgotten_at, oldest->confirmed_at);
        free(oldest);
    }
}

void ofr_outbox_remember(struct ofr_outbox *outbox, struct ofr_bytes key)
{
    keep_confirmed(outbox, new_invalidation(outbox, OFR_KEYS, OFR_TO_ALL, &key, 1));
}

/* What the last server confirmed may never have reached this one. But all that is valid here was
 * loaded after its epoch began, and so is newer than any invalidation from before that. */
static int64_t repeat_since(const struct ofr_outbox *outbox)
{
    static const char unknown[OFR_DIGEST_SIZE];
    const struct ofr_link *link = outbox->link;
    oneflight_duration age = link->greeting.census.epoch_age;
    int64_t began = age == ONEFLIGHT_FOREVER ? 0 : link->greeting.asked_at - age - CLOCK_MARGIN;
    if (memcmp(link->session.server, unknown, sizeof unknown) == 0)
        return of_later(began, outbox->left_at - BLIND_REPEAT);
    return memcmp(link->session.server, outbox->server, sizeof unknown) == 0 ? ONEFLIGHT_FOREVER
                                                                             : began;
}

/* Or each process that came back after an outage would undo what the earlier ones had loaded. */
static void settle_older_than_server(struct ofr_outbox *outbox)
{
    struct of_link taken;
    take_unattended(outbox, outbox->link->greeting.started_at, &taken);
    for (struct of_link *link; (link = of_list_pop(&taken));)
        keep_confirmed(outbox, OF_CONTAINER(link, struct ofr_invalidation, link));
}

OFR_LOCKED static void repeat(struct ofr_outbox *outbox, int64_t since)
{
    if (outbox->forgotten_at >= since) {
        fall_back_on_clear(outbox);
        return;
    }
    while (!of_list_empty(&outbox->confirmed)) {
        struct ofr_invalidation *latest =
            OF_CONTAINER(outbox->confirmed.prev, struct ofr_invalidation, link);
        if (latest->confirmed_at < since)
            break;
        of_unlink(&latest->link);
        outbox->confirmed_bytes -= latest->bytes;
        outbox->pending += latest->count;
        outbox->link->context->stats.invalidations_repeated += latest->count;
        put_unsent(outbox, latest);
    }
}

void ofr_outbox_arrived(struct ofr_outbox *outbox)
{
    const char *server = outbox->link->session.server;
    repeat(outbox, of_later(repeat_since(outbox), 1));
    if (memcmp(outbox->server, server, sizeof outbox->server) != 0)
        settle_older_than_server(outbox);
    memcpy(outbox->server, server, sizeof outbox->server);
    outbox->refused = false;
}

/* ---- In flight ---- */

OFR_LOCKED static void on_confirmed(struct ofr_outbox *outbox,
                                    struct ofr_invalidation *invalidation)
{
    outbox->pending -= invalidation->count;
    if (invalidation->confirmation)
        let_go(invalidation, true);
    else /* the old value may have come back since the caller dropped it */
        for (size_t i = 0; i < invalidation->count; i++)
            ofr_copies_invalidate(outbox->copies, invalidation->scope, invalidation->names[i],
                                  false);
    keep_confirmed(outbox, invalidation);
    if (outbox->refused || outbox->clear_again)
        ofr_timer_set(&outbox->retry, 0);
    outbox->refused = false;
    if (outbox->pending == 0)
        of_cond_broadcast(&outbox->link->context->changed);
}

OFR_LOCKED static void on_unconfirmed(struct ofr_outbox *outbox,
                                      struct ofr_invalidation *invalidation)
{
    const struct ofr_confirmation *confirmation = invalidation->confirmation;
    if (confirmation && (!outbox->link->recovering || ofr_now() >= confirmation->deadline))
        let_go(invalidation, false);
    put_unsent(outbox, invalidation);
    if (ofr_link_takes_calls(outbox->link)) {
        outbox->refused = true;
        ofr_timer_advance(&outbox->retry, ofr_now() + RETRY_INTERVAL);
    }
}

OFR_LOCKED static void on_answer(redisReply *reply, void *context)
{
    struct ofr_invalidation *invalidation = context;
    struct ofr_outbox *outbox = invalidation->outbox;
    bool again = invalidation == &outbox->clear && outbox->clear_again;
    of_unlink(&invalidation->link);
    invalidation->in_flight = false;
    if (reply && !ofr_is_error(reply))
        on_confirmed(outbox, invalidation);
    else
        on_unconfirmed(outbox, invalidation);
    if (again) {
        outbox->clear_again = false;
        owe_clear(outbox);
    }
    limit_unsent(outbox);
}

OFR_LOCKED static void send_one(struct ofr_outbox *outbox, struct ofr_invalidation *invalidation)
{
    take_unsent(outbox, invalidation);
    invalidation->in_flight =
        ofr_call_invalidate(&outbox->link->session, invalidation->scope, invalidation->audience,
                            invalidation->names, invalidation->count, on_answer, invalidation);
    if (invalidation->in_flight)
        of_list_append(&outbox->in_flight, &invalidation->link);
    else
        on_unconfirmed(outbox, invalidation);
}

/* After a refusal only the first is tried, and it goes to the back if it fails. */
OFR_LOCKED static void send_unsent(struct ofr_outbox *outbox)
{
    for (struct ofr_invalidation *first;
         ofr_link_takes_calls(outbox->link) && (first = first_of(&outbox->unsent));) {
        send_one(outbox, first);
        if (outbox->refused)
            break;
    }
}

OFR_LOCKED static void on_retry(struct ofr_timer *timer)
{
    send_unsent(OF_CONTAINER(timer, struct ofr_outbox, retry));
}

bool ofr_outbox_add(struct ofr_outbox *outbox, enum ofr_scope scope, enum ofr_audience audience,
                    const struct ofr_bytes *names, size_t count,
                    struct ofr_confirmation *confirmation)
{
    struct ofr_invalidation *made = new_invalidation(outbox, scope, audience, names, count);
    if (!made) {
        fall_back_on_clear(outbox);
        send_unsent(outbox);
        return false;
    }
    outbox->pending += count;
    put_unsent(outbox, made);
    made->confirmation = confirmation;
    if (confirmation)
        of_list_append(&confirmation->awaited, &made->awaited);
    if (ofr_link_takes_calls(outbox->link))
        send_one(outbox, made);
    else if (!outbox->link->recovering)
        let_go(made, false);
    limit_unsent(outbox);
    return true;
}

void ofr_outbox_update(struct ofr_outbox *outbox)
{
    const struct ofr_link *link = outbox->link;
    if (outbox->in_session && !ofr_link_has_session(link))
        outbox->left_at = ofr_now();
    outbox->in_session = ofr_link_has_session(link);
    if (ofr_link_takes_calls(link)) {
        send_unsent(outbox);
    } else if (!link->recovering) {
        OF_LIST_EACH (one, &outbox->unsent)
            let_go(OF_CONTAINER(one, struct ofr_invalidation, link), false);
        limit_unsent(outbox);
    }
}

/* ---- Beginning and end ---- */

void ofr_outbox_init(struct ofr_outbox *outbox, struct ofr_link *link, struct ofr_copies *copies)
{
    static struct ofr_bytes no_name = {"", 0};
    *outbox = (struct ofr_outbox){
        .link = link,
        .copies = copies,
        .retry.fire = on_retry,
        .clear = {.outbox = outbox, .scope = OFR_EVERYTHING, .names = &no_name, .count = 1}};
    of_list_init(&outbox->unsent);
    of_list_init(&outbox->in_flight);
    of_list_init(&outbox->confirmed);
    of_list_init(&outbox->clear.link);
}

void ofr_outbox_stop(struct ofr_outbox *outbox)
{
    ofr_timer_set(&outbox->retry, ONEFLIGHT_FOREVER);
}

void ofr_outbox_destroy(struct ofr_outbox *outbox)
{
    free_all(outbox, &outbox->unsent);
    free_all(outbox, &outbox->in_flight);
    free_all(outbox, &outbox->confirmed);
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
        limit_unsent(one->outbox);
    }
    of_cond_destroy(&confirmation->settled);
    return !confirmation->failed;
}
