/* Sends the probes, and brings a process into step with the log of invalidations. */
#include "redis/link/probe.h"

/* The journal is shorter than the log, and than the arguments that a script can take. */
enum { JOURNAL_BYTES = 256 << 10, ENTRY_OVERHEAD = 96, FIRST_DEPTH = 8, DEEPENING = 16 };

/* An echo has a serial, a byte each for doubt and `mixed`, and then entries behind their sizes. */
enum { ECHO_DOUBT = 4, ECHO_MIXED = 5, ECHO_HEADER = 6, SIZE_BYTES = 4 };

/* ---- The journal ---- */

struct entry {
    struct of_link link;
    struct ofr_notice notice;
    size_t size;
    char bytes[]; /* with a NUL behind them */
};

#define ENTRY_AT(place) OF_CONTAINER(place, struct entry, link)

static void forget(struct ofr_probe *probe, bool oldest)
{
    struct of_link *link = of_list_pop(oldest ? &probe->journal : probe->journal.prev->prev);
    probe->journal_bytes -= ENTRY_AT(link)->size + ENTRY_OVERHEAD;
    free(ENTRY_AT(link));
}

static bool remember(struct ofr_probe *probe, struct ofr_bytes message)
{
    struct entry *entry = calloc(1, sizeof *entry + message.size + 1);
    if (!entry)
        return false;
    entry->size = message.size;
    memcpy(entry->bytes, message.data, message.size);
    entry->notice = ofr_read_notice((struct ofr_bytes){entry->bytes, entry->size});
    of_list_append(&probe->journal, &entry->link);
    probe->journal_bytes += entry->size + ENTRY_OVERHEAD;
    while (probe->journal_bytes > JOURNAL_BYTES)
        forget(probe, true);
    return true;
}

/* The place of an entry in the journal, or the journal itself if it has no such entry. */
static struct of_link *find(struct ofr_probe *probe, struct ofr_bytes message)
{
    uint64_t number = ofr_read_notice(message).number;
    struct of_link *link = probe->journal.prev;
    while (link != &probe->journal && ENTRY_AT(link)->notice.number > number)
        link = link->prev;
    return link != &probe->journal &&
                   !memcmp(ENTRY_AT(link)->bytes, message.data, OFR_NOTICE_HEADER)
               ? link
               : &probe->journal;
}

struct ofr_bytes ofr_probe_position(const struct ofr_probe *probe)
{
    return (struct ofr_bytes){ENTRY_AT(probe->journal.prev)->bytes, OFR_NOTICE_HEADER};
}

/* ---- Sending ---- */

OFR_LOCKED static void send_journal(struct ofr_probe *probe);

void ofr_probe_cancel(struct ofr_probe *probe)
{
    probe->out = false;
    ofr_timer_set(&probe->timer, ONEFLIGHT_FOREVER);
}

OFR_LOCKED static void on_silence(struct ofr_timer *timer)
{
    struct ofr_probe *probe = OF_CONTAINER(timer, struct ofr_probe, timer);
    probe->out = false;
    probe->failed(probe, NULL);
}

/* The echo's time runs from the answer, since the probe may have stood in a long line of calls. */
OFR_LOCKED static void on_answer(redisReply *reply, void *context)
{
    struct ofr_probe *probe = context;
    if (reply && reply->integer > 0)
        probe->context->stats.invalidations_repeated += (uint64_t)reply->integer;
    if (!reply || !probe->out)
        return;
    if (ofr_is_error(reply)) {
        if (ofr_classify(reply->str) != OFR_ERROR_BEHIND)
            probe->failed(probe, reply->str);
    } else if (reply->integer < 0 && probe->catching_up) {
        probe->depth *= DEEPENING;
        send_journal(probe);
    } else {
        ofr_timer_set(&probe->timer, ofr_now() + probe->context->options.timeout);
    }
}

OFR_LOCKED static void begin(struct ofr_probe *probe, bool catching_up)
{
    ofr_probe_cancel(probe);
    probe->out = true;
    probe->catching_up = catching_up;
    probe->serial++;
    probe->sent_at = ofr_now();
}

void ofr_probe_send(struct ofr_probe *probe)
{
    if (probe->out)
        return;
    begin(probe, false);
    if (!ofr_call_probe(probe->session, probe->serial, ofr_probe_position(probe), on_answer, probe))
        ofr_timer_set(&probe->timer, 0);
}

static void send_journal(struct ofr_probe *probe)
{
    begin(probe, true);
    struct ofr_catch_up catch_up = {.witness = probe->witness && !probe->mixed &&
                                               probe->sent_at < ofr_probe_trust(probe),
                                    .away = probe->sent_at - probe->proved_at};
    struct of_link *before = probe->journal.prev;
    for (; before != &probe->journal && catch_up.count < probe->depth; before = before->prev)
        catch_up.count++;
    catch_up.whole = before == &probe->journal;
    struct ofr_bytes *tail = calloc(catch_up.count + 1, sizeof *tail);
    for (size_t i = 0; tail && i < catch_up.count; i++) {
        before = before->next;
        tail[i] = (struct ofr_bytes){ENTRY_AT(before)->bytes, ENTRY_AT(before)->size};
    }
    catch_up.tail = tail;
    if (!tail || !ofr_call_catch_up(probe->session, probe->serial, &catch_up, on_answer, probe))
        ofr_timer_set(&probe->timer, 0);
    free(tail);
}

void ofr_probe_catch_up(struct ofr_probe *probe, bool witness)
{
    probe->witness = witness;
    probe->depth = FIRST_DEPTH;
    send_journal(probe);
}

/* ---- Hearing ---- */

/* While the process is catching up, a message is left to the echo, which will repeat it. */
bool ofr_probe_hear(struct ofr_probe *probe, struct ofr_bytes message)
{
    struct ofr_notice notice = ofr_read_notice(message);
    if (notice.number && (of_list_empty(&probe->journal) || (probe->out && probe->catching_up) ||
                          find(probe, message) != &probe->journal))
        return true;
    notice.stray =
        notice.number && !(ofr_notice_follows(&notice, &ENTRY_AT(probe->journal.prev)->notice) &&
                           remember(probe, message));
    probe->heard(probe, &notice);
    return !notice.stray;
}

/* Takes the next entry off an echo. Its .data is NULL at the end. */
static struct ofr_bytes next_entry(struct ofr_bytes *rest)
{
    size_t size = rest->size < SIZE_BYTES ? 0 : (size_t)ofr_read_number(rest->data, SIZE_BYTES);
    if (size < OFR_NOTICE_HEADER || size > OFR_NOTICE_HEADER + ONEFLIGHT_MAX_KEY_SIZE ||
        size > rest->size - SIZE_BYTES)
        return (struct ofr_bytes){NULL, 0};
    struct ofr_bytes entry = {rest->data + SIZE_BYTES, size};
    *rest = (struct ofr_bytes){entry.data + size, rest->size - SIZE_BYTES - size};
    return entry;
}

/* The journal goes back to `base`, and on with the rest. False without memory. */
OFR_LOCKED static bool replay(struct ofr_probe *probe, struct ofr_bytes base, struct ofr_bytes rest)
{
    struct of_link *common = find(probe, base);
    if (common == &probe->journal && !remember(probe, base))
        return false;
    bool anew = common == &probe->journal;
    while (anew ? probe->journal.next != probe->journal.prev : probe->journal.prev != common)
        forget(probe, anew);
    for (struct ofr_bytes entry; (entry = next_entry(&rest)).data;) {
        if (!remember(probe, entry))
            return false;
        struct ofr_notice notice = ENTRY_AT(probe->journal.prev)->notice;
        notice.missed = true;
        probe->heard(probe, &notice);
    }
    return true;
}

enum ofr_echo ofr_probe_read_echo(struct ofr_probe *probe, struct ofr_bytes echo)
{
    if (!probe->out || echo.size < ECHO_HEADER ||
        ofr_read_number(echo.data, sizeof probe->serial) != probe->serial)
        return OFR_NOT_AWAITED;
    struct ofr_bytes rest = {echo.data + ECHO_HEADER, echo.size - ECHO_HEADER};
    struct ofr_bytes base = next_entry(&rest);
    if (probe->catching_up && (echo.data[ECHO_DOUBT] || probe->mixed))
        probe->heard(probe, &(struct ofr_notice){OFR_DOUBT, {"", 0}, .missed = true});
    if (!base.data || (probe->catching_up && !replay(probe, base, rest)))
        return OFR_NOT_AWAITED; /* the timer will report it */
    ofr_probe_cancel(probe);
    if (!probe->catching_up && find(probe, base) != probe->journal.prev)
        return OFR_OUT_OF_STEP;
    probe->proved_at = probe->sent_at;
    probe->mixed = echo.data[ECHO_MIXED];
    return OFR_IN_STEP;
}

void ofr_probe_init(struct ofr_probe *probe, struct ofr_context *context,
                    struct ofr_session *session, ofr_notice_handler *heard,
                    ofr_probe_failure *failed)
{
    *probe = (struct ofr_probe){context, session, heard, failed, .timer.fire = on_silence};
    of_list_init(&probe->journal);
}

void ofr_probe_destroy(struct ofr_probe *probe)
{
    for (struct of_link *link; (link = of_list_pop(&probe->journal));)
        free(ENTRY_AT(link));
}
