/* Logs in on a new connection, and finds out which server it has reached. */
#include "redis/link/greeting.h"

/* Returns whether the greeting goes on. An error ends it. */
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
    struct ofr_connection *connection = greeting->session->connection;
    if (greeting->cluster && !greeting->topology->url->master_name) {
        ofr_connection_say(connection, OFR_WORDS("CLUSTER", "SLOTS"), on_slots, greeting);
        ofr_connection_mark_query(connection);
    }
}

/* INFO is often denied, and some servers show no run_id. The server then stays unknown. */
OFR_LOCKED static void on_info(redisReply *reply, void *context)
{
    struct ofr_greeting *greeting = context;
    if (!reply || !greeting->session->connection->open)
        return;
    const char *info = reply->type == REDIS_REPLY_STRING ? reply->str : "";
    const char *id = strstr(info, "run_id:");
    if (id)
        ofr_digest(greeting->session->server, (struct ofr_bytes){id, strcspn(id, "\r\n")});
    greeting->cluster = ofr_is_error(reply) || strstr(info, "_mode:cluster");
    ofr_learn_nodes(greeting);
    greeting->done(greeting, NULL, "");
}

/* A replica that takes writes would pass the probe, so Sentinel's rule for clients is kept. */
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

/* The script waits for this answer, because Redis hangs up on so long a command from a client that
 * has not logged in. A node that is importing the slot redirects the knock until it has it all. */
OFR_LOCKED static void on_knocked(redisReply *reply, void *context)
{
    struct ofr_greeting *greeting = context;
    struct ofr_session *session = greeting->session;
    const struct ofr_url *url = greeting->topology->url;
    if (!*session->interim || !ofr_is_error(reply) || ofr_classify(reply->str) != OFR_ERROR_MOVED) {
        if (!check(greeting, reply, "cannot write to Redis"))
            return;
        *session->interim = '\0';
    }
    greeting->knocked = true;
    char database[12];
    snprintf(database, sizeof database, "%d", url->database);
    if (url->database != 0)
        ofr_connection_say(session->connection, OFR_WORDS("SELECT", database), on_selected,
                           greeting);
    ofr_send_script(session->connection, on_loaded, greeting);
    if (url->master_name)
        ofr_connection_say(session->connection, OFR_WORDS("ROLE"), on_role, greeting);
    ofr_connection_say(session->connection, OFR_WORDS("INFO", "server"), on_info, greeting);
}

void ofr_greet(struct ofr_greeting *greeting, const struct ofr_password *password)
{
    struct ofr_session *session = greeting->session;
    session->id = ofr_token_new(); /* so that the leases of the last session show as abandoned */
    session->nonce = ofr_random();
    memset(session->server, 0, sizeof session->server);
    greeting->knocked = false;
    ofr_send_login(session->connection, password, on_login, greeting);
    ofr_send_knock(session, on_knocked, greeting);
}
