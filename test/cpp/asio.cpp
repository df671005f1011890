// async_get. This file is compiled for standalone Asio and again for Boost.Asio.
#include "support.hpp"

#ifdef TEST_BOOST_ASIO
#include <oneflight/boost_asio.hpp>

#include <boost/asio/bind_executor.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/use_future.hpp>
namespace asio = boost::asio;
#define HAS_SLOTS (BOOST_ASIO_VERSION >= 101900)
#else
#include <oneflight/asio.hpp>

#include <asio/bind_cancellation_slot.hpp>
#include <asio/bind_executor.hpp>
#include <asio/co_spawn.hpp>
#include <asio/detached.hpp>
#include <asio/io_context.hpp>
#include <asio/use_future.hpp>
#define HAS_SLOTS 1
#endif

TestSuite(asio, .timeout = 120);

namespace
{

using oneflight::async_get;

// Notes what a get completes with, and is one type so that the operation is compiled once.
struct note {
    void operator()(const std::exception_ptr &failure, const names::result &row) const
    {
        *log += (row ? *row : describe(failure)) + ";";
    }

    std::shared_ptr<std::string> log = std::make_shared<std::string>();
};

} // namespace

Test(asio, a_handler_is_posted_to_its_executor_which_has_work_until_then)
{
    asio::io_context io;
    held_names held;
    note noted;
    auto handler = [&] { return asio::bind_executor(io, noted); };
    for (int id : {0, 0, 1, 2})
        async_get(held.cache, id, handler());
    async_get(held.cache, 0, 0s, handler());
    CHECK(noted.log->empty() && io.poll() == 1 && !io.stopped() && held.promises.size() == 3);
    CHECK(std::exchange(*noted.log, "") == describe(ONEFLIGHT_ETIMEDOUT) + ";");

    std::thread database([&] {
        held.promises[0].set_value("v");
        held.promises[1].set_value(std::nullopt);
        held.promises[2].set_exception(std::make_exception_ptr(outage("2")));
    });
    database.join();
    async_get(held.cache, 0, handler());
    CHECK(noted.log->empty() && io.run() == 5 && *noted.log == "v;v;;outage: 2;v;");
}

Test(asio, a_future_gives_or_throws_and_a_get_may_bring_its_loader)
{
    names cache;
    auto loader = [](const int &id) { return id ? std::string("v") : throw outage("0"); };
    CHECK(*async_get(cache, 1, loader, {1h}, asio::use_future).get() == "v");
    auto failed = oneflight::async_try_get(cache, 0, loader, asio::use_future).get();
    CHECK(describe(failed.exception()) == "outage: 0");
    CHECK(THROWN(async_get(cache, 2, asio::use_future).get()) == describe(ONEFLIGHT_EINVAL));
}

Test(asio, cancelling_ends_one_wait_and_not_the_load)
{
    asio::io_context io;
    held_names held;
    note noted;
    auto handler = [&] { return asio::bind_executor(io, noted); };
    const std::string cancelled = describe(ONEFLIGHT_ECANCELED) + ";";
    oneflight::cancel_token token, unused;
    async_get(held.cache, 1, {.stop = token}, handler());
    async_get(held.cache, 1, handler());
    token.trigger();
    CHECK(io.poll() == 1 && std::exchange(*noted.log, "") == cancelled);
#if HAS_SLOTS
    asio::cancellation_signal signal;
    for (const auto &request : {oneflight::request(), oneflight::request{.stop = unused}}) {
        async_get(held.cache, 1, request, asio::bind_cancellation_slot(signal.slot(), handler()));
        signal.emit(asio::cancellation_type::total);
        signal.emit(asio::cancellation_type::terminal);
        CHECK(io.poll() == 1 && std::exchange(*noted.log, "") == cancelled);
        CHECK(!signal.slot().has_handler() && held.cache.stats().caller_cancels == 2);
    }
#endif
    held.promises.at(0).set_value("v");
    CHECK(io.run() == 1 && *noted.log == "v;");
}

Test(asio, a_stopped_loop_and_its_cache_may_be_destroyed_in_either_order)
{
    for (bool cache_first : {false, true}) {
        auto io = std::make_unique<asio::io_context>();
        auto answer_on_the_loop = [&](const int &, const names::promise &answer) {
            asio::post(*io, [answer] { answer.set_value("v"); });
        };
        auto cache = std::make_unique<names>(answer_on_the_loop,
                                             oneflight::options{.nonblocking_loader = true});
        note noted;
        cache->set(1, std::string(100, 'h'));
        for (int id : {1, 2})
            async_get(*cache, id, asio::bind_executor(*io, noted));
        if (cache_first)
            cache.reset();
        io.reset();
        CHECK(noted.log->empty() && noted.log.use_count() == 1);
    }
}

// Older editions of Asio have no coroutines with clang and libstdc++.
#if defined(ASIO_HAS_CO_AWAIT) || defined(BOOST_ASIO_HAS_CO_AWAIT)
static asio::awaitable<void> serve(names &cache, std::string &log)
{
    auto name = co_await async_get(cache, 1, asio::use_awaitable);
    try {
        co_await async_get(cache, 2, 1h, asio::use_awaitable);
    } catch (const std::system_error &error) {
        log = *name + ";" + error.code().message();
    }
}

Test(asio, a_coroutine_holds_its_result_even_after_the_cache_has_gone)
{
    asio::io_context io;
    auto held = std::make_unique<held_names>();
    std::string log;
    asio::co_spawn(io, serve(held->cache, log), asio::detached);
    io.poll();
    held->promises.at(0).set_value(std::string(100, 'v'));
    io.poll();
    CHECK(held->promises.size() == 2);
    held.reset();
    io.run();
    CHECK(log == std::string(100, 'v') + ";" + describe(ONEFLIGHT_ECLOSED));
}
#endif
