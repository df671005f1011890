// A cache, its promises, its queues and its tokens can be destroyed in any order.
#include "support.hpp"
#include "support/tasks.h"

#include <sys/wait.h>

TestSuite(lifetimes, .timeout = 120);

namespace lifetimes
{

// A cache whose promises outlive it, and whose allocator shows when the C cache is freed.
struct scene {
    scene()
    {
        options.nonblocking_loader = true;
        options.stale_if_error = 1h;
        options.native.allocator = &heap_allocator;
        cache.emplace([this](const int &, const names::promise &p) { promises.push_back(p); },
                      options);
    }

    void get(int id, const oneflight::request &request = {})
    {
        auto keep = [this, alive = callbacks](const names::result &row) { got.push_back(row); };
        cache->get_async(id, keep, request);
    }

    void get(int id, oneflight::queue &queue)
    {
        oneflight::request request;
        request.queue = &queue;
        get(id, request);
    }

    on_fake_clock options;
    std::shared_ptr<int> callbacks = std::make_shared<int>(); // each callback has a copy
    std::vector<names::promise> promises;
    std::vector<names::result> got;
    std::optional<names> cache;
};

} // namespace lifetimes

Test(lifetimes, a_promise_outlives_its_cache_and_then_does_nothing)
{
    lifetimes::scene scene;
    for (int id : {1, 2, 3})
        scene.get(id);
    names::load load = scene.promises[0].load();
    scene.cache.reset();
    CHECK(live_bytes() == 0 && scene.got.size() == 3 && scene.got[2].error() == ONEFLIGHT_ECLOSED);
    load.set_ttl(1s);
    load.add_tag("t");
    CHECK(load.time_left() == 0s && !load.previous() && !load.native_handle());
    scene.promises[0].set_value("v");
    scene.promises[1].set_exception(std::make_exception_ptr(outage("late")));
    CHECK(scene.got.size() == 3 && outage::alive == 0);
}

Test(lifetimes, the_load_of_a_promise_does_nothing_after_the_answer)
{
    lifetimes::scene scene;
    scene.get(1);
    names::load load = scene.promises[0].load();
    scene.promises[0].set_value("v");
    load.add_tag("t");
    scene.cache->invalidate_tag("t");
    CHECK(scene.cache->peek(1) && load.time_left() == 0s);
    scene.got.clear();
}

Test(lifetimes, a_previous_value_that_a_promise_has_lent_outlives_the_cache)
{
    lifetimes::scene scene;
    scene.cache->set(1, std::string(100, 'a'), 1s);
    scene.options.advance(1s);
    scene.get(1);
    const std::string *old = scene.promises[0].load().previous();
    scene.cache.reset();
    CHECK(live_bytes() > 0 && *old == std::string(100, 'a'));
    scene.promises[0].set_value(scene.promises[0].load().keep());
    CHECK(live_bytes() == 0);
}

Test(lifetimes, an_answer_may_race_with_the_destructor)
{
    for (int round = 0; round < 200; round++) {
        lifetimes::scene scene;
        std::atomic<int> calls{0};
        scene.cache->get_async(1, [&](const names::result &) { calls++; });
        std::atomic<bool> worker_runs{false};
        std::thread worker([&] {
            worker_runs = true;
            if (round % 2)
                scene.promises[0].load().native_handle();
            scene.promises[0].set_value("v");
        });
        while (round % 4 > 1 && !worker_runs)
            std::this_thread::yield();
        scene.cache.reset();
        CHECK(calls == 1);
        worker.join();
        CHECK(live_bytes() == 0);
    }
}

Test(lifetimes, an_answer_waits_for_another_thread_that_is_using_the_load)
{
    std::optional<name_bytes::promise> promise;
    std::atomic<bool> is_answering{false}, is_answered{false}, answered_while_filling{false};
    oneflight::options options;
    options.nonblocking_loader = true;
    name_bytes cache([&](const int &, const name_bytes::promise &given) { promise = given; },
                     options);
    cache.get_async(1, [&](const name_bytes::result &) { is_answered = true; });
    latch filling{};
    std::thread worker([&, load = promise->load()] {
        load.reserve(1, [&](char *) {
            load.set_ttl(1s);
            latch_open(&filling);
            AWAIT(is_answering && test_thread_is_asleep());
            answered_while_filling = is_answered.load();
        });
    });
    latch_wait(&filling);
    is_answering = true;
    promise->set_exception(std::make_exception_ptr(outage("gave up")));
    worker.join();
    CHECK(is_answered && !answered_while_filling);
}

Test(lifetimes, a_promise_keeps_the_key_that_its_loader_was_given)
{
    const std::string_view *seen = nullptr;
    std::optional<oneflight::promise<int>> kept;
    {
        oneflight::options options;
        options.nonblocking_loader = true;
        oneflight::cache<std::string_view, int> cache(
            [&](const std::string_view &key, const oneflight::promise<int> &answer) {
                seen = &key;
                kept = answer;
            },
            options);
        cache.try_get(std::string(100, 'k'), 0s);
    }
    CHECK(*seen == std::string(100, 'k'));
}

// The layer knows a coroutine by its return type, so C++17 can stand in for one.
Test(lifetimes, a_coroutine_keeps_its_captures_past_its_answer_and_its_cache)
{
    using task = std::tuple<>;
    oneflight::options options;
    options.nonblocking_loader = true;
    for (bool is_for_one_get : {false, true}) {
        std::optional<names::promise> in_frame;
        std::weak_ptr<int> capture;
        auto coroutine = [&, owned = std::make_shared<int>()](const int &,
                                                              const names::promise &answer) {
            capture = owned;
            in_frame = answer;
            return task();
        };
        if (is_for_one_get)
            names(options).get_async(1, std::move(coroutine), [](const names::result &) {});
        else
            names(std::move(coroutine), options).try_get(1, 0s);
        in_frame->set_value("late");
        CHECK(!capture.expired());
        in_frame.reset();
        CHECK(capture.expired());
    }

    names cache(options);
    std::optional<names::promise> in_frame;
    auto capture = std::make_shared<int>();
    auto answers_at_once = [&in_frame, capture](const int &, const names::promise &answer) {
        in_frame = answer;
        answer.set_value("v");
        return task();
    };
    CHECK(*cache.get(1, std::move(answers_at_once)) == "v" && capture.use_count() == 2);
    in_frame.reset();
    CHECK(capture.use_count() == 1);
}

Test(lifetimes, a_queue_that_outlives_the_cache_still_delivers)
{
    lifetimes::scene scene;
    oneflight::queue queue;
    scene.get(1, queue);
    scene.get(2, queue);
    scene.promises[0].set_value("v");
    scene.cache.reset();
    CHECK(scene.got.empty() && queue.run() == 2);
    CHECK(*scene.got[0] == "v" && scene.got[1].error() == ONEFLIGHT_ECLOSED && live_bytes() > 0);
    scene.got.clear();
    CHECK(live_bytes() == 0);
}

Test(lifetimes, a_destroyed_queue_discards_its_callbacks_before_or_after_the_cache_goes)
{
    for (bool cache_first : {false, true}) {
        lifetimes::scene scene;
        {
            oneflight::queue queue;
            for (int id : {0, 1, 2})
                scene.get(id, queue);
            scene.promises[0].set_value("v");
            if (cache_first)
                scene.cache.reset();
        }
        scene.promises[1].set_value("v");
        scene.cache.reset();
        CHECK(scene.got.empty() && scene.callbacks.use_count() == 1 && live_bytes() == 0);
    }
}

Test(lifetimes, a_callback_in_a_queue_may_destroy_the_cache_and_the_queue)
{
    lifetimes::scene scene;
    auto queue = std::make_unique<oneflight::queue>();
    oneflight::request request;
    request.queue = queue.get();
    auto destroy_both = [&](const names::result &row) {
        scene.cache.reset();
        queue.reset();
        CHECK(*row == "v");
    };
    scene.cache->get_async(1, destroy_both, request);
    scene.promises[0].set_value("v");
    CHECK(queue->run() == 1 && live_bytes() == 0);
}

Test(lifetimes, the_destructor_waits_for_a_running_loader_even_if_the_c_cache_stays)
{
    oneflight::queue queue;
    oneflight::request request;
    request.queue = &queue;
    latch started{};
    bool returned = false;
    oneflight_status delivered = ONEFLIGHT_OK;
    {
        names cache([&](const int &, names::load &load) {
            latch_open(&started);
            AWAIT(load.time_left() == 0s);
            returned = true;
            return "v";
        });
        cache.get_async(
            1, [&](const names::result &row) { delivered = row.status(); }, request);
        latch_wait(&started);
    }
    CHECK(returned && queue.run() == 1 && delivered == ONEFLIGHT_ECLOSED);
}

Test(lifetimes, a_token_may_go_before_its_get)
{
    lifetimes::scene scene;
    {
        oneflight::cancel_token token;
        scene.get(1, {oneflight::forever, token});
    }
    scene.promises[0].set_value("v");
    CHECK(*scene.got.at(0) == "v");
    scene.got.clear();
}

Test(lifetimes, a_forked_child_does_not_wait_for_the_threads_of_its_parent)
{
    oneflight::detail::gate gate;
    std::optional<oneflight::detail::gate::pass> inherited(gate), never_dropped(gate);
    pid_t child = fork();
    if (child == 0) {
        inherited.reset();
        gate.shut();
        _exit(oneflight::detail::gate::pass(gate) ? 1 : 0);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}
