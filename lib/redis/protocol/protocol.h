/* What a tier says to Redis and how it reads the answers: the operations of script.lua, the
 * messages between processes, and the server's errors. It keeps no state of a load or a link. */
#ifndef OF_REDIS_PROTOCOL_H
#define OF_REDIS_PROTOCOL_H

#include "redis/net/connection.h"
#include "redis/protocol/names.h"
#include "redis/net/url.h"

/* One stay of a partition on one server. */
struct ofr_session {
    const struct ofr_names *names;
    struct ofr_connection *connection;
    struct ofr_token id;
    char server[OFR_DIGEST_SIZE]; /* the digest of its run_id, or zeros if that is unknown */
    uint64_t nonce;
};

/* ---- Errors ---- */

enum ofr_error {
    OFR_ERROR_MOVED,     /* the slot is on another node */
    OFR_ERROR_MIGRATING, /* the slot is on its way to one */
    OFR_ERROR_NO_SCRIPT,
    OFR_ERROR_UNFIT,   /* this is not, or not now, a primary that hears every invalidation */
    OFR_ERROR_PASSING, /* a sound primary refuses this command for a while */
    OFR_ERROR_NO_LOGIN,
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

/* A write that changes nothing, so that only the slot's primary accepts it. */
OFR_LOCKED void ofr_send_probe(struct ofr_session *session, ofr_reply_handler *handler,
                               void *context);

/* ---- Operations. As ofr_connection_call. ---- */

/* What `hello` finds out. */
struct ofr_census {
    oneflight_duration epoch_age; /* FOREVER if that is unknown */
    bool peers, strangers; /* subscribers with the same number of partitions, and with another */
};

OFR_LOCKED bool ofr_call_hello(struct ofr_session *session, ofr_reply_handler *handler,
                               void *context);
struct ofr_census ofr_read_census(const redisReply *reply);

struct ofr_claim {
    struct ofr_token token;
    struct ofr_bytes key, tags;
    oneflight_duration lease;
};

struct ofr_question {
    const char *awaited;      /* the token of the lease that was last found taken, or "" */
    double refresh_share;     /* a value in this last share of its TTL will not do */
    struct ofr_bytes damaged; /* the checksum of a record to be discarded, or empty */
};

OFR_LOCKED bool ofr_call_ask(struct ofr_session *session, const struct ofr_claim *claim,
                             const struct ofr_question *question, ofr_reply_handler *handler,
                             void *context);
/* Invalidates the key, and is GRANTED its lease. */
OFR_LOCKED bool ofr_call_seize(struct ofr_session *session, const struct ofr_claim *claim,
                               ofr_reply_handler *handler, void *context);

struct ofr_answer {
    enum {
        OFR_NO_ANSWER,
        OFR_VALUE,   /* a record, and the ms that it has left or less than 0 for no expiry */
        OFR_OUTCOME, /* a record that is not kept */
        OFR_GRANTED, /* the epoch and the stamp */
        OFR_TAKEN    /* the holder's token, and the ms that its lease has left */
    } kind;
    struct ofr_bytes bytes;
    long long number;
    bool deleted_foreign;
};

struct ofr_answer ofr_read_answer(const redisReply *reply);

/* Keeps the answer's bytes beyond the handler. The result is for freeReplyObject. */
redisReply *ofr_take_answer_bytes(redisReply *reply);

OFR_LOCKED void ofr_call_renew(struct ofr_session *session, const struct ofr_claim *claim);
OFR_LOCKED void ofr_call_release(struct ofr_session *session, const struct ofr_claim *claim);

/* Waiters are woken by a message. They ask again this often in case a lease vanishes without. */
#define OFR_POLL_INTERVAL ONEFLIGHT_SECOND

/* As a lifetime: the record is not kept, and the key's present value goes, or stays. */
enum { OFR_DROP_VALUE = 0, OFR_LEAVE_VALUE = -1 };

struct ofr_publication {
    struct ofr_bytes record, added_tags;
    oneflight_duration lifetime;
};

OFR_LOCKED bool ofr_call_publish(struct ofr_session *session, const struct ofr_claim *claim,
                                 const struct ofr_publication *publication,
                                 ofr_reply_handler *handler, void *context);

/* ---- Invalidations ---- */

enum ofr_scope { OFR_KEYS = 'k', OFR_TAG = 't', OFR_EVERYTHING = 'c' };

/* Who is sent its message: every process, none, or those with another number of partitions. */
enum ofr_audience { OFR_TO_ALL, OFR_TO_NONE, OFR_TO_STRANGERS };

/* The names are some keys, or one tag with a NUL behind it, or none. */
OFR_LOCKED bool ofr_call_invalidate(struct ofr_session *session, enum ofr_scope scope,
                                    enum ofr_audience audience, const struct ofr_bytes *names,
                                    size_t count, ofr_reply_handler *handler, void *context);

struct ofr_notice {
    enum ofr_scope scope; /* EVERYTHING for what cannot be understood */
    struct ofr_bytes name;
    const char *sender; /* an id, or NULL */
};

struct ofr_notice ofr_read_notice(struct ofr_bytes message);

#endif
