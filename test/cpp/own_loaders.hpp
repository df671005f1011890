// The loader that one call brings, and how long that is used.
#include "support.hpp"

TestSuite(own_loaders, .timeout = 120);

Test(own_loaders, one_that_outlasts_its_call_is_moved_and_destroyed_after_its_load)
{
    auto witness = std::make_shared<std::string>("captured");
    latch may_return, called_back;
    auto loader = [&] {
        return [&may_return, witness, move_only = std::make_unique<int>()](const int &) {
            may_return.wait();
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
            called_back.open();
        });
        CHECK(witness.use_count() == 4);
        may_return.open();
        called_back.wait();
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
