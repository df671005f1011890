/* Opens and renews a session's subscription, and passes on its messages. */
#include "redis/link/subscription.h"

/* Each handler's context is its connection. */

OFR_LOCKED static void fail(struct ofr_connection *connection, struct ofr_problem problem)
{
    struct ofr_subscription *subscription = connection->owner;
    if (connection != subscription->candidate) {
        subscription->events->lost(subscription, &problem);
        return;
    }
    subscription->candidate = NULL;
    ofr_connection_close(connection);
    subscription->events->refused(subscription, &problem);
}

OFR_LOCKED static void on_failed(struct ofr_connection *connection,
                                 const struct ofr_problem *problem)
{
    fail(connection, *problem);
}

OFR_LOCKED static void on_message(struct ofr_connection *connection, struct ofr_bytes channel,
                                  struct ofr_bytes message)
{
    struct ofr_subscription *subscription = connection->owner;
    if (channel.size == strlen(subscription->session->names->channels) + OFR_TOKEN_SIZE)
        subscription->events->letter(subscription, message);
    else
        subscription->events->notice(subscription, message);
}

OFR_LOCKED static void on_login(redisReply *reply, void *connection)
{
    if (ofr_is_error(reply))
        fail(connection, ofr_login_refusal(connection, reply->str));
}

OFR_LOCKED static void on_answer(redisReply *reply, void *connection)
{
    if (ofr_is_error(reply))
        fail(connection, ofr_refusal(connection, "cannot subscribe to Redis", reply->str));
}

OFR_LOCKED static void on_drained(redisReply *reply, void *connection)
{
    if (reply)
        ofr_connection_close(connection);
}

OFR_LOCKED static void on_last_answer(redisReply *reply, void *context)
{
    struct ofr_connection *connection = context;
    struct ofr_subscription *subscription = connection->owner;
    if (!reply || ofr_is_error(reply)) {
        on_answer(reply, connection);
        return;
    }
    if (subscription->active)
        ofr_connection_say(subscription->active, OFR_WORDS("PING"), on_drained,
                           subscription->active);
    subscription->active = connection;
    subscription->candidate = NULL;
    subscription->events->confirmed(subscription);
}

void ofr_subscription_init(struct ofr_subscription *subscription, const struct ofr_session *session,
                           const struct ofr_subscription_events *events)
{
    static const struct ofr_connection_events own = {.failed = on_failed, .message = on_message};
    *subscription = (struct ofr_subscription){.session = session, .events = events};
    for (size_t i = 0; i < OFR_COUNT(subscription->connections); i++)
        ofr_connection_init(&subscription->connections[i], session->connection->transport, &own,
                            subscription);
}

OFR_LOCKED static void subscribe_to(struct ofr_subscription *subscription, const char *name,
                                    ofr_reply_handler *handler)
{
    char channel[OFR_NAME_SIZE + OFR_TOKEN_SIZE + 1];
    snprintf(channel, sizeof channel, "%s%s", subscription->session->names->channels, name);
    ofr_connection_say(subscription->candidate, OFR_WORDS("SUBSCRIBE", channel), handler,
                       subscription->candidate);
}

bool ofr_subscribe(struct ofr_subscription *subscription, const struct ofr_password *password)
{
    const struct ofr_session *session = subscription->session;
    struct ofr_connection *spare = subscription->connections;
    spare += spare == subscription->active;
    if (spare->open)
        return false;
    subscription->candidate = spare;
    ofr_connection_open_beside(spare, session->connection);
    ofr_send_login(spare, password, on_login, spare);
    subscribe_to(subscription, session->id.text, on_answer);
    /* Nothing is sent on these two channels. Both releases count their subscribers, to tell whether
     * the fleet agrees on its partitions. */
    if (session->names->partition == 0 && session->names->partitions > 1) {
        char name[OFR_TOKEN_SIZE];
        snprintf(name, sizeof name, "partitions=%zu", session->names->partitions);
        subscribe_to(subscription, name, on_answer);
        subscribe_to(subscription, "partitioned", on_answer);
    }
    subscribe_to(subscription, "all", on_last_answer);
    return true;
}

void ofr_subscription_close(struct ofr_subscription *subscription)
{
    subscription->active = subscription->candidate = NULL;
    for (size_t i = 0; i < OFR_COUNT(subscription->connections); i++)
        ofr_connection_close(&subscription->connections[i]);
}
