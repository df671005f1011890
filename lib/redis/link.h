/* One nonblocking connection with a pipeline of calls. Its owner provides the locking. */
#ifndef OF_REDIS_LINK_H
#define OF_REDIS_LINK_H

#include "base.h"

#include <hiredis.h>
#include <sys/queue.h>

enum { OFR_MAX_ARGUMENTS = 20 };

/* Owns the reply, which is NULL if the call failed. */
typedef void ofr_reply_handler(redisReply *reply, void *context);
typedef void ofr_message_handler(struct ofr_bytes channel, struct ofr_bytes message, void *context);

struct ofr_link {
    redisContext *redis; /* NULL while closed */
    STAILQ_HEAD(, ofr_call) calls;
    bool unflushed;
    unsigned answers;
    int64_t progress_at;
    ofr_message_handler *on_message; /* for a connection that has subscribed */
    void *context;
    char *problem; /* OFR_PROBLEM_SIZE bytes, where failures are described */
};

/* Takes over a blocking connection. */
void ofr_link_open(struct ofr_link *link, redisContext *redis);

/* With `notify`, the calls in progress fail; without, they are forgotten. */
void ofr_link_close(struct ofr_link *link, bool notify);

/* Queues a command. Unless this returns false, for lack of memory, the handler (or NULL) runs once,
 * later. Calls are answered in order, except where Redis has lost the script. */
bool ofr_link_call(struct ofr_link *link, const struct ofr_bytes *arguments, size_t count,
                   ofr_reply_handler *handler, void *context);

/* Each returns false if the connection is of no further use. */
bool ofr_link_flush(struct ofr_link *link);
bool ofr_link_read(struct ofr_link *link);

/* When the oldest call will have waited for `timeout`; FOREVER if there is none. */
int64_t ofr_link_deadline(const struct ofr_link *link, oneflight_duration timeout);

/* The same command on a blocking connection; NULL if that fails. */
redisReply *ofr_blocking_call(redisContext *redis, const struct ofr_bytes *arguments, size_t count);

#endif
