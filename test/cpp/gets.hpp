// Results, options and requests.
#include "support.hpp"

TestSuite(gets, .timeout = 120);

static std::optional<std::string> query(int id)
{
    return id > 0 ? std::optional(std::string(100, 'x') + std::to_string(id)) : std::nullopt;
}

Test(gets, a_miss_loads_and_a_hit_shares_the_value)
{
    int queries = 0;
    oneflight::cache<int, std::string> cache([&](const int &id) -> std::optional<std::string> {
        queries++;
        return query(id);
    });
    auto led = cache.get(7), hit = cache.get(7);
    CHECK(led && *led == query(7) && led->size() == 101 && &*led == &hit.value());
    CHECK(led.source() == ONEFLIGHT_SOURCE_LED && hit.source() == ONEFLIGHT_SOURCE_HIT);
    cache.invalidate(7);
    auto reloaded = cache.get(7);
    CHECK(&*reloaded != &*hit && *hit == query(7) && queries == 2);

    auto missing = cache.get(0);
    CHECK(!missing && !missing.error() && !missing.exception());
    CHECK(THROWN(missing.value()) == describe(ONEFLIGHT_NOT_FOUND));
    CHECK(THROWN(*missing) == describe(ONEFLIGHT_NOT_FOUND));
    CHECK(THROWN(cache.get(0)->size()) == describe(ONEFLIGHT_NOT_FOUND));
    cache.close();
    CHECK(THROWN(*cache.try_get(7)) == describe(ONEFLIGHT_ECLOSED));
}

Test(gets, a_move_only_value_lasts_until_its_last_result_goes)
{
    using boxed = std::unique_ptr<std::shared_ptr<int>>;
    auto witness = std::make_shared<int>();
    oneflight::cache<int, boxed> cache([&, move_only = std::make_unique<int>()](const int &) {
        return std::make_unique<std::shared_ptr<int>>(witness);
    });
    auto first = cache.get(1);
    const boxed *value = &*first;
    std::vector<oneflight::result<boxed>> copies(20, first);
    auto moved = std::move(first);
    CHECK(!first && &*moved == value); // NOLINT(bugprone-use-after-move)
    first = moved = copies[19];
    copies.clear();
    moved = {};
    cache.invalidate(1);
    cache.maintain();
    CHECK(&*first == value && witness.use_count() == 2);
    first = {};
    cache.maintain();
    CHECK(witness.use_count() == 1);
}

Test(gets, a_hit_allocates_nothing)
{
    names cache(query);
    oneflight::cancel_token token;
    oneflight::request request{1s, token, 1min, {"a", "b"}};
    std::string captured(100, 'x');
    auto loader = [&captured](const int &) { return captured; };
    cache.get(1);

    int found = 0;
    std::size_t before = allocations();
    auto hit = cache.get(1), copy = hit;
    found += bool(copy) + bool(cache.get(1, 1s)) + bool(cache.try_get(1, request));
    found += bool(cache.get(1, loader));
    cache.get_async(1, [&](const names::result &outcome) { found += bool(outcome); });
    std::size_t made = allocations() - before;
    CHECK(found == 5 && made == 0);
    before = allocations();
    cache.get(2);
    CHECK(allocations() > before);
}

static_assert(oneflight::duration(1500us).native() == 1500000);
static_assert(oneflight::duration(1.5s).native() == 1500 * ONEFLIGHT_MILLISECOND);
static_assert(oneflight::duration(0.1ns).native() == 1);
static_assert(oneflight::duration(std::chrono::hours::max()).native() == ONEFLIGHT_FOREVER);
static_assert(oneflight::duration(std::chrono::hours::min()).native() == ONEFLIGHT_NO_CACHE);
static_assert(oneflight::forever.native() == ONEFLIGHT_FOREVER);

Test(gets, each_option_reaches_its_field)
{
    oneflight::options given{1ns,  2ns,  3,    4,  5,  6ns, 7,  8,    9ns,  10ns,
                             11ns, 12ns, 13ns, 14, 15, 16,  17, true, false};
    given.native.thread_stack_size = 18;
    oneflight_options got = given.to_native();
    CHECK(got.default_ttl == 1 && got.idle_ttl == 2 && got.max_entries == 3 && got.max_bytes == 4);
    CHECK(got.eviction == 5 && got.load_timeout == 6 && got.refresh_ahead == 7);
    CHECK(got.ttl_jitter == 8 && got.stale_while_revalidate == 9 && got.stale_if_error == 10);
    CHECK(got.stale_if_slow == 11 && got.not_found_ttl == 12 && got.error_ttl == 13);
    CHECK(got.max_loads == 14 && got.max_queued_loads == 15 && got.max_waiters == 16);
    CHECK(got.max_loader_threads == 17 && got.nonblocking_loader && !got.cache_nothing);
    CHECK(got.thread_stack_size == 18);
}

Test(gets, an_option_in_native_is_honoured_or_refused)
{
    oneflight::options options;
    options.native.max_entries = 2;
    options.native.default_ttl = 1;
    oneflight_options got = options.to_native();
    CHECK(got.max_entries == 2 && got.default_ttl == 1);
    options.max_entries = 2;
    CHECK(THROWN(names(options)).empty());
    options.max_entries = 3;
    CHECK(mentions(THROWN_TEXT(names(options)), "options.native.max_entries"));

    options = {};
    options.native.loader = [](oneflight_load *, void *) { return ONEFLIGHT_NOT_FOUND; };
    CHECK(mentions(THROWN_TEXT(names(options)), "cannot have a loader"));
}

Test(gets, bytes_from_the_c_api_are_not_taken_for_an_object)
{
    names cache;
    int id = 1;
    oneflight_set(cache.native_handle(), &id, sizeof id, "bytes", 5, 0);
    CHECK(cache.try_get(1).error() == ONEFLIGHT_EFORMAT);
    CHECK(THROWN(cache.for_each([](int, const std::string &) {})) == describe(ONEFLIGHT_EFORMAT));
}

Test(gets, a_bad_option_is_named)
{
    oneflight::options options;
    options.ttl_jitter = 2;
    CHECK(THROWN(names(options)) == describe(ONEFLIGHT_EINVAL));
    CHECK(mentions(THROWN_TEXT(names(options)), "ttl_jitter"));
}

Test(gets, a_ttl_of_zero_caches_nothing)
{
    on_fake_clock options;
    names cache(
        [](const int &id, names::load &load) {
            if (id < 10)
                load.set_ttl(std::chrono::seconds(id));
            return "v";
        },
        options);
    oneflight::request request;
    request.ttl = 0s;
    CHECK(cache.get(0) && cache.get(10, request) && cache.get(2) && cache.get(11));
    cache.set(12, "v", 0s);
    CHECK(!cache.peek(0) && !cache.peek(10) && !cache.peek(12) && cache.peek(2));
    options.advance(2s);
    CHECK(!cache.peek(2) && cache.peek(11));
}

Test(gets, a_timeout_and_a_token_end_the_wait_but_not_the_load)
{
    held_names held;
    CHECK(THROWN(held.cache.get(1, 1ms)) == describe(ONEFLIGHT_ETIMEDOUT));
    auto late = held.cache.try_get(1, 0s);
    CHECK(late.error() == std::errc::timed_out && late.error() == ONEFLIGHT_ETIMEDOUT);

    oneflight::cancel_token token;
    std::thread canceller([&] {
        wait_for_gets(held.cache.native_handle(), 3);
        token.trigger();
    });
    CHECK(held.cache.try_get(1, {oneflight::forever, token}).error() ==
          std::errc::operation_canceled);
    canceller.join();
    held.promises.at(0).set_value("v");
    CHECK(*held.cache.get(1) == "v" && held.promises.size() == 1);
}

Test(gets, the_destructor_waits_for_a_loader_that_uses_the_cache)
{
    latch started{};
    oneflight_status seen = ONEFLIGHT_OK;
    {
        names cache([&](const int &, names::load &load) {
            latch_open(&started);
            AWAIT(load.time_left() <= 0s);
            seen = cache.try_get(2).status();
            return "v";
        });
        cache.try_get(1, 0s);
        latch_wait(&started);
    }
    CHECK(seen == ONEFLIGHT_ECLOSED);
}

Test(gets, a_loader_keeps_the_previous_value)
{
    on_fake_clock options;
    options.stale_if_error = 1h;
    names cache(
        [](const int &, names::load &load) -> std::optional<std::string> {
            if (const std::string *old = load.previous(); old && *old == "v")
                return load.keep();
            load.add_tag("found late");
            return "v";
        },
        options);
    auto first = cache.get(1);
    options.advance(6min);
    auto second = cache.get(1);
    CHECK(second.source() == ONEFLIGHT_SOURCE_LED && &*second == &*first);
    cache.invalidate_tag("found late");
    CHECK(!cache.peek(1));
}
