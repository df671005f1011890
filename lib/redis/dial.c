#include "dial.h"

#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>

enum { MAX_REDIRECTS = 3 };

struct attempt {
    struct ofr_dial *dial;
    char host[NI_MAXHOST];
    int port;
    bool redirected;
};

static bool fail(struct attempt *attempt, const char *step, const char *why)
{
    char port[16] = "";
    if (attempt->port)
        snprintf(port, sizeof port, ":%d", attempt->port);
    snprintf(attempt->dial->problem, OFR_PROBLEM_SIZE, "cannot %.30s Redis at %.80s%.6s: %.120s",
             step, attempt->host, port, why);
    return false;
}

/* "MOVED <slot> <host>:<port>" names the node of a cluster that has the fleet's slot. An empty host
 * stands for the present one. */
static void redirect(struct attempt *attempt, const char *error)
{
    const char *host = strrchr(error, ' ') + 1, *colon = strrchr(host, ':');
    int port = colon ? ofr_parse_number(colon + 1, colon + strlen(colon), 65535) : -1;
    if (port <= 0 || (colon == host && !attempt->port))
        return;
    if (colon != host)
        snprintf(attempt->host, sizeof attempt->host, "%.*s", (int)(colon - host), host);
    attempt->port = port;
    attempt->redirected = true;
}

/* Errors that a sound server gives for a while, or that a failover ends. */
static bool is_passing(const char *error)
{
    static const char *const signs[] = {"LOADING ",    "BUSY ",     "READONLY ",   "MOVED ",
                                        "ASK ",        "TRYAGAIN ", "OOM ",        "CLUSTERDOWN ",
                                        "MASTERDOWN ", "MISCONF ",  "NOREPLICAS ", "max number of"};
    for (size_t i = 0; i < sizeof signs / sizeof *signs; i++)
        if (strstr(error, signs[i]))
            return true;
    return false;
}

/* Frees the reply, and says whether it was a success. `rejection` replaces the server's words. */
static bool check(struct attempt *attempt, redisContext *redis, redisReply *reply, const char *step,
                  const char *rejection)
{
    if (!reply) {
        bool late = redis->err == REDIS_ERR_IO && errno == EAGAIN;
        return fail(attempt, step,
                    late         ? "no answer within the timeout"
                    : redis->err ? redis->errstr
                                 : "out of memory");
    }
    bool good = reply->type != REDIS_REPLY_ERROR;
    if (!good) {
        attempt->dial->refused = !is_passing(reply->str);
        if (rejection && !attempt->dial->refused)
            rejection = "it is not ready";
        fail(attempt, step, rejection ? rejection : reply->str);
        if (ofr_starts_with(reply->str, "MOVED "))
            redirect(attempt, reply->str);
    }
    freeReplyObject(reply);
    return good;
}

static bool log_in(struct attempt *attempt, redisContext *redis)
{
    const struct ofr_address *address = attempt->dial->address;
    if (!address->user && !address->password)
        return true;
    const char *password = address->password ? address->password : "";
    redisReply *reply = address->user ? redisCommand(redis, "AUTH %s %s", address->user, password)
                                      : redisCommand(redis, "AUTH %s", password);
    /* Some errors quote the command, password and all. */
    return check(attempt, redis, reply, "log in to", "it rejects the user or password");
}

static bool open_connection(struct attempt *attempt, redisContext **connection)
{
    struct timespec span = ofr_timespec(attempt->dial->timeout);
    struct timeval timeout = {span.tv_sec, span.tv_nsec / 1000};
    redisContext *redis = attempt->port
                              ? redisConnectWithTimeout(attempt->host, attempt->port, timeout)
                              : redisConnectUnixWithTimeout(attempt->host, timeout);
    *connection = redis;
    if (!redis || redis->err || redisSetTimeout(redis, timeout) != REDIS_OK)
        return fail(attempt, "connect to", redis ? redis->errstr : "out of memory");
    fcntl(redis->fd, F_SETFD, FD_CLOEXEC);
    return log_in(attempt, redis);
}

static bool select_database(struct attempt *attempt, redisContext *redis)
{
    int database = attempt->dial->address->database;
    return database == 0 || check(attempt, redis, redisCommand(redis, "SELECT %d", database),
                                  "select the database of", NULL);
}

/* INFO is often denied. The server then stays unknown, and a restart goes unnoticed. */
static bool identify_server(struct attempt *attempt, redisContext *redis)
{
    struct ofr_script *script = &attempt->dial->script;
    memset(script->server, 0, sizeof script->server);
    redisReply *reply = redisCommand(redis, "INFO server");
    if (!reply || (reply->type == REDIS_REPLY_ERROR && is_passing(reply->str)))
        return check(attempt, redis, reply, "use", NULL);
    const char *id = reply->type == REDIS_REPLY_STRING ? strstr(reply->str, "run_id:") : NULL;
    if (id)
        ofr_digest(script->server, (struct ofr_bytes){id, strcspn(id, "\r\n")});
    freeReplyObject(reply);
    return true;
}

static bool load_script(struct attempt *attempt, redisContext *redis)
{
    struct ofr_script *script = &attempt->dial->script;
    struct ofr_bytes source = ofr_script_source();
    /* Without a login, Redis answers a command this long by hanging up. This gets its reason. */
    if (!check(attempt, redis, redisCommand(redis, "PING"), "use", NULL))
        return false;
    redisReply *reply = redisCommand(redis, "SCRIPT LOAD %b", source.data, source.size);
    if (reply && reply->type == REDIS_REPLY_STRING)
        snprintf(script->sha, sizeof script->sha, "%s", reply->str);
    if (!check(attempt, redis, reply, "load the script into", NULL))
        return false;
    script->nonce = ofr_random();
    reply = ofr_script_blocking_call(script, redis, &(struct ofr_operation){.name = "hello"});
    return check(attempt, redis, reply, "run the script on", NULL);
}

static bool subscribe(struct attempt *attempt, redisContext *redis, const char *name)
{
    const char *channels = attempt->dial->script.names->channels;
    return check(attempt, redis, redisCommand(redis, "SUBSCRIBE %s%s", channels, name),
                 "subscribe to", NULL);
}

/* The inbox is first, since it is silent: a message cannot be taken for the second confirmation. */
static bool connect_both(struct attempt *attempt)
{
    struct ofr_dial *dial = attempt->dial;
    return open_connection(attempt, &dial->commands) && select_database(attempt, dial->commands) &&
           identify_server(attempt, dial->commands) && load_script(attempt, dial->commands) &&
           open_connection(attempt, &dial->messages) &&
           subscribe(attempt, dial->messages, dial->inbox) &&
           subscribe(attempt, dial->messages, "all");
}

bool ofr_dial(struct ofr_dial *dial)
{
    struct attempt attempt = {.dial = dial, .port = dial->address->port, .redirected = true};
    snprintf(attempt.host, sizeof attempt.host, "%s", dial->address->host);
    for (int hops = 0; attempt.redirected && hops <= MAX_REDIRECTS; hops++) {
        attempt.redirected = false;
        dial->commands = dial->messages = NULL;
        if (connect_both(&attempt))
            return true;
        redisFree(dial->commands);
        redisFree(dial->messages);
    }
    return false;
}
