#include "dial.h"
#include "tier.h"

#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define TICK (20 * ONEFLIGHT_MILLISECOND)
#define SLOW_TICK (200 * ONEFLIGHT_MILLISECOND)
#define HEARTBEAT ONEFLIGHT_SECOND
#define SHORTEST_PAUSE (50 * ONEFLIGHT_MILLISECOND)
#define LONGEST_PAUSE ONEFLIGHT_SECOND
#define STEADY (10 * ONEFLIGHT_SECOND) /* a connection this old was a success */

struct pump {
    oneflight_redis *tier;
    struct ofr_link *links[2];
    int64_t dial_at, connected_at, heartbeat_at, ticked_at;
    oneflight_duration pause;
};

void ofr_wake_pump_locked(oneflight_redis *tier)
{
    if (tier->asleep)
        eventfd_write(tier->bell, 1);
    tier->asleep = false;
}

bool ofr_call_locked(oneflight_redis *tier, const struct ofr_operation *operation,
                     ofr_reply_handler *handler, void *context)
{
    if (tier->state != OFR_ONLINE)
        return false;
    ofr_wake_pump_locked(tier);
    if (ofr_script_call(&tier->script, &tier->commands, operation, handler, context))
        return true;
    snprintf(tier->stats.last_error, OFR_PROBLEM_SIZE, "no memory for a command to Redis");
    return false;
}

static void on_message(struct ofr_bytes channel, struct ofr_bytes message, void *context)
{
    oneflight_redis *tier = context;
    if (channel.size == strlen(tier->names.channels) + OFR_TOKEN_SIZE)
        ofr_wake_job_locked(tier, message);
    else
        ofr_receive_invalidation_locked(tier, message);
}

/* The pause is random, or a fleet would come back all at once. */
static void go_offline_locked(struct pump *pump)
{
    oneflight_redis *tier = pump->tier;
    int64_t now = ofr_now();
    if (tier->state == OFR_ONLINE) {
        tier->stats.disconnects++;
        ofr_drop_cache_locked(tier);
        if (now - pump->connected_at > STEADY)
            pump->pause = SHORTEST_PAUSE;
    }
    tier->state = OFR_OFFLINE;
    ofr_link_close(&tier->commands, true);
    ofr_link_close(&tier->messages, true);
    ofr_reroute_jobs_locked(tier);
    pthread_cond_broadcast(&tier->changed);

    pump->dial_at = now + pump->pause - (int64_t)(ofr_random() % (uint64_t)(pump->pause / 2));
    pump->pause = ofr_min(2 * pump->pause, LONGEST_PAUSE);
}

static void dial_locked(struct pump *pump)
{
    oneflight_redis *tier = pump->tier;
    while (tier->forking && !tier->dialing)
        pthread_cond_wait(&tier->changed, &tier->mutex);
    tier->id = ofr_token_new(); /* so that the leases of the last connection show as abandoned */
    struct ofr_dial dial = {.address = &tier->address,
                            .timeout = tier->options.timeout,
                            .inbox = tier->id.text,
                            .script.names = &tier->names};
    tier->dialing = true;
    pthread_mutex_unlock(&tier->mutex);
    bool connected = ofr_dial(&dial);
    pthread_mutex_lock(&tier->mutex);
    tier->dialing = false;
    if (!connected) {
        memcpy(tier->stats.last_error, dial.problem, OFR_PROBLEM_SIZE);
        tier->refused = dial.refused;
        go_offline_locked(pump);
        return;
    }

    tier->script = dial.script;
    ofr_link_open(&tier->commands, dial.commands);
    ofr_link_open(&tier->messages, dial.messages);
    if (tier->state == OFR_OFFLINE)
        ofr_drop_cache_locked(tier); /* what was loaded meanwhile has missed its invalidations */
    tier->state = OFR_ONLINE;
    pump->connected_at = ofr_now();
    pump->heartbeat_at = pump->connected_at + HEARTBEAT;
    ofr_resend_invalidations_locked(tier);
    ofr_reroute_jobs_locked(tier);
    pthread_cond_broadcast(&tier->changed);
}

/* Others wait for a holder to notice that it is beaten, or for a stuck courier to be relieved. A
 * mere waiter is in no hurry. */
static int64_t next_tick_locked(const struct pump *pump)
{
    const oneflight_redis *tier = pump->tier;
    if (tier->holding || tier->couriers.backlog > 0)
        return pump->ticked_at + TICK;
    return LIST_EMPTY(&tier->jobs) ? ONEFLIGHT_FOREVER : pump->ticked_at + SLOW_TICK;
}

static int64_t reply_deadline_locked(const struct pump *pump)
{
    oneflight_duration timeout = pump->tier->options.timeout;
    return ofr_min(ofr_link_deadline(pump->links[0], timeout),
                   ofr_link_deadline(pump->links[1], timeout));
}

/* Fills in `events` for the two links. */
static void sleep_locked(struct pump *pump, int64_t until, short events[2])
{
    oneflight_redis *tier = pump->tier;
    struct pollfd watched[3] = {{.fd = -1}, {.fd = -1}, {.fd = tier->bell, .events = POLLIN}};
    for (int i = 0; i < 2 && tier->state == OFR_ONLINE; i++) {
        watched[i].fd = pump->links[i]->redis->fd;
        watched[i].events = pump->links[i]->unflushed ? POLLIN | POLLOUT : POLLIN;
    }
    until = ofr_min(until, next_tick_locked(pump));

    tier->asleep = true;
    pthread_mutex_unlock(&tier->mutex);
    int64_t left = until - ofr_now();
    poll(watched, 3, left > 0 ? (int)ofr_to_ms(left) : 0);
    eventfd_t rings;
    if (watched[2].revents)
        eventfd_read(tier->bell, &rings);
    pthread_mutex_lock(&tier->mutex);
    tier->asleep = false;
    events[0] = watched[0].revents;
    events[1] = watched[1].revents;
}

/* One round of writing, waiting and reading. False if the connections have to go. */
static bool exchange_locked(struct pump *pump)
{
    oneflight_redis *tier = pump->tier;
    /* A connection can die without a sound. The answer also proves that every message published
     * before the ping has been read. */
    int64_t now = ofr_now();
    if (now >= pump->heartbeat_at) {
        struct ofr_bytes ping = ofr_text("PING");
        for (int i = 0; i < 2; i++)
            if (!ofr_link_call(pump->links[i], &ping, 1, NULL, NULL))
                return false;
        pump->heartbeat_at = now + HEARTBEAT;
    }
    if (!ofr_link_flush(pump->links[0]) || !ofr_link_flush(pump->links[1]))
        return false;

    /* Only a look at the sockets after the deadline shows that Redis is late, and not this
     * process. */
    int64_t deadline = reply_deadline_locked(pump);
    short events[2];
    sleep_locked(pump, ofr_min(deadline, pump->heartbeat_at), events);
    for (int i = 0; i < 2; i++)
        if ((events[i] & ~POLLOUT) && !ofr_link_read(pump->links[i]))
            return false;
    if (now < reply_deadline_locked(pump))
        return true;
    snprintf(tier->stats.last_error, OFR_PROBLEM_SIZE, "Redis did not answer within the timeout");
    return false;
}

static bool has_work_locked(const oneflight_redis *tier)
{
    return !tier->stopping || (tier->state == OFR_ONLINE && !STAILQ_EMPTY(&tier->commands.calls));
}

static void *run_pump(void *argument)
{
    oneflight_redis *tier = argument;
    struct pump pump = {tier, {&tier->messages, &tier->commands}, .pause = SHORTEST_PAUSE};
    pthread_mutex_lock(&tier->mutex);
    while (has_work_locked(tier)) {
        if (tier->state == OFR_ONLINE) {
            if (!exchange_locked(&pump))
                go_offline_locked(&pump);
        } else if (ofr_now() >= pump.dial_at) {
            dial_locked(&pump);
        } else {
            sleep_locked(&pump, pump.dial_at, (short[2]){0});
        }
        int64_t now = ofr_now();
        if (now >= next_tick_locked(&pump)) {
            ofr_tend_jobs_locked(tier, now);
            ofr_couriers_watch_locked(&tier->couriers);
            pump.ticked_at = now;
        }
    }
    ofr_link_close(&tier->commands, false);
    ofr_link_close(&tier->messages, false);
    pthread_mutex_unlock(&tier->mutex);
    return NULL;
}

bool ofr_start_locked(oneflight_redis *tier)
{
    if (tier->state != OFR_DORMANT)
        return true;
    tier->commands = (struct ofr_link){.problem = tier->stats.last_error};
    tier->messages = (struct ofr_link){
        .problem = tier->stats.last_error, .on_message = on_message, .context = tier};
    tier->asleep = false;
    tier->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (tier->bell >= 0 && ofr_couriers_start_locked(&tier->couriers) &&
        ofr_spawn(&tier->pump, run_pump, tier)) {
        tier->state = OFR_STARTING;
        tier->dialing = true;
        return true;
    }
    if (tier->bell >= 0)
        close(tier->bell);
    snprintf(tier->stats.last_error, OFR_PROBLEM_SIZE, "no thread or descriptor for the tier");
    return false;
}

void ofr_stop(oneflight_redis *tier)
{
    pthread_mutex_lock(&tier->mutex);
    bool started = tier->state != OFR_DORMANT;
    tier->stopping = true;
    ofr_wake_pump_locked(tier);
    pthread_mutex_unlock(&tier->mutex);
    if (started) {
        pthread_join(tier->pump, NULL);
        close(tier->bell);
    }
}
