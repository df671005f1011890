#include "redis/link/link.h"

#include <assert.h>

#define HEARTBEAT ONEFLIGHT_SECOND
#define MIGRATION_PROBE (50 * ONEFLIGHT_MILLISECOND)
#define SHORTEST_PAUSE (25 * ONEFLIGHT_MILLISECOND)
#define LONGEST_PAUSE ONEFLIGHT_SECOND
#define STEADY (5 * ONEFLIGHT_SECOND) /* a session this old was a success */
#define LEARNING_INTERVAL ONEFLIGHT_MINUTE

enum { MAX_REDIRECTS = 5 };

#define LINK_OF(pointer, member) OF_CONTAINER(pointer, struct ofr_link, member)

/* ---- Transitions ---- */

/* Any state may also be followed by PAUSED, and by IDLE. */
static inline bool may_follow(enum ofr_link_state from, enum ofr_link_state to)
{
    static const unsigned successors[] = {
        [OFR_IDLE] = 0,
        [OFR_PAUSED] = 1 << OFR_FETCHING_LOGIN | 1 << OFR_LOCATING | 1 << OFR_GREETING,
        [OFR_FETCHING_LOGIN] = 1 << OFR_LOCATING | 1 << OFR_GREETING,
        [OFR_LOCATING] = 1 << OFR_GREETING,
        [OFR_GREETING] = 1 << OFR_SUBSCRIBING,
        [OFR_SUBSCRIBING] = 1 << OFR_UNSUBSCRIBED | 1 << OFR_ONLINE | 1 << OFR_MIGRATING,
        [OFR_UNSUBSCRIBED] = 1 << OFR_ONLINE,
        [OFR_ONLINE] = 1 << OFR_MIGRATING,
        [OFR_MIGRATING] = 1 << OFR_ONLINE,
    };
    return to == OFR_PAUSED || to == OFR_IDLE || successors[from] >> to & 1;
}

OFR_LOCKED static void set_recovering(struct ofr_link *link, bool recovering)
{
    link->recovering = recovering;
    ofr_timer_set(&link->recovery,
                  recovering ? ofr_now() + link->context->options.timeout : ONEFLIGHT_FOREVER);
}

OFR_LOCKED static void enter(struct ofr_link *link, enum ofr_link_state state)
{
    assert(may_follow(link->state, state));
    bool had_session = ofr_link_has_session(link);
    link->state = state;
    if (ofr_link_takes_calls(link))
        set_recovering(link, false);
    if (ofr_link_has_session(link) && !had_session) {
        link->tried = true;
        link->in_round = false;
        link->arrived_at = ofr_now();
        link->learn_at = link->arrived_at + LEARNING_INTERVAL;
        ofr_timer_set(&link->heartbeat, link->arrived_at + HEARTBEAT);
        link->events->arrived(link);
    }
    if (state == OFR_MIGRATING)
        ofr_timer_set(&link->step, ofr_now() + MIGRATION_PROBE);
    link->events->changed(link);
}

/* The state comes first, since the handlers of the calls that fail go by it. */
OFR_LOCKED static void close_all(struct ofr_link *link, enum ofr_link_state state, int64_t retry_at)
{
    ofr_timer_set(&link->heartbeat, ONEFLIGHT_FOREVER);
    ofr_timer_set(&link->renewal, ONEFLIGHT_FOREVER);
    ofr_timer_set(&link->step, retry_at);
    enter(link, state);
    ofr_connection_close(&link->sentinel.connection);
    ofr_subscription_close(&link->subscription);
    ofr_connection_close(&link->commands);
}

/* It is random, or a fleet would come back all at once. */
static oneflight_duration next_pause(struct ofr_link *link)
{
    oneflight_duration longest = link->pause;
    link->pause = of_earlier(2 * longest, LONGEST_PAUSE);
    return longest - (oneflight_duration)(ofr_random() % (uint64_t)(longest / 2));
}

/* ---- Failures ---- */

OFR_LOCKED static void lose_session(struct ofr_link *link, const struct ofr_node *moved_to)
{
    int64_t now = ofr_now();
    link->context->stats.disconnects++;
    if (now - link->arrived_at > STEADY)
        link->pause = SHORTEST_PAUSE;
    link->hinted = moved_to ? *moved_to : link->commands.node;
    bool next_anyway = ofr_node_same(&link->hinted, ofr_topology_current(&link->topology));
    link->hint = link->context->url.master_name || next_anyway ? OFR_NO_HINT : OFR_LAST_PRIMARY;
    /* Nobody is kept waiting for a link that comes and goes. */
    oneflight_duration pause = next_pause(link);
    set_recovering(link, pause < link->context->options.timeout / 2);
    close_all(link, OFR_PAUSED, now + pause);
}

/* Nodes that only name each other are about to agree, so that leaves the link recovering. */
OFR_LOCKED static void end_round(struct ofr_link *link, bool recovering)
{
    link->tried = true;
    link->in_round = false;
    link->hint = OFR_NO_HINT;
    if (!recovering)
        set_recovering(link, false);
    close_all(link, OFR_PAUSED, ofr_now() + next_pause(link));
}

OFR_LOCKED static void fail_attempt(struct ofr_link *link, const struct ofr_node *moved_to)
{
    if (moved_to && link->redirects++ < MAX_REDIRECTS) {
        link->hinted = *moved_to;
        link->hint = OFR_NAMED_PRIMARY;
        close_all(link, OFR_PAUSED, 0);
        return;
    }
    if (link->hint != OFR_LAST_PRIMARY) {
        ofr_topology_advance(&link->topology);
        link->failures++;
    }
    if (link->hint == OFR_NAMED_PRIMARY || link->failures >= ofr_topology_count(&link->topology)) {
        end_round(link, moved_to);
        return;
    }
    link->hint = OFR_NO_HINT;
    close_all(link, OFR_PAUSED, 0);
}

OFR_LOCKED static void note(struct ofr_link *link, const struct ofr_problem *problem)
{
    ofr_note(link->context, problem);
    if (!link->tried && problem->lasting)
        link->refusal = *problem;
}

/* `error` is the server's, or "". A redirect is no trouble, unless there are too many. */
OFR_LOCKED static void fail(struct ofr_link *link, const struct ofr_problem *problem,
                            const char *error)
{
    struct ofr_node node;
    bool moved =
        ofr_classify(error) == OFR_ERROR_MOVED && ofr_moved_to(&node, error, &link->commands.node);
    if (!moved || ofr_link_has_session(link) || link->redirects >= MAX_REDIRECTS)
        note(link, problem);
    if (ofr_link_has_session(link))
        lose_session(link, moved ? &node : NULL);
    else
        fail_attempt(link, moved ? &node : NULL);
}

OFR_LOCKED static void on_connection_failed(struct ofr_connection *connection,
                                            const struct ofr_problem *problem)
{
    fail(connection->owner, problem, "");
}

OFR_LOCKED static void on_recovery_over(struct ofr_timer *timer)
{
    struct ofr_link *link = LINK_OF(timer, recovery);
    link->recovering = false;
    link->events->changed(link);
}

/* Most errors, such as a full server's, fail one call. The greeting deals with its own. */
OFR_LOCKED static bool on_error(struct ofr_connection *connection, const char *error)
{
    struct ofr_link *link = connection->owner;
    if (!ofr_link_has_session(link))
        return false;
    enum ofr_error meaning = ofr_classify(error);
    struct ofr_problem problem = ofr_problem(false, "Redis answered: %s", error);
    if (meaning == OFR_ERROR_NO_SCRIPT) { /* SCRIPT FLUSH can come at any time */
        ofr_send_script(connection, NULL, NULL);
        return true;
    }
    if (meaning == OFR_ERROR_MOVED || meaning == OFR_ERROR_UNFIT || meaning == OFR_ERROR_NO_LOGIN) {
        fail(link, &problem, error);
        return false;
    }
    note(link, &problem);
    if (meaning == OFR_ERROR_MIGRATING && link->state == OFR_ONLINE) {
        set_recovering(link, true);
        enter(link, OFR_MIGRATING);
    }
    return false;
}

/* ---- Connecting ---- */

OFR_LOCKED static void greet(struct ofr_link *link, const struct ofr_node *node)
{
    enter(link, OFR_GREETING);
    ofr_connection_open(&link->commands, node);
    ofr_greet(&link->greeting, ofr_login_password(&link->login));
}

OFR_LOCKED static void try_next(struct ofr_link *link)
{
    const struct ofr_node *next = ofr_topology_current(&link->topology);
    if (link->hint != OFR_NO_HINT) {
        greet(link, &link->hinted);
    } else if (link->context->url.master_name) {
        enter(link, OFR_LOCATING);
        ofr_sentinel_ask(&link->sentinel, next);
    } else {
        greet(link, next);
    }
}

OFR_LOCKED static void after_pause(struct ofr_link *link)
{
    if (!link->in_round) {
        link->in_round = true;
        link->failures = link->redirects = 0;
        if (ofr_login_fetch(&link->login)) {
            enter(link, OFR_FETCHING_LOGIN);
            return;
        }
    }
    try_next(link);
}

/* It is asked with each heartbeat too, for an old primary goes on taking writes for a while. */
OFR_LOCKED static void on_sentinel_answer(struct ofr_sentinel *sentinel,
                                          const struct ofr_node *primary,
                                          const struct ofr_problem *problem)
{
    struct ofr_link *link = LINK_OF(sentinel, sentinel);
    if (link->state == OFR_LOCATING && primary) {
        link->refusal.lasting = false;
        link->hinted = *primary;
        link->hint = OFR_NAMED_PRIMARY;
        try_next(link);
    } else if (link->state == OFR_LOCATING) {
        fail(link, problem, "");
    } else if (!primary) {
        ofr_note(link->context, problem);
        ofr_topology_advance(&link->topology);
    } else if (!ofr_node_same(primary, &link->commands.node)) {
        struct ofr_problem moved = ofr_node_problem(&link->commands.node, false, "left Redis",
                                                    "Sentinel names another primary");
        fail(link, &moved, "");
    }
}

OFR_LOCKED static void subscribe(struct ofr_link *link)
{
    link->subscription_due = !ofr_subscribe(&link->subscription, ofr_login_password(&link->login));
}

OFR_LOCKED static void on_greeted(struct ofr_greeting *greeting, const struct ofr_problem *problem,
                                  const char *error)
{
    struct ofr_link *link = LINK_OF(greeting, greeting);
    if (problem) {
        fail(link, problem, error);
        return;
    }
    link->refusal.lasting = false;
    enter(link, OFR_SUBSCRIBING);
    subscribe(link);
    if (link->context->options.credentials)
        ofr_timer_set(&link->renewal, link->login.renew_at);
}

OFR_LOCKED static void on_subscribed(struct ofr_subscription *subscription)
{
    struct ofr_link *link = LINK_OF(subscription, subscription);
    if (!ofr_link_hears(link))
        enter(link, link->state == OFR_SUBSCRIBING && link->greeting.migrating ? OFR_MIGRATING
                                                                               : OFR_ONLINE);
}

OFR_LOCKED static void on_subscription_refused(struct ofr_subscription *subscription,
                                               const struct ofr_problem *problem)
{
    struct ofr_link *link = LINK_OF(subscription, subscription);
    note(link, problem);
    link->subscription_due = true;
    if (link->state == OFR_SUBSCRIBING)
        enter(link, OFR_UNSUBSCRIBED);
}

OFR_LOCKED static void on_subscription_lost(struct ofr_subscription *subscription,
                                            const struct ofr_problem *problem)
{
    fail(LINK_OF(subscription, subscription), problem, "");
}

OFR_LOCKED static void on_notice(struct ofr_subscription *subscription, struct ofr_bytes message)
{
    struct ofr_link *link = LINK_OF(subscription, subscription);
    link->events->notice(link, message);
}

OFR_LOCKED static void on_wake_up(struct ofr_subscription *subscription, struct ofr_bytes token)
{
    struct ofr_link *link = LINK_OF(subscription, subscription);
    link->events->wake_up(link, token);
}

/* ---- Keeping a session ---- */

OFR_LOCKED static void on_logged_in_again(redisReply *reply, void *context)
{
    struct ofr_link *link = context;
    if (!reply || !link->commands.open)
        return;
    if (ofr_is_error(reply)) {
        struct ofr_problem problem = ofr_login_refusal(&link->commands, reply->str);
        ofr_note(link->context, &problem);
        ofr_timer_set(&link->renewal, ofr_now() + LONGEST_PAUSE);
    } else if (link->state != OFR_GREETING) {
        subscribe(link);
        ofr_timer_set(&link->renewal, of_later(link->login.renew_at, ofr_now() + SHORTEST_PAUSE));
    }
}

/* A renewal can outlast its session, and is then taken up by the next round. */
OFR_LOCKED static void on_login_fetched(struct ofr_login *login, const struct ofr_problem *problem)
{
    struct ofr_link *link = LINK_OF(login, login);
    if (problem)
        ofr_note(link->context, problem);
    if (link->state == OFR_FETCHING_LOGIN && problem)
        end_round(link, false);
    else if (link->state == OFR_FETCHING_LOGIN)
        try_next(link);
    else if (link->commands.open && problem)
        ofr_timer_set(&link->renewal, ofr_now() + LONGEST_PAUSE);
    else if (link->commands.open)
        ofr_send_login(&link->commands, &login->password, on_logged_in_again, link);
}

OFR_LOCKED static void on_renewal_due(struct ofr_timer *timer)
{
    ofr_login_fetch(&LINK_OF(timer, renewal)->login);
}

OFR_LOCKED static void on_probed(redisReply *reply, void *context)
{
    struct ofr_link *link = context;
    if (!reply || link->state != OFR_MIGRATING)
        return;
    if (ofr_is_error(reply) && ofr_classify(reply->str) == OFR_ERROR_MIGRATING)
        ofr_timer_set(&link->step, ofr_now() + MIGRATION_PROBE);
    else
        enter(link, OFR_ONLINE);
}

/* A connection can die without a sound, and a server become a replica or lose the slot. */
OFR_LOCKED static void on_heartbeat(struct ofr_timer *timer)
{
    struct ofr_link *link = LINK_OF(timer, heartbeat);
    int64_t now = ofr_now();
    ofr_timer_set(timer, now + HEARTBEAT);
    ofr_send_probe(&link->session, NULL, NULL);
    ofr_subscription_ping(&link->subscription);
    if (link->subscription_due)
        subscribe(link);
    if (link->context->url.master_name)
        ofr_sentinel_ask(&link->sentinel, ofr_topology_current(&link->topology));
    if (now >= link->learn_at) {
        link->learn_at = now + LEARNING_INTERVAL;
        ofr_learn_nodes(&link->greeting);
    }
}

OFR_LOCKED static void on_step(struct ofr_timer *timer)
{
    struct ofr_link *link = LINK_OF(timer, step);
    if (link->state == OFR_PAUSED)
        after_pause(link);
    else if (link->state == OFR_MIGRATING)
        ofr_send_probe(&link->session, on_probed, link);
}

/* ---- Beginning and end ---- */

void ofr_link_init(struct ofr_link *link, struct ofr_context *context,
                   const struct ofr_names *names, const struct ofr_link_events *events)
{
    static const struct ofr_connection_events connection_events = {on_connection_failed, on_error,
                                                                   NULL};
    static const struct ofr_subscription_events subscription_events = {
        on_subscribed, on_subscription_refused, on_subscription_lost, on_notice, on_wake_up};
    *link = (struct ofr_link){
        .context = context,
        .events = events,
        .topology.url = &context->url,
        .login = {.context = context, .fetched = on_login_fetched},
        .sentinel.answered = on_sentinel_answer,
        .session = {.names = names, .connection = &link->commands},
        .greeting = {.session = &link->session, .topology = &link->topology, .done = on_greeted},
        .pause = SHORTEST_PAUSE,
        .step.fire = on_step,
        .heartbeat.fire = on_heartbeat,
        .recovery.fire = on_recovery_over,
        .renewal.fire = on_renewal_due};
    ofr_sentinel_init(&link->sentinel, context);
    ofr_connection_init(&link->commands, &context->transport, &connection_events, link);
    ofr_subscription_init(&link->subscription, &link->session, &subscription_events);
}

void ofr_link_start(struct ofr_link *link)
{
    set_recovering(link, true);
    close_all(link, OFR_PAUSED, 0);
}

void ofr_link_stop(struct ofr_link *link)
{
    set_recovering(link, false);
    close_all(link, OFR_IDLE, ONEFLIGHT_FOREVER);
}

OFR_LOCKED static void for_each_connection(struct ofr_link *link,
                                           void (*visit)(struct ofr_connection *connection))
{
    visit(&link->commands);
    visit(&link->sentinel.connection);
    visit(&link->subscription.connections[0]);
    visit(&link->subscription.connections[1]);
}

void ofr_link_disown(struct ofr_link *link)
{
    link->state = OFR_IDLE;
    for_each_connection(link, ofr_connection_disown);
}

void ofr_link_destroy(struct ofr_link *link)
{
    assert(link->state == OFR_IDLE);
    for_each_connection(link, ofr_connection_discard);
    ofr_topology_free(&link->topology);
    ofr_password_free(&link->login.password);
}
