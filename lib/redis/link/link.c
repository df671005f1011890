/* Takes a partition's link through the states that link.h draws. */
#include "redis/link/link.h"

#include <assert.h>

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
        [OFR_SUBSCRIBING] = 1 << OFR_DEAF | 1 << OFR_CATCHING_UP,
        [OFR_CATCHING_UP] = 1 << OFR_DEAF | 1 << OFR_ONLINE,
        [OFR_DEAF] = 1 << OFR_CATCHING_UP,
        [OFR_ONLINE] = 1 << OFR_CATCHING_UP,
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
    bool arrives = state == OFR_ONLINE || state == OFR_DEAF;
    if (link->state == OFR_ONLINE)
        link->left_at = ofr_now();
    link->state = state;
    if (arrives)
        set_recovering(link, false);
    if (arrives && !link->in_session) {
        link->tried = true;
        link->in_round = link->misfit = false;
        link->arrived_at = ofr_now();
        link->learn_at = link->arrived_at + LEARNING_INTERVAL;
        ofr_timer_set(&link->heartbeat, link->arrived_at + OFR_HEARTBEAT);
    }
    link->in_session = arrives || (link->in_session && state == OFR_CATCHING_UP);
    link->events->changed(link);
}

/* The state comes first, since the handlers of the calls that fail go by it. */
OFR_LOCKED static void close_all(struct ofr_link *link, enum ofr_link_state state, int64_t retry_at)
{
    ofr_timer_set(&link->heartbeat, ONEFLIGHT_FOREVER);
    ofr_timer_set(&link->renewal, ONEFLIGHT_FOREVER);
    ofr_timer_set(&link->step, retry_at);
    ofr_probe_cancel(&link->probe);
    enter(link, state);
    ofr_connection_close(&link->sentinel.connection);
    ofr_subscription_close(&link->subscription);
    ofr_connection_close(&link->commands);
}

/* The pause is random, or a fleet would come back all at once. */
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
    /* A link that keeps failing has a long pause, and misses should not wait for that. */
    oneflight_duration pause = next_pause(link);
    set_recovering(link, pause < link->context->options.timeout / 2);
    close_all(link, OFR_PAUSED, now + pause);
}

/* Nodes that only redirect to each other are about to agree, so such a round leaves the link
 * recovering. */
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
    enum ofr_error meaning = ofr_classify(error);
    bool moved = (meaning == OFR_ERROR_MOVED || meaning == OFR_ERROR_ASK) &&
                 ofr_moved_to(&node, error, &link->commands.node);
    *link->session.interim = '\0';
    if (moved && meaning == OFR_ERROR_ASK)
        snprintf(link->session.interim, sizeof link->session.interim,
                 "m%08x:", (unsigned)ofr_hash(ofr_text(error)));
    link->misfit |= meaning == OFR_ERROR_MISFIT;
    link->context->stats.partition_conflicts += meaning == OFR_ERROR_MISFIT;
    if (!moved || link->in_session || link->redirects >= MAX_REDIRECTS)
        note(link, problem);
    if (link->in_session)
        lose_session(link, moved ? &node : NULL);
    else
        fail_attempt(link, moved ? &node : NULL);
}

/* Some proxies hang up on a command that they lack. So does a server that dies, but not twice. */
OFR_LOCKED static void on_connection_failed(struct ofr_connection *connection,
                                            const struct ofr_problem *problem)
{
    struct ofr_link *link = connection->owner;
    struct ofr_problem command = ofr_connection_last_words(connection);
    if (link->tried || !link->greeting.knocked || !*command.text) {
        fail(link, problem, "");
    } else if (!link->hung_up) {
        link->hung_up = true;
        close_all(link, OFR_PAUSED, 0);
    } else {
        struct ofr_problem lack =
            ofr_node_problem(&connection->node, true,
                             "the server lacks a command that the tier needs", command.text);
        fail(link, &lack, "");
    }
}

/* A process is a witness if it was hearing until a moment ago, and found a server at once. */
OFR_LOCKED static void catch_up(struct ofr_link *link)
{
    if (link->state == OFR_ONLINE)
        set_recovering(link, true);
    enter(link, OFR_CATCHING_UP);
    ofr_probe_catch_up(&link->probe, link->recovering && ofr_now() < link->left_at + OFR_HEARTBEAT);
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
    if (!link->in_session)
        return false;
    enum ofr_error meaning = ofr_classify(error);
    struct ofr_problem problem = ofr_problem(false, "Redis answered: %s", error);
    if (meaning == OFR_ERROR_NO_SCRIPT) { /* SCRIPT FLUSH can come at any time */
        ofr_send_script(connection, NULL, NULL);
        return true;
    }
    if (meaning == OFR_ERROR_BEHIND && link->state == OFR_ONLINE)
        catch_up(link);
    else if (meaning == OFR_ERROR_OTHER || ofr_starts_with(error, "NOPERM "))
        note(link, &problem);
    else if (meaning != OFR_ERROR_BEHIND)
        fail(link, &problem, error);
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

/* The sentinel is asked with each heartbeat too, for an old primary goes on taking writes for a
 * while. */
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
    if (link->state == OFR_SUBSCRIBING || link->state == OFR_DEAF)
        catch_up(link);
}

OFR_LOCKED static void on_subscription_refused(struct ofr_subscription *subscription,
                                               const struct ofr_problem *problem)
{
    struct ofr_link *link = LINK_OF(subscription, subscription);
    note(link, problem);
    link->subscription_due = true;
    if (link->state == OFR_SUBSCRIBING)
        enter(link, OFR_DEAF);
}

OFR_LOCKED static void on_subscription_lost(struct ofr_subscription *subscription,
                                            const struct ofr_problem *problem)
{
    fail(LINK_OF(subscription, subscription), problem, "");
}

/* ---- Hearing ---- */

OFR_LOCKED static void on_message(struct ofr_subscription *subscription, struct ofr_bytes message)
{
    struct ofr_link *link = LINK_OF(subscription, subscription);
    if (!ofr_probe_hear(&link->probe, message) && link->state == OFR_ONLINE)
        catch_up(link);
}

OFR_LOCKED static void on_letter(struct ofr_subscription *subscription, struct ofr_bytes message)
{
    struct ofr_link *link = LINK_OF(subscription, subscription);
    if (message.size == OFR_TOKEN_SIZE) {
        link->events->wake_up(link, message);
        return;
    }
    enum ofr_echo echo = ofr_probe_read_echo(&link->probe, message);
    if (echo == OFR_OUT_OF_STEP && link->state == OFR_ONLINE)
        catch_up(link);
    else if (echo == OFR_IN_STEP && link->state == OFR_CATCHING_UP)
        enter(link, OFR_ONLINE);
    else if (echo == OFR_IN_STEP)
        link->events->changed(link);
}

OFR_LOCKED static void on_notice(struct ofr_probe *probe, const struct ofr_notice *notice)
{
    struct ofr_link *link = LINK_OF(probe, probe);
    link->events->notice(link, notice);
}

/* If a new session's probe gets lost, its commands may still reach the rest of the fleet. So it
 * stays until the next heartbeat to send invalidations. */
OFR_LOCKED static void on_probe_failed(struct ofr_probe *probe, const char *error)
{
    struct ofr_link *link = LINK_OF(probe, probe);
    struct ofr_problem problem =
        ofr_refusal(&link->commands, "cannot hear invalidations from Redis",
                    error ? error : "a probe was sent and did not come back");
    if (error || link->state == OFR_ONLINE) {
        fail(link, &problem, error ? error : "");
        return;
    }
    note(link, &problem);
    enter(link, OFR_DEAF);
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

OFR_LOCKED static void log_in_again(struct ofr_link *link)
{
    ofr_send_login(&link->commands, &link->login.password, on_logged_in_again, link);
    ofr_connection_mark_query(&link->commands);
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
        log_in_again(link);
}

OFR_LOCKED static void on_renewal_due(struct ofr_timer *timer)
{
    ofr_login_fetch(&LINK_OF(timer, renewal)->login);
}

/* The knock is accepted once the importing node has the whole slot. */
OFR_LOCKED static void on_knocked(redisReply *reply, void *link)
{
    if (reply && !ofr_is_error(reply))
        lose_session(link, &((struct ofr_link *)link)->commands.node);
}

OFR_LOCKED static void on_heartbeat(struct ofr_timer *timer)
{
    struct ofr_link *link = LINK_OF(timer, heartbeat);
    int64_t now = ofr_now();
    if (link->state == OFR_DEAF && link->subscription.active) {
        lose_session(link, NULL);
        return;
    }
    ofr_timer_set(timer, now + OFR_HEARTBEAT);
    if (link->state == OFR_ONLINE)
        ofr_probe_send(&link->probe);
    if (*link->session.interim) {
        ofr_send_knock(&link->session, on_knocked, link);
        ofr_connection_mark_query(&link->commands);
    }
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
    after_pause(LINK_OF(timer, step));
}

/* ---- Beginning and end ---- */

void ofr_link_init(struct ofr_link *link, struct ofr_context *context,
                   const struct ofr_names *names, const struct ofr_link_events *events)
{
    static const struct ofr_connection_events connection_events = {on_connection_failed, on_error,
                                                                   NULL};
    static const struct ofr_subscription_events subscription_events = {
        on_subscribed, on_subscription_refused, on_subscription_lost, on_message, on_letter};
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
    ofr_probe_init(&link->probe, context, &link->session, on_notice, on_probe_failed);
    ofr_sentinel_init(&link->sentinel, context);
    ofr_connection_init(&link->commands, &context->transport, &connection_events, link);
    ofr_subscription_init(&link->subscription, &link->session, &subscription_events);
}

void ofr_link_start(struct ofr_link *link)
{
    set_recovering(link, true);
    close_all(link, OFR_PAUSED, 0);
}

void ofr_link_hurry(struct ofr_link *link)
{
    if (link->state == OFR_PAUSED)
        ofr_timer_advance(&link->step, ofr_now() + 2 * SHORTEST_PAUSE);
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
    ofr_probe_destroy(&link->probe);
    ofr_topology_free(&link->topology);
    ofr_password_free(&link->login.password);
}
