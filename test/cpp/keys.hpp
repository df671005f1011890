// The bytes of each kind of key, and the way back.
#include "support.hpp"

TestSuite(keys, .timeout = 120);

enum class colour : std::uint8_t { red = 1 };

struct page {
    std::string path;
    colour tint;
};

template <> struct oneflight::key_traits<page> {
    using as = std::pair<std::string_view, colour>;

    static as encode(const page &key)
    {
        return {key.path, key.tint};
    }

    static page decode(const as &parts)
    {
        return {std::string(parts.first), parts.second};
    }
};

using two_strings = std::tuple<std::string, std::string>;

Test(keys, their_bytes_are_those_that_a_c_program_would_use)
{
    using namespace std::string_literals;
    std::int32_t id = -2;
    CHECK(oneflight::key_bytes<std::int32_t>(id) == std::string(reinterpret_cast<char *>(&id), 4));
    CHECK(oneflight::key_bytes<std::string>("a\0b"s) == "a\0b"s);
    CHECK(oneflight::key_bytes<page>({"/", colour::red}) == "\0\1/\0\1\1"s);

    // These sizes lie on both sides of the point where a key moves to the heap.
    for (std::size_t size : {0U, 250U, 251U, 252U, 253U, 254U, 255U, 60000U}) {
        std::string text(size, '\xff'), joined(ONEFLIGHT_MAX_KEY_SIZE, 0);
        oneflight_key_part parts[] = {{text.data(), size}, {"z", 1}};
        std::size_t joined_size = joined.size();
        oneflight_key_join(parts, 2, joined.data(), &joined_size);
        CHECK(oneflight::key_bytes<two_strings>({text, "z"}) == joined.substr(0, joined_size));
    }
}

Test(keys, a_nested_key_reaches_the_loader_whole_and_hits_without_allocating)
{
    using key = std::tuple<std::string, bool, page>;
    oneflight::cache<key, std::string> cache([](const key &parts) {
        const auto &[tenant, flag, where] = parts;
        return tenant + (flag ? "+" : "-") + where.path;
    });
    const page where{"/a path too long for a small string", colour::red};
    const key whole{"a tenant with quite a long name", true, where};
    CHECK(*cache.get(whole) == std::get<0>(whole) + "+" + where.path);
    std::size_t before = allocations();
    auto by_tuple = cache.get(whole);
    auto by_parts = cache.get({"a tenant with quite a long name", true, where});
    CHECK(allocations() == before);
    CHECK(&*by_tuple == &*by_parts);

    for (std::size_t size : {65535U, 65536U, 65537U})
        CHECK(cache.try_get({std::string(size, 'x'), true, where}).error() == ONEFLIGHT_EINVAL);
}

Test(keys, bytes_of_another_type_are_refused)
{
    using namespace std::string_view_literals;
    using format = oneflight::detail::key_format<page>;
    CHECK(format::decode("\0\1/\0\1\1"sv).path == "/");
    for (auto bytes : {""sv, "\0"sv, "\0\5/"sv, "\0\1/"sv, "\0\1/\0\0"sv, "\0\1/\0\1\1!"sv})
        CHECK(THROWN(format::decode(bytes)) == describe(ONEFLIGHT_EINVAL));
}

struct nickname {
    nickname(const char *given) : text(given)
    {
    }
    std::string text;
};

template <> struct oneflight::key_traits<nickname> {
    using as = std::string_view;

    static as encode(const nickname &key)
    {
        return key.text;
    }

    static nickname decode(as text)
    {
        return std::string(text).c_str();
    }
};

Test(keys, a_part_that_is_converted_for_the_call_lasts_through_it)
{
    using key = std::tuple<nickname, int>;
    oneflight::cache<key, std::string> cache(
        [](const key &wanted) { return std::get<0>(wanted).text; });
    CHECK(*cache.get({"a name too long for a short string", 1}) ==
          "a name too long for a short string");
}

using uuid = std::array<std::uint8_t, 4>;
using segments = std::array<std::string, 2>;
using own_array = std::array<char, 3>;

template <> struct oneflight::key_traits<own_array> {
    using as = std::tuple<char, char, char>;

    static as encode(const own_array &key)
    {
        return {key[0], key[1], key[2]};
    }

    static own_array decode(const as &parts)
    {
        return {std::get<0>(parts), std::get<1>(parts), std::get<2>(parts)};
    }
};

Test(keys, an_array_is_its_bytes_or_its_parts_joined_unless_the_program_says_otherwise)
{
    using namespace std::string_literals;
    using oneflight::key_bytes;
    CHECK(key_bytes<uuid>({1, 0, 255, 4}) == "\1\0\xff\4"s);
    CHECK(key_bytes<segments>({"a", "bc"}) == key_bytes<two_strings>({"a", "bc"}));
    CHECK(key_bytes<own_array>({'x', 'y', 'z'}) == "\0\1x\0\1y\0\1z"s);

    using key = std::pair<uuid, segments>;
    const key whole{{1, 0, 255, 4}, {"a", "bc"}};
    CHECK(oneflight::detail::key_format<key>::decode(key_bytes<key>(whole)) == whole);
    for (const char *bytes : {"abc", "abcde"})
        CHECK(THROWN(oneflight::detail::key_format<uuid>::decode(bytes)) ==
              describe(ONEFLIGHT_EINVAL));
}
