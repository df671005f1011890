/* The thread that polls the sockets and runs the timers of all tiers. */
#include "redis/runtime/loop.h"

#include "sys/fork.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { MAX_EVENTS = 64 };

#define AWAKE INT64_MIN

static struct of_mutex mutex = {PTHREAD_MUTEX_INITIALIZER};

static struct loop {
    bool running, stopping;
    struct of_thread thread;
    int epoll, wakeup;
    struct of_heap timers;
    int64_t sleeps_until;
    unsigned removals; /* of watches */
} loop OF_GUARDED_BY(ofr_loop_lock);

static struct of_scheduling scheduling; /* of the thread that started it */

void ofr_lock(void)
{
    OF_LOCK(&mutex, ofr_loop_lock);
}

void ofr_unlock(void)
{
    OF_UNLOCK(&mutex, ofr_loop_lock);
}

OFR_LOCKED static void wake(void)
{
    eventfd_write(loop.wakeup, 1);
    loop.sleeps_until = AWAKE;
}

void ofr_timer_set(struct ofr_timer *timer, int64_t time)
{
    of_heap_remove(&loop.timers, &timer->node);
    if (time == ONEFLIGHT_FOREVER)
        return;
    of_heap_add(&loop.timers, &timer->node, time);
    if (loop.running && time < loop.sleeps_until)
        wake();
}

void ofr_timer_advance(struct ofr_timer *timer, int64_t time)
{
    if (!timer->node.from || time < timer->node.time)
        ofr_timer_set(timer, time);
}

OFR_LOCKED static bool control(int operation, struct ofr_watch *watch)
{
    struct epoll_event event = {.events = watch->writable ? EPOLLIN | EPOLLOUT : EPOLLIN,
                                .data.ptr = watch};
    return epoll_ctl(loop.epoll, operation, watch->fd, &event) == 0;
}

bool ofr_watch_add(struct ofr_watch *watch)
{
    return control(EPOLL_CTL_ADD, watch);
}

void ofr_watch_writable(struct ofr_watch *watch, bool writable)
{
    if (watch->writable == writable)
        return;
    watch->writable = writable;
    control(EPOLL_CTL_MOD, watch);
}

/* Closing the descriptor would not remove it from epoll while a child still shares it. */
void ofr_watch_remove(struct ofr_watch *watch)
{
    control(EPOLL_CTL_DEL, watch);
    loop.removals++;
}

bool ofr_wait_until(struct of_cond *cond, int64_t deadline)
{
    oneflight_duration left = of_time_until(deadline, ofr_now());
    return left > 0 && of_cond_wait(cond, &mutex, left);
}

OFR_LOCKED static void fire_timers(void)
{
    int64_t now = ofr_now();
    for (struct of_heap_node *first; (first = loop.timers.first) && first->time <= now;) {
        struct ofr_timer *timer = OF_CONTAINER(first, struct ofr_timer, node);
        of_heap_remove(&loop.timers, first);
        timer->fire(timer);
    }
}

OFR_LOCKED static void serve_watches(void)
{
    loop.sleeps_until = loop.timers.first ? loop.timers.first->time : ONEFLIGHT_FOREVER;
    oneflight_duration left = of_time_until(loop.sleeps_until, ofr_now());
    int epoll = loop.epoll, ms = (int)ofr_to_ms(of_earlier(left, ONEFLIGHT_HOUR));
    unsigned removals = loop.removals;
    struct epoll_event events[MAX_EVENTS];
    ofr_unlock();
    int count = epoll_wait(epoll, events, MAX_EVENTS, ms);
    ofr_lock();
    loop.sleeps_until = AWAKE;

    /* After a removal an event may point at freed memory. Those that matter come again. */
    for (int i = 0; i < count && loop.removals == removals; i++) {
        struct ofr_watch *watch = events[i].data.ptr;
        eventfd_t wakeups;
        if (watch)
            watch->ready(watch);
        else
            eventfd_read(loop.wakeup, &wakeups);
    }
}

/* Once the thread has started, fork need not wait for it, because fork takes the mutex. */
static void *run(void *unused)
{
    of_thread_configure("oneflight-redis", &scheduling);
    of_background_end();
    ofr_lock();
    for (fire_timers(); !loop.stopping; fire_timers())
        serve_watches();
    ofr_unlock();
    return unused;
}

OFR_LOCKED static void close_descriptors(void)
{
    if (loop.epoll >= 0)
        close(loop.epoll);
    if (loop.wakeup >= 0)
        close(loop.wakeup);
}

bool ofr_loop_start(void)
{
    if (loop.running)
        return true;
    loop.epoll = epoll_create1(EPOLL_CLOEXEC);
    loop.wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    loop.sleeps_until = AWAKE;
    struct epoll_event event = {.events = EPOLLIN};
    of_scheduling_capture(&scheduling);
    of_lock_process();
    loop.running = epoll_ctl(loop.epoll, EPOLL_CTL_ADD, loop.wakeup, &event) == 0 &&
                   of_background_spawn(&loop.thread, run, NULL, 0);
    of_unlock_process();
    if (!loop.running)
        close_descriptors();
    return loop.running;
}

void ofr_loop_stop(void)
{
    ofr_lock();
    if (loop.running) {
        struct of_thread thread = loop.thread;
        loop.stopping = true;
        wake();
        ofr_unlock();
        of_thread_join(thread);
        ofr_lock();
        ofr_loop_forget();
    }
    ofr_unlock();
}

void ofr_loop_forget(void)
{
    if (loop.running)
        close_descriptors();
    loop = (struct loop){0};
}
