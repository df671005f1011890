/* Sends the calls of one connection, and matches the replies to them. */
#include "redis/net/connection.h"

#include <assert.h>

enum {
    CHUNK = 64 << 10, /* for each read or write; more than a TLS record */
    CHUNKS_PER_TURN = 8,
    MAX_WORDS = 4,
    /* The oldest call's time starts anew whenever this many bytes have got through, an answer
     * counting for ANSWER_WEIGHT. So neither a long line nor a large value looks like a slow
     * server. */
    PROGRESS_STEP = 64 << 10,
    ANSWER_WEIGHT = 512,
    /* The window narrows when a large value passes, and widens with each small answer. */
    NARROW_WINDOW = 16,
    WIDE_WINDOW = 128
};

struct call {
    struct of_link link;
    int64_t queued_at;
    ofr_reply_handler *handler;
    void *context;
    char *command; /* kept for a second try */
    size_t size;
    bool repeated, query;
    enum { NO_FETCH, FETCH_HELD, FETCH_OUT } fetch;
};

/* Only the loop's thread uses it, and never across a call of a handler. */
static char chunk[CHUNK] OF_GUARDED_BY(ofr_loop_lock);

static struct call *first_call(const struct of_link *calls)
{
    return of_list_empty(calls) ? NULL : OF_CONTAINER(calls->next, struct call, link);
}

static struct call *oldest_call(const struct ofr_connection *connection)
{
    struct call *call = first_call(&connection->unanswered);
    return call ? call : first_call(&connection->unwritten);
}

bool ofr_connection_idle(const struct ofr_connection *connection)
{
    return !oldest_call(connection);
}

struct ofr_problem ofr_connection_last_words(const struct ofr_connection *connection)
{
    struct ofr_problem name = {0};
    const struct call *call = oldest_call(connection);
    if (call && connection->stream.hung_up)
        sscanf(call->command, "*%*[0-9] $%*[0-9] %15s", name.text);
    return name;
}

static void free_call(struct call *call)
{
    redisFreeCommand(call->command);
    free(call);
}

static void end_call(struct call *call, redisReply *reply)
{
    if (call->handler)
        call->handler(reply, call->context);
    free_call(call);
}

/* ---- Connecting and closing ---- */

/* The failure is reported from the loop. */
OFR_LOCKED static void break_off(struct ofr_connection *connection, const char *why)
{
    if (why)
        connection->stream.problem = ofr_problem(false, "%s", why);
    connection->broken = true;
    ofr_timer_set(&connection->timer, 0);
}

OFR_LOCKED static void try_addresses(struct ofr_connection *connection)
{
    for (; connection->attempt < connection->addresses.count; connection->attempt++) {
        if (ofr_stream_open(&connection->stream, &connection->addresses.list[connection->attempt],
                            &connection->transport->tls, connection->node.host)) {
            connection->progress_at = ofr_now();
            ofr_timer_set(&connection->timer, 0);
            return;
        }
    }
    break_off(connection, NULL);
}

OFR_LOCKED static void on_resolved(const struct ofr_addresses *addresses, const char *error,
                                   void *context)
{
    struct ofr_connection *connection = context;
    connection->lookup = NULL;
    connection->addresses = *addresses;
    if (error)
        break_off(connection, error);
    else
        try_addresses(connection);
}

OFR_LOCKED static bool prepare(struct ofr_connection *connection, const struct ofr_node *node)
{
    assert(!connection->open);
    connection->open = true;
    connection->established = connection->broken = connection->stream.hung_up = false;
    connection->attempt = connection->written = connection->fetches = 0;
    connection->window = NARROW_WINDOW;
    connection->node = *node;
    connection->reader = redisReaderCreate();
    if (!connection->reader)
        break_off(connection, "out of memory");
    return connection->reader;
}

void ofr_connection_open(struct ofr_connection *connection, const struct ofr_node *node)
{
    if (!prepare(connection, node))
        return;
    if (ofr_resolve_at_once(node, &connection->addresses))
        try_addresses(connection);
    else if (!(connection->lookup = ofr_lookup_begin(node, on_resolved, connection)))
        break_off(connection, "out of memory");
}

void ofr_connection_open_beside(struct ofr_connection *connection,
                                const struct ofr_connection *other)
{
    assert(other->open && other->established);
    connection->addresses.list[0] = other->addresses.list[other->attempt];
    connection->addresses.count = 1;
    if (prepare(connection, &other->node))
        try_addresses(connection);
}

OFR_LOCKED static void release(struct ofr_connection *connection, bool notify)
{
    connection->open = false;
    connection->closes++;
    ofr_stream_close(&connection->stream);
    if (connection->reader)
        redisReaderFree(connection->reader);
    connection->reader = NULL;

    struct of_link calls; /* apart, since a handler may open the connection again */
    of_list_init(&calls);
    for (struct call *call; (call = oldest_call(connection));) {
        of_unlink(&call->link);
        of_list_append(&calls, &call->link);
        call->handler = notify ? call->handler : NULL;
    }
    for (struct of_link *link; (link = of_list_pop(&calls));)
        end_call(OF_CONTAINER(link, struct call, link), NULL);
}

void ofr_connection_close(struct ofr_connection *connection)
{
    if (connection->lookup)
        ofr_lookup_cancel(connection->lookup);
    connection->lookup = NULL;
    ofr_timer_set(&connection->timer, ONEFLIGHT_FOREVER);
    release(connection, true);
}

void ofr_connection_disown(struct ofr_connection *connection)
{
    ofr_stream_disown(&connection->stream);
}

void ofr_connection_discard(struct ofr_connection *connection)
{
    release(connection, false);
}

OFR_LOCKED static void fail(struct ofr_connection *connection)
{
    const struct ofr_problem *cause = &connection->stream.problem;
    if (!connection->established && !connection->broken && !cause->lasting &&
        connection->attempt + 1 < connection->addresses.count) {
        ofr_stream_close(&connection->stream);
        connection->attempt++;
        try_addresses(connection);
        return;
    }
    const char *what =
        connection->established ? "lost the connection to Redis" : "cannot connect to Redis";
    struct ofr_problem problem =
        ofr_node_problem(&connection->node, cause->lasting, what, cause->text);
    connection->events->failed(connection, &problem);
}

/* ---- Writing ---- */

OFR_LOCKED static void enqueue(struct ofr_connection *connection, struct call *call)
{
    call->queued_at = ofr_now();
    of_list_append(&connection->unwritten, &call->link);
    ofr_timer_advance(&connection->timer, 0);
}

bool ofr_connection_call(struct ofr_connection *connection, const struct ofr_bytes *arguments,
                         size_t count, ofr_reply_handler *handler, void *context)
{
    if (!connection->open)
        return false;
    struct call *call = calloc(1, sizeof *call);
    const char **data = malloc(count * sizeof *data);
    size_t *sizes = malloc(count * sizeof *sizes);
    long long length = -1;
    if (call && data && sizes) {
        for (size_t i = 0; i < count; i++) {
            data[i] = arguments[i].data;
            sizes[i] = arguments[i].size;
        }
        length = redisFormatCommandArgv(&call->command, (int)count, data, sizes);
    }
    free(data);
    free(sizes);
    if (length < 0) {
        free(call);
        return false;
    }
    call->size = (size_t)length;
    call->handler = handler;
    call->context = context;
    enqueue(connection, call);
    return true;
}

void ofr_connection_mark_fetch(struct ofr_connection *connection)
{
    OF_CONTAINER(connection->unwritten.prev, struct call, link)->fetch = FETCH_HELD;
}

/* A write that would have blocked has to be repeated with the same bytes, which is a chunk at most.
 */
void ofr_connection_hasten(struct ofr_connection *connection)
{
    struct of_link *latest = connection->unwritten.prev, *place = connection->unwritten.next;
    for (size_t size = 0; place != latest && size < connection->written + CHUNK;
         place = place->next) {
        const struct call *call = OF_CONTAINER(place, struct call, link);
        if (call->fetch == FETCH_HELD)
            break;
        size += call->size;
    }
    if (place != latest) {
        of_unlink(latest);
        of_list_append(place, latest);
    }
}

void ofr_connection_mark_query(struct ofr_connection *connection)
{
    if (!connection->broken)
        OF_CONTAINER(connection->unwritten.prev, struct call, link)->query = true;
}

void ofr_connection_say(struct ofr_connection *connection, const char *const *words,
                        ofr_reply_handler *handler, void *context)
{
    struct ofr_bytes arguments[MAX_WORDS];
    size_t count = 0;
    do {
        assert(count < MAX_WORDS);
        arguments[count] = ofr_text(words[count]);
    } while (words[++count]);
    if (connection->open && !ofr_connection_call(connection, arguments, count, handler, context))
        break_off(connection, "out of memory");
}

static void note_progress(struct ofr_connection *connection, size_t bytes)
{
    connection->progress += bytes;
    if (connection->progress >= PROGRESS_STEP) {
        connection->progress = 0;
        connection->progress_at = ofr_now();
    }
}

/* Fills the chunk with what is to be written next. */
OFR_LOCKED static size_t gather(struct ofr_connection *connection)
{
    size_t size = 0, skip = connection->written;
    OF_LIST_EACH (link, &connection->unwritten) {
        struct call *call = OF_CONTAINER(link, struct call, link);
        if (call->fetch == FETCH_HELD) {
            if (connection->fetches >= connection->window)
                break;
            connection->fetches++;
            call->fetch = FETCH_OUT;
            call->queued_at = ofr_now();
        }
        size_t part = call->size - skip < CHUNK - size ? call->size - skip : CHUNK - size;
        memcpy(chunk + size, call->command + skip, part);
        size += part;
        skip = 0;
        if (size == CHUNK)
            break;
    }
    return size;
}

/* Bytes behind an unanswered call are no progress: they may only be filling the kernel's buffer. */
static void mark_written(struct ofr_connection *connection, size_t size)
{
    connection->established = true;
    if (of_list_empty(&connection->unanswered))
        note_progress(connection, size);
    connection->written += size;
    for (struct call *call;
         (call = first_call(&connection->unwritten)) && connection->written >= call->size;) {
        connection->written -= call->size;
        of_unlink(&call->link);
        of_list_append(&connection->unanswered, &call->link);
    }
}

OFR_LOCKED static bool write_some(struct ofr_connection *connection)
{
    struct ofr_stream *stream = &connection->stream;
    ssize_t size = 1;
    for (size_t total = 0; total < CHUNKS_PER_TURN * CHUNK && size > 0; total += (size_t)size) {
        size_t gathered = gather(connection);
        size = gathered ? ofr_stream_write(stream, chunk, gathered) : 0;
        if (size > 0)
            mark_written(connection, (size_t)size);
    }
    bool more = size > 0 && !of_list_empty(&connection->unwritten);
    ofr_watch_writable(&stream->watch, more || stream->wants_room);
    return size >= 0;
}

/* ---- Reading ---- */

static bool is_message(const redisReply *reply)
{
    if (reply->type != REDIS_REPLY_ARRAY || reply->elements != 3)
        return false;
    for (size_t i = 0; i < 3; i++)
        if (reply->element[i]->type != REDIS_REPLY_STRING)
            return false;
    return strcmp(reply->element[0]->str, "message") == 0;
}

static void adjust_window(struct ofr_connection *connection, struct call *call,
                          const redisReply *reply)
{
    size_t size = call->size;
    for (size_t i = 0; i < reply->elements; i++)
        size += reply->element[i]->len;
    if (size > CHUNK)
        connection->window = NARROW_WINDOW;
    else if (connection->window < WIDE_WINDOW)
        connection->window++;
    if (call->fetch == FETCH_OUT) {
        connection->fetches--;
        call->fetch = FETCH_HELD; /* in case it is sent again */
    }
}

OFR_LOCKED static void dispatch(struct ofr_connection *connection, redisReply *reply)
{
    const struct ofr_connection_events *events = connection->events;
    if (events->message && is_message(reply)) {
        redisReply **parts = reply->element;
        events->message(connection, (struct ofr_bytes){parts[1]->str, parts[1]->len},
                        (struct ofr_bytes){parts[2]->str, parts[2]->len});
        return;
    }
    struct of_link *link = of_list_pop(&connection->unanswered);
    if (!link) {
        break_off(connection, ofr_is_error(reply) ? reply->str : "it answered what was not asked");
        return;
    }
    struct call *call = OF_CONTAINER(link, struct call, link);
    note_progress(connection, call->size + ANSWER_WEIGHT);
    adjust_window(connection, call, reply);
    if (ofr_is_error(reply) && !call->query && events->error &&
        events->error(connection, reply->str) && !call->repeated) {
        call->repeated = true;
        enqueue(connection, call);
    } else {
        end_call(call, reply);
    }
}

/* False if the connection has been closed or broken meanwhile. */
OFR_LOCKED static bool parse(struct ofr_connection *connection, size_t size)
{
    unsigned closes = connection->closes;
    redisReaderFeed(connection->reader, chunk, size); /* its failure shows below */
    while (connection->closes == closes && !connection->broken) {
        void *reply = NULL;
        if (redisReaderGetReply(connection->reader, &reply) != REDIS_OK)
            break_off(connection, connection->reader->errstr);
        else if (!reply)
            return true;
        else
            dispatch(connection, reply);
        freeReplyObject(reply);
    }
    return false;
}

/* False if the connection has failed or been closed. */
OFR_LOCKED static bool read_some(struct ofr_connection *connection)
{
    for (int turn = 0; turn < CHUNKS_PER_TURN; turn++) {
        ssize_t size = ofr_stream_read(&connection->stream, chunk, CHUNK);
        if (size < 0) {
            fail(connection);
            return false;
        }
        note_progress(connection, (size_t)size);
        if (size > 0 && !parse(connection, (size_t)size))
            return false;
        if (size < SSL3_RT_MAX_PLAIN_LENGTH) /* likely all; epoll tells of any more */
            break;
    }
    return true;
}

/* ---- Events ---- */

static int64_t deadline_of(const struct ofr_connection *connection)
{
    const struct call *oldest = oldest_call(connection);
    return oldest ? of_later(oldest->queued_at, connection->progress_at) +
                        connection->transport->timeout
                  : ONEFLIGHT_FOREVER;
}

/* Only a look at the socket after the deadline shows that Redis is late, and not this process. */
OFR_LOCKED static void serve(struct ofr_connection *connection, bool readable)
{
    if (connection->broken) {
        fail(connection);
        return;
    }
    if (connection->lookup)
        return;
    int64_t now = ofr_now();
    if ((readable || now >= deadline_of(connection)) && !read_some(connection))
        return;
    if (!write_some(connection)) {
        /* A server that hangs up may have said why, as with a TLS alert. */
        if (!connection->established || read_some(connection))
            fail(connection);
    } else if (now >= deadline_of(connection)) {
        connection->stream.problem = ofr_problem(
            false, "no answer within the timeout%s",
            connection->stream.tls && !connection->established ? "; does it speak TLS?" : "");
        fail(connection);
    } else {
        ofr_timer_set(&connection->timer, deadline_of(connection));
    }
}

OFR_LOCKED static void on_ready(struct ofr_watch *watch)
{
    serve(OF_CONTAINER(watch, struct ofr_connection, stream.watch), true);
}

OFR_LOCKED static void on_timer(struct ofr_timer *timer)
{
    serve(OF_CONTAINER(timer, struct ofr_connection, timer), false);
}

void ofr_connection_init(struct ofr_connection *connection, const struct ofr_transport *transport,
                         const struct ofr_connection_events *events, void *owner)
{
    *connection = (struct ofr_connection){.transport = transport,
                                          .events = events,
                                          .owner = owner,
                                          .stream.watch = {.fd = -1, .ready = on_ready},
                                          .timer.fire = on_timer};
    of_list_init(&connection->unwritten);
    of_list_init(&connection->unanswered);
}
