// Coroutines and std::stop_token. The caches come from support.cpp, which is C++17, so this also
// shows that a program can mix the two.
#include "support.hpp"

#include <coroutine>

TestSuite(cxx20, .timeout = 120);

namespace
{

// Starts at once, and frees itself at its end.
struct task {
    struct promise_type {
        task get_return_object()
        {
            return {std::coroutine_handle<promise_type>::from_promise(*this)};
        }

        std::suspend_never initial_suspend()
        {
            return {};
        }

        std::suspend_never final_suspend() noexcept
        {
            return {};
        }

        void return_void()
        {
        }

        void unhandled_exception()
        {
            std::terminate();
        }
    };

    std::coroutine_handle<> handle; // valid while the coroutine waits
};

struct outcome {
    std::string text;
    latch done{};
};

task await(names &cache, int id, const oneflight::request &request, outcome &into)
{
    try {
        auto made_earlier = cache.co_get(id, request);
        auto moved = std::move(made_earlier);
        auto name = co_await moved;
        into.text = name ? *name : "no row";
    } catch (...) {
        into.text = describe(std::current_exception());
    }
    latch_open(&into.done);
}

task count_allocations(names &cache, std::stop_token stop, std::size_t &count)
{
    oneflight::request request{.stop = std::move(stop)};
    std::size_t before = allocations();
    co_await cache.co_get(1);
    co_await cache.co_get(1, request);
    count = allocations() - before;
}

} // namespace

Test(cxx20, a_coroutine_is_given_what_a_get_would_be)
{
    held_names held;
    outcome led, joined, hit, missing, failed;
    await(held.cache, 1, {}, led);
    await(held.cache, 1, {}, joined);
    await(held.cache, 2, {}, missing);
    await(held.cache, 3, {}, failed);
    CHECK(led.text.empty() && held.promises.size() == 3);
    held.promises[0].set_value("v");
    held.promises[1].set_value(std::nullopt);
    held.promises[2].set_exception(std::make_exception_ptr(outage("3")));
    await(held.cache, 1, {}, hit);
    CHECK(led.text == "v" && joined.text == "v" && hit.text == "v");
    CHECK(missing.text == "no row" && failed.text == "outage: 3");
}

Test(cxx20, a_coroutine_goes_on_in_its_queue)
{
    held_names held;
    oneflight::queue queue;
    outcome got;
    await(held.cache, 1, {.queue = &queue}, got);
    held.promises[0].set_value("v");
    CHECK(got.text.empty());
    CHECK(queue.run() == 1 && got.text == "v");
}

Test(cxx20, a_coroutine_may_be_destroyed_while_it_waits)
{
    held_names held;
    oneflight::queue queue;
    outcome direct, queued, kept;
    task without_queue = await(held.cache, 1, {}, direct);
    task with_queue = await(held.cache, 1, {.queue = &queue}, queued);
    await(held.cache, 1, {}, kept);
    without_queue.handle.destroy();
    held.promises[0].set_value("v");
    with_queue.handle.destroy();
    CHECK(queue.run() == 1 && direct.text.empty() && queued.text.empty() && kept.text == "v");
}

Test(cxx20, a_load_may_end_while_its_coroutine_is_suspending)
{
    std::vector<outcome> outcomes(2000);
    names cache([](const int &) { return "v"; }, {.max_loader_threads = 2, .cache_nothing = true});
    std::stop_source stop;
    for (outcome &got : outcomes) {
        await(cache, 1, {.stop = stop.get_token()}, got);
        latch_wait(&got.done);
        CHECK(got.text == "v");
    }
}

Test(cxx20, a_stop_token_ends_every_kind_of_wait)
{
    held_names held;
    std::stop_source stop;
    const oneflight::request request{.stop = stop.get_token()};
    outcome awaited;
    std::error_code called_back, blocked, batched;
    await(held.cache, 1, request, awaited);
    held.cache.get_async(
        1, [&](const names::result &row) { called_back = row.error(); }, request);
    std::thread single([&] { blocked = held.cache.try_get(1, request).error(); });
    std::thread many([&] { batched = held.cache.try_get_many({1}, request)[0].error(); });
    wait_for_gets(held.cache.native_handle(), 4);
    stop.request_stop();
    single.join();
    many.join();
    CHECK(awaited.text == describe(ONEFLIGHT_ECANCELED));
    for (const auto &error : {called_back, blocked, batched})
        CHECK(error == std::errc::operation_canceled);

    CHECK(THROWN(held.cache.get(2, request)) == describe(ONEFLIGHT_ECANCELED));
    CHECK(held.promises.size() == 1);
    held.promises[0].set_value("v");
    CHECK(*held.cache.get(1, request) == "v");
}

Test(cxx20, a_stop_may_race_with_the_end_of_the_load)
{
    held_names held({.cache_nothing = true});
    for (int round = 0; round < 300; round++) {
        std::stop_source stop;
        outcome got;
        await(held.cache, 1, {.stop = stop.get_token()}, got);
        std::thread stopper([&] { stop.request_stop(); });
        held.promises.back().set_value("v");
        stopper.join();
        CHECK(got.text == "v" || got.text == describe(ONEFLIGHT_ECANCELED));
    }
}

Test(cxx20, a_hit_allocates_nothing)
{
    names cache([](const int &) { return "v"; });
    std::stop_source stop;
    cache.get(1);
    std::size_t before = allocations(), awaiting = 1;
    cache.get(1, {.timeout = 1s, .stop = stop.get_token()});
    CHECK(allocations() == before);
    count_allocations(cache, stop.get_token(), awaiting);
    CHECK(awaiting == 0 && cache.stats().hits == 3);
}
