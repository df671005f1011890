// What is taken from a temporary result lasts without that result and without its entry.
#include "support.hpp"

TestSuite(temporaries, .timeout = 120);

namespace temporaries
{

struct row_view {
    std::string_view name;
};

struct row {
    explicit row(row_view view) : name(view.name)
    {
    }
    std::string name;
};

template <class Decoded> struct codec {
    static Decoded decode(std::string_view);
};

template <class Value, class Codec = void> using named = oneflight::result<Value, Codec> &;
template <class Value, class Codec = void> using unnamed = oneflight::result<Value, Codec>;
template <class Result, class Expected>
constexpr bool gives = std::is_same_v<decltype(*std::declval<Result>()), Expected>
    &&std::is_same_v<decltype(std::declval<Result>().value()), Expected>;

using numbers = std::vector<int>;
using boxed = std::shared_ptr<std::unique_ptr<int>>;
static_assert(gives<named<numbers>, const numbers &> && gives<unnamed<numbers>, numbers>);
static_assert(gives<const unnamed<boxed>, boxed>);
static_assert(gives<named<std::string, oneflight::string_codec>, const std::string_view &>);
static_assert(gives<unnamed<std::string, oneflight::string_codec>, std::string>);
static_assert(gives<unnamed<std::string_view, codec<std::string_view>>, std::string>);
static_assert(gives<unnamed<std::string, codec<numbers>>, numbers>);
static_assert(gives<unnamed<row, codec<row>>, row> && gives<unnamed<row, codec<row_view>>, row>);

template <class Cache> void check_survival()
{
    const std::string name(100, 'a');
    Cache cache([&](const int &) { return name; });
    auto by_auto = *cache.get(1);
    const auto &by_reference = cache.get(1).value();
    auto by_member = cache.get(1)->substr(1);
    const auto &native = cache.get(1).native();
    CHECK(cache.invalidate_if_same(1, cache.get(1)) && native.status == ONEFLIGHT_OK);
    std::string by_loop;
    for (char letter : *cache.get(1)) {
        cache.set(1, std::string(100, 'b'));
        cache.maintain();
        by_loop += letter;
    }
    CHECK(by_auto == name && by_reference == name && by_member == name.substr(1) &&
          by_loop == name);
}

} // namespace temporaries

Test(temporaries, a_copy_survives_its_entry_with_or_without_a_codec)
{
    temporaries::check_survival<names>();
    temporaries::check_survival<name_bytes>();
}

Test(temporaries, the_c_result_of_a_temporary_holds_its_message)
{
    names cache([](const int &) -> std::string { throw outage("down"); });
    const auto &native = cache.try_get(1).native();
    cache.maintain();
    CHECK(outage::alive == 1 && native.error_message == std::string("down"));
}

Test(temporaries, the_previous_value_of_a_codec_lasts_as_long_as_the_load)
{
    on_fake_clock options;
    options.stale_if_error = 1h;
    name_bytes cache(
        [](const int &, name_bytes::load &load) {
            const auto &old = *load.previous();
            CHECK(&old == load.previous());
            return std::string(old) + " and new";
        },
        options);
    cache.set(1, "old", 1s);
    options.advance(1s);
    CHECK(*cache.get(1) == "old and new");
}
