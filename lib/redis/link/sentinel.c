/* Asks the sentinels where the primary is. */
#include "redis/link/sentinel.h"

#include "redis/protocol/protocol.h"

OFR_LOCKED static void fail(struct ofr_sentinel *sentinel, struct ofr_problem cause)
{
    struct ofr_problem problem = ofr_problem(cause.lasting, "Sentinel: %.240s", cause.text);
    ofr_connection_close(&sentinel->connection);
    sentinel->answered(sentinel, NULL, &problem);
}

OFR_LOCKED static void on_failed(struct ofr_connection *connection,
                                 const struct ofr_problem *problem)
{
    fail(connection->owner, *problem);
}

OFR_LOCKED static void on_login(redisReply *reply, void *context)
{
    struct ofr_sentinel *sentinel = context;
    if (ofr_is_error(reply))
        fail(sentinel, ofr_login_refusal(&sentinel->connection, reply->str));
}

static bool read_primary(struct ofr_node *node, const redisReply *reply)
{
    return reply->type == REDIS_REPLY_ARRAY && reply->elements == 2 &&
           reply->element[0]->type == REDIS_REPLY_STRING &&
           reply->element[1]->type == REDIS_REPLY_STRING &&
           ofr_node_set(node, ofr_text(reply->element[0]->str),
                        ofr_parse_number(reply->element[1]->str, UINT16_MAX));
}

OFR_LOCKED static void on_answer(redisReply *reply, void *context)
{
    struct ofr_sentinel *sentinel = context;
    const char *what = "cannot ask for the primary";
    struct ofr_node primary;
    if (reply && read_primary(&primary, reply))
        sentinel->answered(sentinel, &primary, NULL);
    else if (reply)
        fail(sentinel, ofr_is_error(reply)
                           ? ofr_refusal(&sentinel->connection, what, reply->str)
                           : ofr_node_problem(&sentinel->connection.node, true, what,
                                              "it does not know the master_name"));
}

void ofr_sentinel_init(struct ofr_sentinel *sentinel, const struct ofr_context *context)
{
    static const struct ofr_connection_events events = {.failed = on_failed};
    sentinel->url = &context->url;
    ofr_connection_init(&sentinel->connection, &context->transport, &events, sentinel);
}

void ofr_sentinel_ask(struct ofr_sentinel *sentinel, const struct ofr_node *node)
{
    struct ofr_connection *connection = &sentinel->connection;
    if (!ofr_connection_idle(connection))
        return;
    if (!connection->open) {
        ofr_connection_open(connection, node);
        ofr_send_login(connection, &sentinel->url->sentinel_password, on_login, sentinel);
    }
    ofr_connection_say(connection,
                       OFR_WORDS("SENTINEL", "get-master-addr-by-name", sentinel->url->master_name),
                       on_answer, sentinel);
}
