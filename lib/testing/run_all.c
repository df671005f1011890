/* Starts many async gets together for a test, and collects their results. */
#include <oneflight/testing.h>

#include <pthread.h>
#include <stdlib.h>

typedef struct run_slot {
    struct run_state *run;
    oneflight_result *result;
} run_slot;

/* On the heap and locked, because the gets of a run that gave up end later, on any thread. Whoever
 * is last, the run or one of them, frees it. */
typedef struct run_state {
    pthread_mutex_t mutex;
    size_t waiting;
    bool over;
    run_slot slots[];
} run_state;

static void unlock_and_free_if_last(run_state *run)
{
    bool last = run->over && run->waiting == 0;
    pthread_mutex_unlock(&run->mutex);
    if (last) {
        pthread_mutex_destroy(&run->mutex);
        free(run);
    }
}

static void get_ended(oneflight_result *result, void *context)
{
    run_slot *slot = context;
    run_state *run = slot->run;
    pthread_mutex_lock(&run->mutex);
    bool wanted = !run->over;
    if (wanted)
        *slot->result = *result;
    run->waiting--;
    unlock_and_free_if_last(run);
    if (!wanted)
        oneflight_release(result);
}

static size_t count_waiting(run_state *run)
{
    pthread_mutex_lock(&run->mutex);
    size_t waiting = run->waiting;
    pthread_mutex_unlock(&run->mutex);
    return waiting;
}

static const oneflight_request *request_at(const oneflight_request *requests, size_t index)
{
    return (const void *)((const char *)requests + index * requests->struct_size);
}

static bool can_run(const oneflight_request *requests, size_t count)
{
    if (count == 0)
        return true;
    if (!requests || requests->struct_size < offsetof(oneflight_request, queue) + sizeof(void *) ||
        requests->struct_size % _Alignof(oneflight_request))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (request_at(requests, i)->queue)
            return false;
    }
    return true;
}

static oneflight_status fill(oneflight_result *results, size_t count, oneflight_status status)
{
    for (size_t i = 0; results && i < count; i++)
        results[i] = (oneflight_result){.status = status, .error_message = ""};
    return status;
}

oneflight_status oneflight_run_all(oneflight_cache *cache, oneflight_fake_db *db,
                                   oneflight_fake_clock *clock, oneflight_duration tick,
                                   const oneflight_request *requests, size_t count,
                                   oneflight_result *results)
{
    if (!cache || !db || !clock || tick < 0 || (count && !results) || !can_run(requests, count))
        return fill(results, count, ONEFLIGHT_EINVAL);
    if (count == 0)
        return ONEFLIGHT_OK;
    run_state *run = malloc(sizeof *run + count * sizeof(run_slot));
    if (!run)
        return fill(results, count, ONEFLIGHT_ENOMEM);
    pthread_mutex_init(&run->mutex, NULL);
    run->waiting = count;
    run->over = false;
    fill(results, count, ONEFLIGHT_PENDING);

    for (size_t i = 0; i < count; i++) {
        run_slot *slot = &run->slots[i];
        *slot = (run_slot){run, &results[i]};
        oneflight_result result;
        if (oneflight_get_async(cache, request_at(requests, i), &result, get_ended, slot) !=
            ONEFLIGHT_PENDING)
            get_ended(&result, slot);
    }

    for (size_t waited = count, idle = 0;;) {
        oneflight_fake_clock_advance(clock, tick);
        oneflight_maintain(cache);
        size_t waiting = count_waiting(run);
        if (waiting < waited)
            idle = 0;
        if (waiting == 0 || idle == ONEFLIGHT_MAX_IDLE_ROUNDS)
            break;
        waited = waiting;
        idle = oneflight_fake_db_step(db) ? 0 : idle + 1;
    }

    pthread_mutex_lock(&run->mutex);
    run->over = true;
    oneflight_status status = run->waiting ? ONEFLIGHT_PENDING : ONEFLIGHT_OK;
    unlock_and_free_if_last(run);
    return status;
}
