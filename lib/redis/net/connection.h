/* One connection to a server, with a pipeline of calls. hiredis writes and parses the protocol. */
#ifndef OF_REDIS_CONNECTION_H
#define OF_REDIS_CONNECTION_H

#include "redis/net/resolver.h"

#include <hiredis.h>

/* `reply` may be an error, and is NULL if the connection was closed first. It is freed afterwards,
 * but for an element that the handler has replaced with NULL. */
typedef void ofr_reply_handler(redisReply *reply, void *context);

struct ofr_connection;

/* What a connection tells its owner, on the loop's thread or a worker's and never from within one
 * of the functions below. Any of them, and any handler, may close the connection or open it anew.
 */
struct ofr_connection_events {
    /* It is of no further use, and the owner has to close it. */
    void (*failed)(struct ofr_connection *connection, const struct ofr_problem *problem);
    /* Optional. Sees an error ahead of the call's handler. True has the call sent once more. */
    bool (*error)(struct ofr_connection *connection, const char *error);
    /* For a connection that subscribes. */
    void (*message)(struct ofr_connection *connection, struct ofr_bytes channel,
                    struct ofr_bytes message);
};

/* What all connections of a tier have in common. */
struct ofr_transport {
    struct ofr_tls tls;
    oneflight_duration timeout;
};

struct ofr_connection {
    const struct ofr_transport *transport;
    const struct ofr_connection_events *events;
    void *owner;

    bool open;
    unsigned closes; /* so that a loop over replies notices what a handler has done */
    struct ofr_node node;
    struct ofr_lookup *lookup;
    struct ofr_addresses addresses;
    size_t attempt;   /* which of them is in use */
    bool established; /* a byte has been sent, so no other address may be tried */
    bool broken;      /* the stream's problem has yet to be reported */
    struct ofr_stream stream;
    redisReader *reader;

    struct of_link unwritten, unanswered; /* calls */
    size_t written;                       /* of the first unwritten one */
    size_t fetches, window; /* how many fetches are let out and unanswered, and may be */
    size_t progress;
    int64_t progress_at;
    struct ofr_timer timer;
};

void ofr_connection_init(struct ofr_connection *connection, const struct ofr_transport *transport,
                         const struct ofr_connection_events *events, void *owner);

/* Calls can be made at once. */
OFR_LOCKED void ofr_connection_open(struct ofr_connection *connection, const struct ofr_node *node);

/* To the very address that `other` has reached, whatever else its name resolves to. */
OFR_LOCKED void ofr_connection_open_beside(struct ofr_connection *connection,
                                           const struct ofr_connection *other);

/* The handlers of its calls run. It may be closed already. */
OFR_LOCKED void ofr_connection_close(struct ofr_connection *connection);

/* In a new child: closes the socket and no more. The connection has to be discarded next, which is
 * best left until the child shows that it will not just exec. No handler runs. */
OFR_LOCKED void ofr_connection_disown(struct ofr_connection *connection);
OFR_LOCKED void ofr_connection_discard(struct ofr_connection *connection);

/* Queues a command. The handler, if any, runs once, later; unless this gives false because the
 * connection is closed or memory is short. */
OFR_LOCKED bool ofr_connection_call(struct ofr_connection *connection,
                                    const struct ofr_bytes *arguments, size_t count,
                                    ofr_reply_handler *handler, void *context);

/* Marks the latest call as one whose answer may be large. Redis runs all the commands that it has
 * read before it answers any, so only a few of these are let out at a time. */
OFR_LOCKED void ofr_connection_mark_fetch(struct ofr_connection *connection);

/* Moves the latest call ahead of those that the socket has not been offered yet. */
OFR_LOCKED void ofr_connection_hasten(struct ofr_connection *connection);

/* Marks the latest call as one whose error is for its handler alone. */
OFR_LOCKED void ofr_connection_mark_query(struct ofr_connection *connection);

/* As ofr_connection_call, for words that end with NULL. A lack of memory fails the connection, so
 * that the caller need not check. */
OFR_LOCKED void ofr_connection_say(struct ofr_connection *connection, const char *const *words,
                                   ofr_reply_handler *handler, void *context);
#define OFR_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* After a failure: the command at which the server has hung up, or "" if it did not. */
OFR_LOCKED struct ofr_problem ofr_connection_last_words(const struct ofr_connection *connection);

/* Whether no call is waiting for its answer. */
OFR_LOCKED bool ofr_connection_idle(const struct ofr_connection *connection);

static inline bool ofr_is_error(const redisReply *reply)
{
    return reply && reply->type == REDIS_REPLY_ERROR;
}

#endif
