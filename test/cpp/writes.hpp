// Writes, visits and the listener.
#include "support.hpp"

TestSuite(writes, .timeout = 120);

Test(writes, conditions_say_whether_they_held)
{
    on_fake_clock options;
    names cache(options);
    CHECK(!cache.touch(1) && cache.set_if_absent(1, "a") && !cache.set_if_absent(1, "b"));
    auto seen = cache.get_if_present(1);
    CHECK(*seen == "a" && cache.set_if_same(1, seen, "c") && !cache.set_if_same(1, seen, "d"));
    CHECK(!cache.invalidate_if_same(1, seen) && cache.touch(1, 1h));
    options.advance(59min);
    CHECK(cache.peek(1).value() == "c" && cache.invalidate_if_same(1, cache.peek(1)));
    CHECK(!cache.get_if_present(1) && cache.stats().not_present == 1);
    CHECK(THROWN(cache.set_if_same(1, {}, "e")) == describe(ONEFLIGHT_EINVAL));
    cache.close();
    CHECK(THROWN(cache.set(1, "f")) == describe(ONEFLIGHT_ECLOSED));
}

Test(writes, a_set_may_keep_the_expiry_of_the_value_that_it_replaces)
{
    on_fake_clock options;
    names cache(options);
    oneflight::request window;
    window.ttl = 10s;
    window.keep_ttl = true;
    CHECK(cache.set_if_absent(1, "a", window));
    options.advance(9s);
    cache.set(1, "b", window);
    CHECK(cache.set_if_same(1, cache.get(1, window), "c", window) && *cache.peek(1) == "c");
    options.advance(1s);
    CHECK(!cache.peek(1));
}

Test(writes, tags_may_be_many_but_hold_no_nul)
{
    names cache;
    oneflight::request request;
    for (int count = 1; count < 12; count++) {
        request.tags.push_back(std::to_string(count));
        cache.set(1, "v", request);
        cache.invalidate_tag(request.tags.back());
        CHECK(!cache.peek(1));
    }
    request.tags = {std::string("a\0b", 3)};
    CHECK(THROWN(cache.set(1, "v", request)) == describe(ONEFLIGHT_EINVAL));
    CHECK(THROWN(cache.invalidate_tag(request.tags[0])) == describe(ONEFLIGHT_EINVAL));
}

Test(writes, an_expired_value_is_served_while_it_is_refreshed)
{
    on_fake_clock options;
    options.stale_while_revalidate = 1h;
    held_names held(options);
    oneflight::request tagged;
    tagged.tags = {"t"};
    for (int id : {1, 2, 3})
        held.cache.set(id, "old", id == 2 ? tagged : oneflight::request());
    held.cache.expire(1);
    held.cache.expire_tag("t");
    CHECK(!held.cache.peek(1) && !held.cache.peek(2) && held.cache.peek(3));
    held.cache.expire_all();
    CHECK(held.cache.refresh(3) && held.promises.at(0).load().is_refresh());
    CHECK(held.cache.get(3).source() == ONEFLIGHT_SOURCE_STALE);
    held.promises[0].set_value("new");
    CHECK(*held.cache.get(3) == "new");
}

Test(writes, visitors_and_filters_see_typed_entries_and_may_throw)
{
    names cache;
    for (int id = 0; id < 10; id++)
        cache.set(id, std::to_string(id));
    cache.invalidate_matching([](int id) { return id >= 4; });
    int sum = 0, visits = 0;
    cache.for_each([&](int id, const std::string &name) { sum += id * std::stoi(name); });
    cache.for_each([&](int, const std::string &, const oneflight_entry_info &entry) {
        return entry.is_object && ++visits < 2;
    });
    CHECK(sum == 1 + 4 + 9 && visits == 2);

    auto fail = [&](int, const std::string &) { throw outage(std::to_string(++visits)); };
    CHECK(THROWN(cache.for_each(fail)) == "outage: 3" && visits == 3);
    auto fail_for_one = [](int id) { return id == 1 ? throw outage("filter") : id == 2; };
    CHECK(THROWN(cache.invalidate_matching(fail_for_one)) == "outage: filter");
    CHECK(cache.peek(0) && !cache.peek(1) && !cache.peek(2) && cache.peek(3));
}

Test(writes, the_listener_is_told_of_typed_entries)
{
    on_fake_clock options;
    std::vector<std::tuple<int, std::string, oneflight_removal>> told;
    names::callbacks callbacks;
    callbacks.on_remove = [&](int id, const std::string &name, oneflight_removal why) {
        told.emplace_back(id, name, why);
    };
    names cache(callbacks, options);
    cache.set(1, "a");
    cache.set(1, "b");
    cache.maintain();
    cache.clear();
    cache.maintain();
    CHECK(told == decltype(told){{1, "a", ONEFLIGHT_REMOVAL_REPLACED},
                                 {1, "b", ONEFLIGHT_REMOVAL_INVALIDATED}});
    cache.set(1, "c");
    cache.set(2, "d");
    cache.resize(1, 0);
    CHECK(cache.stats().evictions == 1);
}

Test(writes, a_value_may_point_to_an_array)
{
    oneflight::cache<int, std::unique_ptr<char[]>> cache;
    cache.set(1, std::make_unique<char[]>(3));
    auto array = cache.peek(1);
    CHECK(array.value()[2] == 0);
}
