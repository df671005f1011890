#include "link.h"

#include "script.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

/* A call's time starts anew whenever this many ahead of it have been answered, so that a large
 * batch is not taken for a slow server. */
enum { PROGRESS_STEP = 128 };

struct ofr_call {
    STAILQ_ENTRY(ofr_call) next;
    int64_t sent_at;
    ofr_reply_handler *handler;
    void *context;
    char *command; /* kept for a second try */
    size_t size;
    bool repeated;
};

static char *format(const struct ofr_bytes *arguments, size_t count, size_t *size)
{
    const char *data[OFR_MAX_ARGUMENTS];
    size_t sizes[OFR_MAX_ARGUMENTS];
    for (size_t i = 0; i < count; i++) {
        data[i] = arguments[i].data;
        sizes[i] = arguments[i].size;
    }
    char *command;
    long long length = redisFormatCommandArgv(&command, (int)count, data, sizes);
    *size = (size_t)length;
    return length < 0 ? NULL : command;
}

redisReply *ofr_blocking_call(redisContext *redis, const struct ofr_bytes *arguments, size_t count)
{
    size_t size;
    void *reply = NULL;
    char *command = format(arguments, count, &size);
    if (command && redisAppendFormattedCommand(redis, command, size) == REDIS_OK)
        redisGetReply(redis, &reply);
    redisFreeCommand(command);
    return reply;
}

void ofr_link_open(struct ofr_link *link, redisContext *redis)
{
    fcntl(redis->fd, F_SETFL, fcntl(redis->fd, F_GETFL) | O_NONBLOCK);
    redis->flags &= ~REDIS_BLOCK; /* hiredis then takes EAGAIN in its stride */
    link->redis = redis;
    link->unflushed = false;
    STAILQ_INIT(&link->calls);
}

static void free_call(struct ofr_call *call)
{
    redisFreeCommand(call->command);
    free(call);
}

static void end_call(struct ofr_call *call, redisReply *reply)
{
    if (call->handler)
        call->handler(reply, call->context);
    else
        freeReplyObject(reply);
    free_call(call);
}

static struct ofr_call *pop_call(struct ofr_link *link)
{
    struct ofr_call *call = STAILQ_FIRST(&link->calls);
    if (call)
        STAILQ_REMOVE_HEAD(&link->calls, next);
    return call;
}

void ofr_link_close(struct ofr_link *link, bool notify)
{
    if (!link->redis)
        return;
    redisFree(link->redis);
    link->redis = NULL;
    for (struct ofr_call *call; (call = pop_call(link));) {
        if (!notify)
            call->handler = NULL;
        end_call(call, NULL);
    }
}

static bool send_call(struct ofr_link *link, struct ofr_call *call)
{
    if (redisAppendFormattedCommand(link->redis, call->command, call->size) != REDIS_OK)
        return false;
    STAILQ_INSERT_TAIL(&link->calls, call, next);
    link->unflushed = true;
    return true;
}

bool ofr_link_call(struct ofr_link *link, const struct ofr_bytes *arguments, size_t count,
                   ofr_reply_handler *handler, void *context)
{
    struct ofr_call *call = malloc(sizeof *call);
    if (!call)
        return false;
    *call = (struct ofr_call){.sent_at = ofr_now(), .handler = handler, .context = context};
    call->command = format(arguments, count, &call->size);
    if (call->command && send_call(link, call))
        return true;
    free_call(call);
    return false;
}

static bool broken(struct ofr_link *link, const char *why)
{
    snprintf(link->problem, OFR_PROBLEM_SIZE, "lost the connection to Redis: %s", why);
    return false;
}

bool ofr_link_flush(struct ofr_link *link)
{
    int done = 1;
    if (link->unflushed && redisBufferWrite(link->redis, &done) != REDIS_OK)
        return broken(link, link->redis->errstr);
    link->unflushed = !done;
    return true;
}

/* SCRIPT FLUSH can come at any time. */
static bool repeat_with_script(struct ofr_link *link, struct ofr_call *call)
{
    struct ofr_bytes load[] = {ofr_text("SCRIPT"), ofr_text("LOAD"), ofr_script_source()};
    call->repeated = true;
    return ofr_link_call(link, load, 3, NULL, NULL) && send_call(link, call);
}

/* Most errors, such as a full server's, fail one call. These say that the keys live elsewhere now,
 * or that the subscription may not be getting its messages. */
static bool ends_connection(const struct ofr_link *link, const char *error)
{
    return link->on_message || ofr_starts_with(error, "MOVED ") || strstr(error, "READONLY ") ||
           ofr_starts_with(error, "CLUSTERDOWN ") || ofr_starts_with(error, "NOAUTH ");
}

static void note_error(struct ofr_link *link, const char *error)
{
    snprintf(link->problem, OFR_PROBLEM_SIZE, "Redis answered: %s", error);
}

/* A call whose error ends the connection stays, to fail with the others when that is closed. */
static bool answer(struct ofr_link *link, redisReply *reply)
{
    bool failed = reply->type == REDIS_REPLY_ERROR;
    if (STAILQ_EMPTY(&link->calls) || (failed && ends_connection(link, reply->str))) {
        note_error(link, failed ? reply->str : "a command that was never sent");
        freeReplyObject(reply);
        return false;
    }
    struct ofr_call *call = pop_call(link);
    if (++link->answers % PROGRESS_STEP == 0)
        link->progress_at = ofr_now();
    if (!failed) {
        end_call(call, reply);
        return true;
    }
    if (!ofr_starts_with(reply->str, "NOSCRIPT ") || call->repeated ||
        !repeat_with_script(link, call)) {
        note_error(link, reply->str);
        end_call(call, NULL);
    }
    freeReplyObject(reply);
    return true;
}

static bool is_message(const redisReply *reply)
{
    if (reply->type != REDIS_REPLY_ARRAY || reply->elements != 3)
        return false;
    for (size_t i = 0; i < 3; i++)
        if (reply->element[i]->type != REDIS_REPLY_STRING)
            return false;
    return strcmp(reply->element[0]->str, "message") == 0;
}

bool ofr_link_read(struct ofr_link *link)
{
    if (redisBufferRead(link->redis) != REDIS_OK)
        return broken(link, link->redis->errstr);
    for (;;) {
        void *next = NULL;
        if (redisGetReplyFromReader(link->redis, &next) != REDIS_OK)
            return broken(link, link->redis->errstr);
        redisReply *reply = next;
        if (!reply)
            return true;
        if (link->on_message && is_message(reply)) {
            redisReply **parts = reply->element;
            link->on_message((struct ofr_bytes){parts[1]->str, parts[1]->len},
                             (struct ofr_bytes){parts[2]->str, parts[2]->len}, link->context);
            freeReplyObject(reply);
        } else if (!answer(link, reply)) {
            return false;
        }
    }
}

int64_t ofr_link_deadline(const struct ofr_link *link, oneflight_duration timeout)
{
    const struct ofr_call *oldest = STAILQ_FIRST(&link->calls);
    if (!oldest)
        return ONEFLIGHT_FOREVER;
    return (oldest->sent_at > link->progress_at ? oldest->sent_at : link->progress_at) + timeout;
}
