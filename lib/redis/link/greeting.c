#include "redis/link/greeting.h"

/* Whether to go on. */
OFR_LOCKED static bool check(struct ofr_greeting *greeting, const redisReply *reply,
                             const char *what)
{
    if (!ofr_is_error(reply))
        return reply;
    struct ofr_problem problem = ofr_refusal(greeting->session->connection, what, reply->str);
    greeting->done(greeting, &problem, reply->str);
    return false;
}

OFR_LOCKED static void on_login(redisReply *reply, void *context)
{
    struct ofr_greeting *greeting = context;
    if (ofr_is_error(reply)) {
        struct ofr_problem problem = ofr_login_refusal(greeting->session->connection, reply->str);
        greeting->done(greeting, &problem, "");
    }
}

OFR_LOCKED static void on_selected(redisReply *reply, void *context)
{
    check(context, reply, "cannot select the database of Redis");
}

OFR_LOCKED static void on_loaded(redisReply *reply, void *context)
{
    check(context, reply, "cannot load the script into Redis");
}

/* A primary that refuses writes for now still has shared values to take and messages to hear. */
OFR_LOCKED static void on_hello(redisReply *reply, void *context)
{
    struct ofr_greeting *greeting = context;
    enum ofr_error meaning = ofr_is_error(reply) ? ofr_classify(reply->str) : OFR_ERROR_OTHER;
    greeting->migrating = meaning == OFR_ERROR_MIGRATING;
    if (greeting->migrating || meaning == OFR_ERROR_PASSING ||
        check(greeting, reply, "cannot run the script on Redis")) {
        greeting->census = ofr_read_census(reply);
        greeting->done(greeting, NULL, "");
    }
}

/* A server that is no cluster, or denies the command, is not asked again. */
OFR_LOCKED static void on_slots(redisReply *reply, void *context)
{
    struct ofr_greeting *greeting = context;
    if (ofr_is_error(reply))
        greeting->cluster = false;
    else if (reply)
        ofr_topology_learn(greeting->topology, reply, &greeting->session->connection->node);
}

void ofr_learn_nodes(struct ofr_greeting *greeting)
{
    if (greeting->cluster && !greeting->topology->url->master_name)
        ofr_connection_say(greeting->session->connection, OFR_WORDS("CLUSTER", "SLOTS"), on_slots,
                           greeting);
}

/* The script waits for the first answers because Redis hangs up on so long a command from a client
 * that has not logged in, and would give no reason. */
OFR_LOCKED static void go_on(struct ofr_greeting *greeting)
{
    struct ofr_session *session = greeting->session;
    greeting->asked_at = ofr_now();
    ofr_learn_nodes(greeting);
    ofr_send_script(session->connection, on_loaded, greeting);
    if (!ofr_call_hello(session, on_hello, greeting)) {
        struct ofr_problem problem = ofr_problem(false, "no memory for a command to Redis");
        greeting->done(greeting, &problem, "");
    }
}

/* The uptime is in whole seconds, on a clock that the server reads ten times a second. */
static int64_t started_at(const char *info, int64_t asked_at)
{
    static const char field[] = "uptime_in_seconds:";
    const char *found = strstr(info, field);
    long long seconds = found ? strtoll(found + strlen(field), NULL, 10) : -1;
    return seconds < 0 || seconds > INT32_MAX
               ? 0
               : asked_at - seconds * ONEFLIGHT_SECOND - 1200 * ONEFLIGHT_MILLISECOND;
}

/* INFO is often denied. The server then stays unknown, and a restart goes unnoticed. */
OFR_LOCKED static void on_info(redisReply *reply, void *context)
{
    struct ofr_greeting *greeting = context;
    bool denied = ofr_is_error(reply) && ofr_classify(reply->str) == OFR_ERROR_OTHER;
    if (!denied && !check(greeting, reply, "cannot use Redis"))
        return;
    const char *info = reply->type == REDIS_REPLY_STRING ? reply->str : "";
    const char *id = strstr(info, "run_id:");
    if (id)
        ofr_digest(greeting->session->server, (struct ofr_bytes){id, strcspn(id, "\r\n")});
    greeting->started_at = id ? started_at(info, greeting->asked_at) : 0;
    greeting->cluster = denied || strstr(info, "_mode:cluster");
    go_on(greeting);
}

/* Sentinel's rule for clients. Where ROLE is denied, `hello` tells a replica, if it is read-only.
 */
OFR_LOCKED static void on_role(redisReply *reply, void *context)
{
    struct ofr_greeting *greeting = context;
    if (reply && reply->type == REDIS_REPLY_ARRAY && reply->elements > 0 &&
        reply->element[0]->type == REDIS_REPLY_STRING &&
        strcmp(reply->element[0]->str, "master") != 0) {
        struct ofr_problem problem = ofr_node_problem(&greeting->session->connection->node, false,
                                                      "cannot use Redis", "it is not a primary");
        greeting->done(greeting, &problem, "");
    }
}

void ofr_greet(struct ofr_greeting *greeting, const struct ofr_password *password)
{
    const struct ofr_url *url = greeting->topology->url;
    struct ofr_session *session = greeting->session;
    struct ofr_connection *connection = session->connection;
    /* A new id, so that the leases of the last session show as abandoned. */
    session->id = ofr_id_new(session->names->partitions);
    session->nonce = ofr_random();
    memset(session->server, 0, sizeof session->server);

    greeting->asked_at = ofr_now();

    char database[12];
    snprintf(database, sizeof database, "%d", url->database);
    ofr_send_login(connection, password, on_login, greeting);
    if (url->database != 0)
        ofr_connection_say(connection, OFR_WORDS("SELECT", database), on_selected, greeting);
    if (url->master_name)
        ofr_connection_say(connection, OFR_WORDS("ROLE"), on_role, greeting);
    ofr_connection_say(connection, OFR_WORDS("INFO", "server"), on_info, greeting);
}
