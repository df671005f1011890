/*
 * How a process knows that it has heard every invalidation.
 *
 * Redis numbers the invalidations and keeps the recent ones in a log. A process keeps those that it
 * has heard in a journal, whose last entry is its position. Each second it sends a probe: a call of
 * the script that writes and publishes, as an invalidation does. The echo comes back through the
 * subscription with the head of the log. If that is the position, then nothing has been missed.
 *
 * Otherwise, and on each new connection, the process catches up. It sends the end of its journal,
 * and the script looks for the last entry that the two have in common:
 *
 * 1. What the journal has after that entry, the server has lost. The script applies it again.
 * 2. What the log has after that entry, the process has missed. The echo brings it.
 * 3. A server that has lost entries, or that has another run_id than its log, may also have lost
 *    some that this process never heard. Only a witness, which was hearing until a moment ago, can
 *    vouch that it has not. Anybody else logs a DOUBT, which voids the records and retires copies.
 * 4. Without a common entry there is a DOUBT too, except that a witness fills an empty log with its
 *    journal. The log keeps the marks of many entries that it has dropped. If the position is among
 *    those, the server has lost nothing, and the process doubts only its own copies.
 */
#ifndef OF_REDIS_PROBE_H
#define OF_REDIS_PROBE_H

#include "redis/link/context.h"
#include "redis/protocol/protocol.h"

#define OFR_HEARTBEAT ONEFLIGHT_SECOND

struct ofr_probe;
typedef void ofr_notice_handler(struct ofr_probe *probe, const struct ofr_notice *notice);
/* `error` is the server's, or NULL if it took the probe and no echo came. */
typedef void ofr_probe_failure(struct ofr_probe *probe, const char *error);

struct ofr_probe {
    struct ofr_context *context;
    struct ofr_session *session;
    ofr_notice_handler *heard;
    ofr_probe_failure *failed;

    struct of_link journal; /* consecutive entries, oldest first */
    size_t journal_bytes;
    int64_t proved_at; /* when the latest probe that came back was sent, or 0 */
    bool mixed;        /* it found processes whose invalidations have no numbers */

    bool out; /* an echo is awaited; the fields below describe its probe */
    bool catching_up, witness;
    size_t depth; /* how much of the journal was sent */
    uint32_t serial;
    int64_t sent_at;
    struct ofr_timer timer;
};

void ofr_probe_init(struct ofr_probe *probe, struct ofr_context *context,
                    struct ofr_session *session, ofr_notice_handler *heard,
                    ofr_probe_failure *failed);
void ofr_probe_destroy(struct ofr_probe *probe);

OFR_LOCKED void ofr_probe_send(struct ofr_probe *probe);
OFR_LOCKED void ofr_probe_catch_up(struct ofr_probe *probe, bool witness);
OFR_LOCKED void ofr_probe_cancel(struct ofr_probe *probe);

/* Takes a message to the whole fleet. False if it shows that the process is out of step. */
OFR_LOCKED bool ofr_probe_hear(struct ofr_probe *probe, struct ofr_bytes message);

enum ofr_echo { OFR_NOT_AWAITED, OFR_IN_STEP, OFR_OUT_OF_STEP };
OFR_LOCKED enum ofr_echo ofr_probe_read_echo(struct ofr_probe *probe, struct ofr_bytes echo);

/* The process has been in step, so that it has a position. */
struct ofr_bytes ofr_probe_position(const struct ofr_probe *probe);

/* Until when the latest echo vouches for the copies. */
static inline int64_t ofr_probe_trust(const struct ofr_probe *probe)
{
    return probe->proved_at + OFR_HEARTBEAT + probe->context->options.timeout;
}

#endif
