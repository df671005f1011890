/* Keys made of parts keep their encoding, because other processes and stored data rely on it. */
#include "support/rig.h"

TEST(key_join, the_encoding_is_frozen)
{
    static const char long_part[0x0102];
    const oneflight_key_part parts[] = {
        {"acme", 4}, {NULL, 0}, {"a\0b", 3}, {long_part, sizeof long_part}};
    const char expected[] = "\0\4acme\0\0\0\3a\0b\1\2";
    char key[512];
    size_t size = sizeof key;
    memset(key, '#', sizeof key);
    CHECK_OK(oneflight_key_join(parts, COUNT(parts), key, &size));
    CHECK_EQ(size, sizeof expected - 1 + sizeof long_part);
    CHECK(memcmp(key, expected, sizeof expected - 1) == 0);
    CHECK(memcmp(key + sizeof expected - 1, long_part, sizeof long_part) == 0);
    CHECK_EQ(key[size], '#');
}

TEST(key_join, different_parts_never_give_the_same_key)
{
    static const struct {
        size_t count;
        oneflight_key_part parts[3];
    } lists[] = {
        {0, {{NULL, 0}}},
        {1, {{"", 0}}},
        {2, {{"", 0}, {"", 0}}},
        {1, {{"\0\0", 2}}},
        {1, {{"abc", 3}}},
        {2, {{"ab", 2}, {"c", 1}}},
        {2, {{"a", 1}, {"bc", 2}}},
        {2, {{"abc", 3}, {"", 0}}},
        {2, {{"", 0}, {"abc", 3}}},
        {1, {{"ab\0\1c", 5}}},
        {3, {{"a", 1}, {"b", 1}, {"c", 1}}},
    };
    open_cache();
    for (size_t i = 0; i < COUNT(lists); i++) {
        char key[16];
        size_t size = sizeof key;
        CHECK_OK(oneflight_key_join(lists[i].parts, lists[i].count, key, &size));
        CHECK_OK(oneflight_set(cache, key, size, "", 0, 0));
    }
    CHECK_EQ(stats().entries, COUNT(lists));
}

TEST(key_join, a_key_that_does_not_fit_is_refused_with_its_size)
{
    static char large[ONEFLIGHT_MAX_KEY_SIZE], key[2 * ONEFLIGHT_MAX_KEY_SIZE];
    oneflight_key_part parts[] = {{"tenant", 6}, {"path", 4}};
    size_t size = 0;
    CHECK_EQ(oneflight_key_join(parts, 2, NULL, &size), ONEFLIGHT_EINVAL);
    CHECK_EQ(size, 14);
    size = 13;
    CHECK_EQ(oneflight_key_join(parts, 2, key, &size), ONEFLIGHT_EINVAL);
    CHECK_EQ(size, 14);
    CHECK_EQ(key[13], 0);
    CHECK_OK(oneflight_key_join(parts, 2, key, &size));

    parts[0] = (oneflight_key_part){large, ONEFLIGHT_MAX_KEY_SIZE - 2};
    size = sizeof key;
    CHECK_OK(oneflight_key_join(parts, 1, key, &size));
    CHECK_EQ(size, ONEFLIGHT_MAX_KEY_SIZE);
    parts[0].size++;
    size = sizeof key;
    CHECK_EQ(oneflight_key_join(parts, 1, key, &size), ONEFLIGHT_EINVAL);
    CHECK_EQ(size, ONEFLIGHT_MAX_KEY_SIZE + 1);

    /* Sizes whose sum wraps around to a small one. */
    parts[0].size = SIZE_MAX - 3;
    size = sizeof key;
    CHECK_EQ(oneflight_key_join(parts, 2, key, &size), ONEFLIGHT_EINVAL);
    CHECK(size > ONEFLIGHT_MAX_KEY_SIZE);
}

TEST(key_join, null_pointers_are_refused)
{
    const oneflight_key_part good = {"a", 1}, bad = {NULL, 1};
    char key[8];
    size_t size = sizeof key;
    CHECK_EQ(oneflight_key_join(&good, 1, key, NULL), ONEFLIGHT_EINVAL);
    CHECK_EQ(oneflight_key_join(&good, 1, NULL, &size), ONEFLIGHT_EINVAL);
    size = sizeof key;
    CHECK_EQ(oneflight_key_join(NULL, 1, key, &size), ONEFLIGHT_EINVAL);
    size = sizeof key;
    CHECK_EQ(oneflight_key_join(&bad, 1, key, &size), ONEFLIGHT_EINVAL);
}
