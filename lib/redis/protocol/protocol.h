/* What a tier says to Redis and how it reads the answers: the operations of script.lua, the
 * messages between processes, and the server's errors. It keeps no state of a load or a link. */
#ifndef OF_REDIS_PROTOCOL_H
#define OF_REDIS_PROTOCOL_H

#include "redis/net/connection.h"
#include "redis/net/url.h"
#include "redis/protocol/notice.h"

/* One stay of a partition on one server. */
struct ofr_session {
    const struct ofr_names *names;
    struct ofr_connection *connection;
    struct ofr_token id;
    char server[OFR_DIGEST_SIZE]; /* the digest of its run_id, or zeros if that is unknown */
    /* While the slot is migrating, the session is with the importing node and uses keys with this
     * in their names, which no migrated key can collide with. Otherwise it is "". */
    char interim[12];
    uint64_t nonce;
};

/* ---- Errors ---- */

enum ofr_error {
    OFR_ERROR_MOVED, /* the slot is on another node */
    OFR_ERROR_ASK,   /* the slot is on its way to another node */
    OFR_ERROR_NO_SCRIPT,
    OFR_ERROR_BEHIND,  /* the server's log does not have this process's position */
    OFR_ERROR_UNFIT,   /* this server cannot carry invalidations now */
    OFR_ERROR_MISFIT,  /* the fleet has another number of partitions */
    OFR_ERROR_LASTING, /* a login, a right or a command is lacking */
    OFR_ERROR_OTHER
};

enum ofr_error ofr_classify(const char *error);

/* For an error in answer to `what`, such as "cannot subscribe to Redis". */
struct ofr_problem ofr_refusal(const struct ofr_connection *connection, const char *what,
                               const char *error);

/* ---- Commands. As ofr_connection_say. ---- */

/* False, with nothing sent, if there is neither a user nor a secret. */
OFR_LOCKED bool ofr_send_login(struct ofr_connection *connection,
                               const struct ofr_password *password, ofr_reply_handler *handler,
                               void *context);
struct ofr_problem ofr_login_refusal(const struct ofr_connection *connection, const char *error);

OFR_LOCKED void ofr_send_script(struct ofr_connection *connection, ofr_reply_handler *handler,
                                void *context);

/* A write that changes nothing. Only a primary that has the whole slot accepts it. */
OFR_LOCKED void ofr_send_knock(struct ofr_session *session, ofr_reply_handler *handler,
                               void *context);

/* ---- Operations. As ofr_connection_call. script.lua explains their arguments. ---- */

struct ofr_catch_up {
    const struct ofr_bytes *tail; /* the last entries of the journal, oldest first */
    size_t count;
    bool whole, witness;
    oneflight_duration away;
};

OFR_LOCKED bool ofr_call_catch_up(struct ofr_session *session, uint32_t serial,
                                  const struct ofr_catch_up *catch_up, ofr_reply_handler *handler,
                                  void *context);
OFR_LOCKED bool ofr_call_probe(struct ofr_session *session, uint32_t serial,
                               struct ofr_bytes position, ofr_reply_handler *handler,
                               void *context);
OFR_LOCKED bool ofr_call_invalidate(struct ofr_session *session, const struct ofr_bytes *entries,
                                    size_t count, ofr_reply_handler *handler, void *context);

struct ofr_claim {
    struct ofr_token token;
    struct ofr_bytes key, tags;
    oneflight_duration lease;
};

struct ofr_question {
    struct ofr_bytes position;
    const char *first, *awaited; /* tokens of leases, or "" */
    bool wants_stale;
    double refresh_share;     /* a value in this last share of its TTL will not do */
    struct ofr_bytes damaged; /* the checksum of a record to be discarded, or empty */
};

OFR_LOCKED bool ofr_call_ask(struct ofr_session *session, const struct ofr_claim *claim,
                             const struct ofr_question *question, ofr_reply_handler *handler,
                             void *context);
/* Invalidates the key with this entry. Unless another `writer` has just set the key, it is GRANTED
 * the lease, with the tags that the value is to have in `extra`. A writer of 0 always is. */
OFR_LOCKED bool ofr_call_seize(struct ofr_session *session, const struct ofr_claim *claim,
                               struct ofr_bytes entry, uint64_t writer, ofr_reply_handler *handler,
                               void *context);

struct ofr_answer {
    enum ofr_answer_kind {
        OFR_NO_ANSWER,
        OFR_VALUE,   /* a record, and the ms that it has left */
        OFR_OUTCOME, /* a record that is not kept, and 0 if a write has overtaken its load */
        OFR_GRANTED, /* the epoch and the stamp */
        OFR_TAKEN,   /* the token of the lease to wait for, and the ms that it has left */
        OFR_BARRED   /* the same for a lease whose outcome will be too old for this load */
    } kind;
    struct ofr_bytes bytes;
    long long number;
    bool deleted_foreign;
    struct ofr_bytes extra; /* an expired record, or .data is NULL */
    oneflight_duration expired_for;
};

struct ofr_answer ofr_read_answer(const redisReply *reply);

/* Keeps the answer's `bytes` or its `extra` beyond the handler. The result is for freeReplyObject.
 */
redisReply *ofr_take_answer_bytes(redisReply *reply, bool extra);

OFR_LOCKED void ofr_call_renew(struct ofr_session *session, const struct ofr_claim *claim);
OFR_LOCKED void ofr_call_release(struct ofr_session *session, const struct ofr_claim *claim);

/* Waiters are woken by a message. They ask again this often in case a lease vanishes without. */
#define OFR_POLL_INTERVAL ONEFLIGHT_SECOND

/* As a lifetime: the record is not kept, and the key's present value goes, or stays. */
enum { OFR_DROP_VALUE = 0, OFR_LEAVE_VALUE = -1 };

struct ofr_publication {
    struct ofr_bytes record, added_tags;
    oneflight_duration lifetime;
    oneflight_duration stale_for; /* how much longer Redis keeps it */
    bool missing;
};

enum { OFR_OVERTAKEN = 0, OFR_PUBLISHED = 1, OFR_LEASE_VANISHED = 2 };

OFR_LOCKED bool ofr_call_publish(struct ofr_session *session, const struct ofr_claim *claim,
                                 const struct ofr_publication *publication,
                                 ofr_reply_handler *handler, void *context);

#endif
