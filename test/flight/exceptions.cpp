// A C++ exception that leaves a loader strands no waiter.
#include <atomic>
#include <stdexcept>
#include <thread>

#include <criterion/criterion.h>
#include <oneflight/oneflight.h>
#include <pthread.h>

TestSuite(exceptions, .timeout = 120);

namespace
{

oneflight_cache *cache;

oneflight_stats stats()
{
    oneflight_stats figures = ONEFLIGHT_STATS_INIT;
    oneflight_get_stats(cache, &figures);
    return figures;
}

oneflight_status succeed(oneflight_load *load, void *)
{
    return oneflight_load_set(load, "v", 1);
}

oneflight_status throw_at_once(oneflight_load *load, void *)
{
    oneflight_load_set(load, "abandoned", 9);
    throw std::runtime_error("origin down");
}

oneflight_status throw_once_joined(oneflight_load *load, void *context)
{
    while (stats().joins == 0)
        std::this_thread::yield();
    return throw_at_once(load, context);
}

oneflight_status exit_thread(oneflight_load *, void *)
{
    pthread_exit(nullptr);
}

void throw_from_batch(oneflight_load *const *loads, size_t, void *)
{
    throw_at_once(loads[0], nullptr);
}

oneflight_request request_for(const char *key, oneflight_loader *loader,
                              oneflight_duration timeout = ONEFLIGHT_FOREVER)
{
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = key;
    request.key_size = 1;
    request.loader = loader;
    request.timeout = timeout;
    return request;
}

oneflight_status get(const oneflight_request &request)
{
    oneflight_result result;
    oneflight_status status = oneflight_get_with(cache, &request, &result);
    oneflight_release(&result);
    return status;
}

void open_cache(bool nonblocking = false)
{
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    options.max_loader_threads = options.max_loads = 1;
    options.nonblocking_loader = nonblocking;
    options.batch_loader = throw_from_batch;
    cr_assert(oneflight_new(&options, &cache) == ONEFLIGHT_OK);
}

// The key, the only loader thread and the only place for a load must all be free again.
void check_recovery_and_free()
{
    cr_assert(oneflight_in_flight_count(cache) == 0);
    cr_assert(get(request_for("a", succeed, ONEFLIGHT_HOUR)) == ONEFLIGHT_OK);
    oneflight_free(cache);
}

std::thread start_joiner(oneflight_status &status)
{
    return std::thread([&status] {
        while (stats().leads == 0)
            std::this_thread::yield();
        status = get(request_for("a", succeed));
    });
}

template <typename Call> bool throws(Call call)
{
    try {
        call();
    } catch (const std::runtime_error &) {
        return true;
    }
    return false;
}

oneflight_status catch_from_nested_get(oneflight_load *load, void *)
{
    if (!throws([] { get(request_for("b", throw_at_once)); }))
        return ONEFLIGHT_ELOAD;
    // The library must know that this thread is still inside the load of "c".
    if (get(request_for("c", succeed)) != ONEFLIGHT_EDEADLK)
        return ONEFLIGHT_ELOAD;
    return succeed(load, nullptr);
}

void count_callback(oneflight_result *result, void *count)
{
    oneflight_release(result);
    ++*static_cast<std::atomic<int> *>(count);
}

} // namespace

Test(exceptions, on_the_leaders_thread_reach_the_leader_and_fail_the_joiners)
{
    oneflight_status joined = ONEFLIGHT_OK;
    int cancel_state;
    open_cache();
    std::thread joiner = start_joiner(joined);
    bool thrown = throws([] { get(request_for("a", throw_once_joined)); });
    joiner.join();
    cr_assert(thrown && joined == ONEFLIGHT_ELOAD);
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &cancel_state);
    cr_assert(cancel_state == PTHREAD_CANCEL_ENABLE);
    check_recovery_and_free();
}

Test(exceptions, on_a_loader_thread_fail_every_caller)
{
    oneflight_status joined = ONEFLIGHT_OK;
    open_cache();
    std::thread joiner = start_joiner(joined);
    oneflight_status led = get(request_for("a", throw_once_joined, ONEFLIGHT_HOUR));
    joiner.join();
    cr_assert(led == ONEFLIGHT_ELOAD && joined == ONEFLIGHT_ELOAD);
    check_recovery_and_free();
}

Test(exceptions, from_a_batch_loader_fail_its_loads)
{
    const oneflight_request requests[] = {request_for("a", nullptr), request_for("b", nullptr)};
    oneflight_result results[2];
    open_cache();
    cr_assert(oneflight_get_many(cache, requests, 2, results) == ONEFLIGHT_OK);
    for (oneflight_result &result : results) {
        cr_assert(result.status == ONEFLIGHT_ELOAD);
        oneflight_release(&result);
    }
    check_recovery_and_free();
}

Test(exceptions, may_be_caught_by_the_loader_that_made_the_get)
{
    open_cache();
    cr_assert(get(request_for("c", catch_from_nested_get)) == ONEFLIGHT_OK);
    check_recovery_and_free();
}

Test(exceptions, that_leave_an_async_get_take_the_place_of_its_callback)
{
    const oneflight_request request = request_for("a", throw_at_once, ONEFLIGHT_HOUR);
    oneflight_result result;
    std::atomic<int> callbacks(0);
    open_cache(true);
    cr_assert(
        throws([&] { oneflight_get_async(cache, &request, &result, count_callback, &callbacks); }));
    check_recovery_and_free();
    cr_assert(callbacks == 0);
}

Test(exceptions, the_guard_lets_a_loader_thread_exit)
{
    open_cache();
    cr_assert(get(request_for("a", exit_thread, ONEFLIGHT_HOUR)) == ONEFLIGHT_ELOAD);
    check_recovery_and_free();
}

Test(exceptions, a_cache_made_without_options_stops_them_too)
{
    cr_assert(oneflight_new(nullptr, &cache) == ONEFLIGHT_OK);
    cr_assert(get(request_for("a", throw_at_once, ONEFLIGHT_HOUR)) == ONEFLIGHT_ELOAD);
    check_recovery_and_free();
}
