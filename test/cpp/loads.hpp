// What a loader can do beyond returning its value.
#include "support.hpp"

TestSuite(loads, .timeout = 120);

template <class Cache> void check_also_set()
{
    Cache cache([](const int &id, typename Cache::load &load) {
        Cache::also_set(load, id + 1, "next");
        return id > 0 ? "v" : throw outage("after also_set");
    });
    CHECK(*cache.get(1) == "v" && *cache.peek(2) == "next");
    CHECK(cache.try_get(-5).error() == ONEFLIGHT_ELOAD && !cache.peek(-4));
}

Test(loads, also_set_stores_another_row_if_the_load_succeeds)
{
    check_also_set<names>();
    check_also_set<name_bytes>();
}

Test(loads, a_private_answer_reaches_only_its_leader)
{
    held_names held;
    std::string got;
    held.cache.get_async(1, [&](const names::result &row) { got += "leader " + *row; });
    held.cache.get_async(1, [&](const names::result &row) { got += ", joiner " + *row; });
    for (std::size_t i = 0; i < 2; i++) {
        held.promises.at(i).load().set_private();
        held.promises[i].set_value(std::to_string(i));
    }
    CHECK(got == "leader 0, joiner 1" && !held.cache.peek(1));
}

Test(loads, reserved_bytes_become_the_value_only_if_they_were_filled_in)
{
    using namespace std::string_view_literals;
    char *written = nullptr;
    name_bytes cache([&](const int &id, name_bytes::load &load) -> std::optional<std::string> {
        if (id == 1)
            return load.reserve(3, [&](char *bytes) { "abc"sv.copy(written = bytes, 3); });
        auto read = [id](char *bytes) {
            "abc"sv.copy(bytes, 3);
            return id == 2 ? 2 : id == 3 ? -1 : throw outage("read");
        };
        try {
            return load.reserve(100, read);
        } catch (const outage &) {
            return std::nullopt;
        }
    });
    auto whole = cache.get(1);
    CHECK(*whole == "abc" && whole->data() == written && *cache.get(2) == "ab");
    CHECK(THROWN(cache.get(3)) == describe(ONEFLIGHT_EINVAL));
    CHECK(cache.try_get(4).error() == ONEFLIGHT_ELOAD);
}
