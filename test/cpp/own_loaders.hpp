// The loader that one call brings, and how long that is used.
#include "support.hpp"

TestSuite(own_loaders, .timeout = 120);

Test(own_loaders, one_that_outlasts_its_call_is_moved_and_destroyed_after_its_load)
{
    auto witness = std::make_shared<std::string>("captured");
    latch may_return{}, called_back{};
    auto loader = [&] {
        return [&may_return, witness, move_only = std::make_unique<int>()](const int &) {
            latch_wait(&may_return);
            return *witness;
        };
    };
    {
        names cache;
        std::string got;
        CHECK(cache.try_get(1, loader(), {0s}).status() == ONEFLIGHT_ETIMEDOUT);
        CHECK(cache.refresh(2, loader()));
        cache.get_async(3, loader(), [&](const names::result &row) {
            got = *row;
            latch_open(&called_back);
        });
        CHECK(witness.use_count() == 4);
        latch_open(&may_return);
        latch_wait(&called_back);
        auto unused = [](const int &) { return "unused"; };
        CHECK(got == "captured" && *cache.get(1, unused) == got && *cache.get(2, unused) == got);
        CHECK(THROWN(cache.get(4)) == describe(ONEFLIGHT_EINVAL));
    }
    CHECK(witness.use_count() == 1);
}

Test(own_loaders, one_with_a_promise_lasts_until_the_answer)
{
    held_names held;
    auto witness = std::make_shared<int>();
    std::string got;
    held.cache.get_async(
        1, [&held, witness](const int &, const names::promise &p) { held.promises.push_back(p); },
        [&](const names::result &row) { got = *row; }, {1h});
    CHECK(witness.use_count() == 2);
    held.promises.at(0).set_value("v");
    CHECK(got == "v" && witness.use_count() == 1);
}

// Each of these options once made a get return before its loader had run.
Test(own_loaders, one_is_over_when_its_call_returns_whatever_the_options)
{
    for (int option = 0; option < 3; option++) {
        on_fake_clock options;
        options.refresh_ahead = option == 0 ? 0.5 : 0;
        options.stale_while_revalidate = option == 1 ? 1h : 0h;
        options.stale_if_error = option == 2 ? 1h : 0h;
        options.stale_if_slow = option == 2 ? 1ns : 0ns;
        names cache(options);
        cache.set(1, "old", 10s);
        options.advance(option == 0 ? 9s : 10s);
        std::string local = "new";
        std::atomic<int> runs{0};
        auto result = cache.get(1, [&](const int &) {
            options.advance(1ms);
            cache.maintain();
            runs++;
            return local;
        });
        CHECK(result && runs == 1 && cache.stats().unfinished == 0 && *cache.peek(1) == "new");
    }
}

Test(own_loaders, a_hit_does_not_wait_for_one_that_is_detached_or_has_a_timeout_or_a_stop)
{
    on_fake_clock options;
    options.refresh_ahead = 0.5;
    latch may_return{};
    names cache(options);
    for (int id : {1, 2, 3})
        cache.set(id, "old", 10s);
    options.advance(9s);
    auto loader = [&may_return](const int &) {
        latch_wait(&may_return);
        return "new";
    };
    oneflight::cancel_token token;
    CHECK(*cache.get(1, oneflight::detached(loader)) == "old");
    CHECK(*cache.get(2, loader, {1h}) == "old");
    CHECK(*cache.get(3, loader, {oneflight::forever, token}) == "old");
    CHECK(cache.stats().unfinished == 3);
    latch_open(&may_return);
}
