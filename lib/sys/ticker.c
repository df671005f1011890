#include "sys/ticker.h"

#include "sys/process.h"

void of_ticker_init(struct of_ticker *ticker, const struct of_clock *clock,
                    int64_t (*tick)(struct of_ticker *))
{
    atomic_init(&ticker->planned, ONEFLIGHT_FOREVER);
    atomic_init(&ticker->ready, !tick);
    ticker->clock = clock;
    ticker->tick = tick;
    ticker->running = ticker->stopping = false;
    of_mutex_init(&ticker->lock);
    of_cond_init(&ticker->changed);
}

static void plan_locked(struct of_ticker *ticker, int64_t time) OF_REQUIRES(ticker->lock)
{
    if (time < of_load(&ticker->planned, seq_cst)) {
        of_store(&ticker->planned, time, seq_cst);
        of_cond_broadcast(&ticker->changed);
    }
}

/* Returns when `due` or an earlier request has come; false if the thread is to end. */
static bool sleep_until(struct of_ticker *ticker, int64_t due)
{
    for (;;) {
        int64_t now = of_now(ticker->clock);
        of_background_end();
        of_lock(&ticker->lock);
        plan_locked(ticker, due);
        bool stopping = ticker->stopping;
        oneflight_duration left = of_time_until(of_load(&ticker->planned, seq_cst), now);
        if (!left)
            of_store(&ticker->planned, ONEFLIGHT_FOREVER, seq_cst);
        else if (!stopping)
            of_cond_wait(&ticker->changed, &ticker->lock, of_sleep_for(ticker->clock, left));
        of_unlock(&ticker->lock);
        of_background_begin();
        if (stopping || !left)
            return !stopping;
    }
}

static void *run(void *argument)
{
    struct of_ticker *ticker = argument;
    for (int64_t due = INT64_MIN; sleep_until(ticker, due);)
        due = ticker->tick(ticker);
    of_background_end();
    return NULL;
}

bool of_ticker_start(struct of_ticker *ticker)
{
    of_lock(&ticker->lock);
    if (!ticker->running && !ticker->stopping)
        ticker->running = of_background_spawn(&ticker->thread, run, ticker);
    bool ready = ticker->running || ticker->stopping;
    atomic_store_explicit(&ticker->ready, ready, memory_order_relaxed);
    of_unlock(&ticker->lock);
    return ready;
}

void of_ticker_hasten(struct of_ticker *ticker, int64_t time)
{
    of_lock(&ticker->lock);
    plan_locked(ticker, time);
    of_unlock(&ticker->lock);
}

void of_ticker_stop(struct of_ticker *ticker)
{
    of_lock(&ticker->lock);
    ticker->stopping = true;
    bool running = ticker->running;
    of_cond_broadcast(&ticker->changed);
    of_unlock(&ticker->lock);
    if (running)
        of_thread_join(ticker->thread);
}

void of_ticker_destroy(struct of_ticker *ticker)
{
    of_cond_destroy(&ticker->changed);
    of_mutex_destroy(&ticker->lock);
}
