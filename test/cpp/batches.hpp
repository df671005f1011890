// get_many and batch loaders.
#include "support.hpp"

TestSuite(batches, .timeout = 120);

// It has the even rows, returns one that nobody asked for, and fails for a negative key.
struct batched_names {
    explicit batched_names(const oneflight::options &options = {})
        : cache({{},
                 [this](const std::vector<int> &ids, std::vector<names::load> &loads) {
                     return query(ids, loads);
                 }},
                options)
    {
    }

    std::map<int, std::string> query(const std::vector<int> &ids, std::vector<names::load> &loads)
    {
        queries.push_back(ids);
        std::map<int, std::string> rows{{1000, "not wanted"}};
        for (std::size_t i = 0; i < ids.size(); i++) {
            if (ids[i] < 0)
                throw outage("batch");
            if (ids[i] % 2 == 0)
                rows[ids[i]] = std::to_string(ids[i]);
            loads[i].add_tag("row " + std::to_string(ids[i]));
        }
        return rows;
    }

    std::vector<std::vector<int>> queries;
    names cache;
};

Test(batches, one_query_loads_what_is_missing_and_a_key_left_out_is_a_missing_row)
{
    batched_names batched;
    CHECK(*batched.cache.get(2) == "2" && !batched.cache.get(1));
    auto rows = batched.cache.get_many({4, 2, 3, 6, 4});
    CHECK(rows.size() == 5 && *rows[0] == "4" && *rows[1] == "2" && *rows[3] == "6");
    CHECK(rows[2].status() == ONEFLIGHT_NOT_FOUND && &*rows[4] == &*rows[0]);
    CHECK(batched.queries == std::vector<std::vector<int>>{{2}, {1}, {4, 3, 6}});

    batched.cache.invalidate_tag("row 6");
    CHECK(batched.cache.peek(4) && !batched.cache.peek(6) && !batched.cache.peek(1000));
    CHECK(batched.cache.get_many(std::vector<int>()).empty());
}

Test(batches, an_exception_fails_the_keys_of_its_batch_and_no_others)
{
    batched_names batched;
    batched.cache.get(2);
    auto rows = batched.cache.try_get_many({2, 4, -1});
    CHECK(*rows[0] == "2" && describe(rows[1].exception()) == "outage: batch");
    CHECK(rows[1].exception() == rows[2].exception());
    batched.cache.close();
    CHECK(THROWN(batched.cache.get_many({2})) == describe(ONEFLIGHT_ECLOSED));
}

Test(batches, two_loads_of_one_key_each_get_a_row)
{
    static std::vector<oneflight_load *> intercepted;
    oneflight::options options;
    options.nonblocking_loader = true;
    options.native.interceptor = [](oneflight_load *const *loads, std::size_t count, void *) {
        intercepted.insert(intercepted.end(), loads, loads + count);
    };
    batched_names batched(options);
    std::string got;
    batched.cache.try_get_many({2}, {0s});
    batched.cache.get_async(2, [&](const names::result &row) { got += row.value(); });
    batched.cache.invalidate(2);
    batched.cache.try_get_many({2, 4}, {0s});
    batched.cache.get_async(2, [&](const names::result &row) { got += row.value(); });
    CHECK(intercepted.size() == 3);
    oneflight_load_proceed(intercepted.data(), intercepted.size());
    CHECK(got == "22" && batched.cache.peek(4));
}

Test(batches, rows_behind_a_view_are_left_as_they_are)
{
    using row = std::pair<int, std::string>;
    struct view {
        row *first;
        row *begin() const
        {
            return first;
        }
        row *end() const
        {
            return first + 1;
        }
    };
    row table{1, "Ada"};
    names::callbacks functions;
    functions.load_many = [&](const std::vector<int> &) { return view{&table}; };
    names cache(functions);
    CHECK(*cache.get(1) == "Ada" && table.second == "Ada");
}

Test(batches, an_extra_row_is_stored_with_the_tags_of_the_loads_unless_it_was_written_meanwhile)
{
    names *self = nullptr;
    names::callbacks functions;
    functions.load_many = [&](const std::vector<int> &) {
        self->invalidate(11);
        return std::map<int, std::optional<std::string>>{
            {2, "b"}, {10, "x"}, {11, "old"}, {12, {}}};
    };
    names cache(functions);
    self = &cache;
    oneflight::request tagged;
    tagged.tags = {"t"};
    CHECK(*cache.get_many({1, 2}, tagged).at(1) == "b");
    CHECK(*cache.peek(10) == "x" && !cache.peek(11) && !cache.peek(12));
    cache.invalidate_tag("t");
    CHECK(!cache.peek(10));
}

Test(batches, an_extra_row_is_declined_if_the_loads_differ_in_their_tags)
{
    on_fake_clock options;
    options.max_batch_size = 2;
    options.batch_delay = 1s;
    names::callbacks functions;
    functions.load_many = [](const std::vector<int> &) {
        return std::map<int, std::optional<std::string>>{{1, "a"}, {2, "b"}, {10, "x"}};
    };
    names cache(functions, options);
    oneflight::request tagged{0s};
    tagged.tags = {"row 1"};
    cache.try_get(1, tagged);
    CHECK(*cache.get(2) == "b" && !cache.peek(10));
}
