/* A thread that does whatever is due and sleeps until the next time that anyone has asked for. */
#ifndef OF_SYS_TICKER_H
#define OF_SYS_TICKER_H

#include "sys/atomic.h"
#include "sys/clock.h"

struct of_ticker {
    /* The thread ticks no later than this. The ticker raises it before each tick, and others lower
     * it after they publish work; all of that is seq_cst, so that one side sees the other. */
    _Atomic int64_t planned;
    _Atomic bool ready; /* running, or not wanted; orders nothing */
    const struct of_clock *clock;
    int64_t (*tick)(struct of_ticker *ticker); /* returns when it is next due */

    struct of_mutex lock;
    struct of_cond changed;
    struct of_thread thread;
    bool running, stopping;
};

/* With a NULL `tick` there is never a thread. */
void of_ticker_init(struct of_ticker *ticker, const struct of_clock *clock,
                    int64_t (*tick)(struct of_ticker *));

/* Waits for the thread to end, and keeps it from starting again. */
void of_ticker_stop(struct of_ticker *ticker);
void of_ticker_destroy(struct of_ticker *ticker);

bool of_ticker_start(struct of_ticker *ticker);
void of_ticker_hasten(struct of_ticker *ticker, int64_t time);

/* Starts the thread unless that has been done; false if it cannot. */
static inline bool of_ticker_ensure(struct of_ticker *ticker)
{
    return atomic_load_explicit(&ticker->ready, memory_order_relaxed) || of_ticker_start(ticker);
}

/* Asks for a tick at `time`, for work that the caller has published. */
static inline void of_ticker_request(struct of_ticker *ticker, int64_t time)
{
    if (ticker->tick && time < of_load(&ticker->planned, seq_cst))
        of_ticker_hasten(ticker, time);
}

#endif
