#include "flight/tower.h"

#include "flight/ending.h"
#include "flight/start.h"
#include "flight/waiter.h"

/* In `allocated`: oneflight_free is waiting for the count to reach zero. */
#define AWAITED (UINT32_C(1) << 31)

void of_tower_init(struct of_tower *tower, struct of_store *store,
                   int64_t (*tick)(struct of_ticker *))
{
    memset(tower, 0, sizeof *tower);
    tower->store = store;
    tower->options = store->options;
    of_ticker_init(&tower->ticker, &store->clock, tick);
    for (size_t i = 0; i < OF_SHARDS; i++)
        of_list_init(&tower->registries[i].listed);
    of_mutex_init(&tower->gate.lock);
    of_backlog_init(&tower->gate.backlog);
    of_pool_init(&tower->pool, tower->options->max_loader_threads, of_flights_refuse);
    of_mutex_init(&tower->timers_lock);
    of_mutex_init(&tower->cycle_lock);
}

void of_tower_after_fork(struct of_tower *tower)
{
    of_ticker_init(&tower->ticker, tower->ticker.clock, tower->ticker.tick);
    of_pool_init(&tower->pool, tower->pool.max_threads, tower->pool.refuse);
    tower->generation++;
    for (size_t i = 0; i < OF_SHARDS; i++)
        atomic_init(&tower->registries[i].allocated, 0);
}

static oneflight_load *first_listed(struct of_registry *registry)
{
    struct of_link *listed = &registry->listed;
    return of_list_empty(listed) ? NULL : OF_CONTAINER(listed->next, oneflight_load, link);
}

/* Ends a shard's flights whose deadline is at most `through`. */
static void end_through(struct of_tower *tower, size_t index, int64_t through, int64_t now)
{
    struct of_shard *shard = &tower->store->shards[index];
    of_lock(&shard->lock);
    for (oneflight_load *flight;
         (flight = first_listed(&tower->registries[index])) && flight->deadline <= through;) {
        of_flight_retain(flight);
        of_unlock(&shard->lock);
        of_flight_abort(flight, now);
        of_flight_release(flight);
        of_lock(&shard->lock);
    }
    of_unlock(&shard->lock);
}

void of_tower_close(struct of_tower *tower)
{
    int64_t now = of_now(&tower->store->clock);
    for (size_t i = 0; i < OF_SHARDS; i++)
        end_through(tower, i, ONEFLIGHT_FOREVER, now);
}

void of_tower_serve_deadlines(struct of_tower *tower, int64_t now)
{
    of_waiters_time_out(tower, now);
    for (size_t i = 0; i < OF_SHARDS; i++)
        if (of_registry_in_use(&tower->registries[i]))
            end_through(tower, i, now, now);
}

int64_t of_tower_next_deadline(struct of_tower *tower)
{
    int64_t next = of_waiters_next_timeout(tower);
    for (size_t i = 0; i < OF_SHARDS; i++) {
        if (!of_registry_in_use(&tower->registries[i]))
            continue;
        of_lock(&tower->store->shards[i].lock);
        const oneflight_load *flight = first_listed(&tower->registries[i]);
        if (flight)
            next = of_earlier(next, flight->deadline);
        of_unlock(&tower->store->shards[i].lock);
    }
    return next;
}

uint64_t of_tower_unfinished(struct of_tower *tower)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < OF_SHARDS; i++)
        sum += of_load(&tower->registries[i].unfinished, acquire); /* from publish() */
    return sum;
}

void of_registry_forget(struct of_registry *registry)
{
    /* A release, to of_tower_await_empty. The wake goes through globals, which outlive a cache. */
    if (of_fetch_sub(&registry->allocated, 1, release) == AWAITED + 1) {
        of_lock(&of_process_lock);
        of_cond_broadcast(&of_process_changed);
        of_unlock(&of_process_lock);
    }
}

void of_tower_await_empty(struct of_tower *tower)
{
    of_lock(&of_process_lock);
    for (size_t i = 0; i < OF_SHARDS; i++) {
        _Atomic uint32_t *allocated = &tower->registries[i].allocated;
        of_fetch_add(allocated, AWAITED, relaxed);
        while (of_load(allocated, acquire) != AWAITED) /* from of_registry_forget */
            of_cond_wait(&of_process_changed, &of_process_lock, ONEFLIGHT_FOREVER);
    }
    of_unlock(&of_process_lock);
    of_ticker_stop(&tower->ticker);
}

void of_tower_destroy(struct of_tower *tower)
{
    of_pool_destroy(&tower->pool);
    of_ticker_destroy(&tower->ticker);
    of_mutex_destroy(&tower->cycle_lock);
    of_mutex_destroy(&tower->timers_lock);
    of_mutex_destroy(&tower->gate.lock);
}
