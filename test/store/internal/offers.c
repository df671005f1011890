/* The rows that a load offers for other keys: which are stored, and which writes keep them out. */
#include "cache/cache.h"
#include "store/offer.h"
#include "store/regroup.h"
#include "store/store.h"
#include "support/rig.h"

static struct of_offer terms;

/* Stands for the lead of a load. */
static void take_mark(void)
{
    terms = (struct of_offer){.mark = of_write_mark(&cache->store),
                              .ttl = HOUR,
                              .expire_by = FOREVER,
                              .stale_limit = FOREVER};
}

static bool offer(const char *text)
{
    struct of_store *store = &cache->store;
    struct of_key key = of_store_key(store, text, strlen(text));
    struct of_entry *row = of_entry_new(
        &store->allocator, &key, &(struct of_value){.data = "row", .size = 3}, store->value_fields);
    CHECK(row);
    return of_store_offer(store, row, &terms);
}

static size_t offer_range(size_t first, size_t count)
{
    size_t stored = 0;
    for (size_t i = first; i < first + count; i++)
        stored += offer(numbered(i));
    return stored;
}

static void invalidate_range(size_t first, size_t count)
{
    for (size_t i = first; i < first + count; i++)
        invalidate(numbered(i));
}

TEST(offers, a_row_gets_the_lifetime_and_tags_of_its_load)
{
    open_cache();
    take_mark();
    terms.tags = (struct of_tag_sources){.names = (const char *[]){"list"}, .name_count = 1};
    CHECK(offer("a"));
    CHECK_EQ(expiry_of(peek("a")), now() + HOUR);
    terms.expire_by = now() + MINUTE;
    CHECK(offer("b"));
    CHECK_EQ(expiry_of(peek("b")), now() + MINUTE);
    terms.expire_by = now();
    CHECK(!offer("c"));
    terms.expire_by = FOREVER;
    invalidate_tag("list");
    CHECK_EQ(stats().entries, 0);
    CHECK(!offer("d"));
    take_mark();
    terms.ttl = ONEFLIGHT_NO_CACHE;
    CHECK(!offer("e"));
}

TEST(offers, a_row_replaces_only_a_stale_value_or_a_failure)
{
    options.stale_if_error = options.not_found_ttl = options.error_ttl = HOUR;
    open_cache();
    set("fresh", "v", HOUR);
    set("stale", "v", SECOND);
    remember(REQUEST("missing"), ONEFLIGHT_NOT_FOUND);
    remember(REQUEST("failed"), ONEFLIGHT_ELOAD);
    jump(SECOND);
    struct held_load held;
    lead(&held, REQUEST("loading"));
    take_mark();
    CHECK(!offer("fresh") && !offer("missing") && !offer("loading"));
    CHECK(offer("stale") && offer("failed"));
    CHECK_CACHED("stale", "row");
    CHECK_VALUE(finish_with(&held, "loaded"), LED, "loaded");
    oneflight_close(cache);
    CHECK(!offer("late"));
}

TEST(offers, a_row_evicts_as_a_set_does)
{
    options.max_entries = 10;
    open_cache();
    take_mark();
    CHECK_EQ(offer_range(0, 100), 100);
    CHECK(stats().entries == 10 && stats().evictions == 90);
}

static bool matches_a(const char *key, size_t size, void *context)
{
    (void)size, (void)context;
    return strcmp(key, "a") == 0;
}

enum { BY_KEY, SOFT_BY_KEY, BY_SET, BY_TAG, SOFT_BY_TAG, BY_FILTER, BY_CLEAR, SOFT_CLEAR, KINDS };

/* Leaves "a" without an unexpired value. */
static void write_to_a(int kind)
{
    if (kind == BY_KEY)
        invalidate("a");
    else if (kind == SOFT_BY_KEY)
        expire("a");
    else if (kind == BY_SET)
        set("a", "v", 1);
    else if (kind == BY_TAG)
        invalidate_tag("own");
    else if (kind == SOFT_BY_TAG)
        expire_tag("own");
    else if (kind == BY_FILTER)
        CHECK_OK(oneflight_invalidate_matching(cache, matches_a, NULL));
    else
        CHECK_OK(kind == BY_CLEAR ? oneflight_clear(cache) : oneflight_expire_all(cache));
    jump(1);
}

TEST(offers, every_kind_of_write_keeps_out_the_rows_of_earlier_loads_only)
{
    for (int kind = 0; kind < KINDS; kind++) {
        open_cache();
        if (kind == BY_TAG || kind == SOFT_BY_TAG)
            set_with(REQUEST("a", TAGS("own")), "v");
        take_mark();
        write_to_a(kind);
        struct of_write_mark later = of_write_mark(&cache->store);
        CHECK(!offer("a"));
        CHECK_EQ(offer("b"), kind < BY_FILTER);
        terms.mark = later;
        CHECK(offer("a"));
    }
}

TEST(offers, a_log_that_was_too_short_once_is_long_enough_afterwards)
{
    open_cache();
    for (size_t round = 0; round < 2; round++) {
        take_mark();
        invalidate_range(0, OF_LONG_LOG);
        CHECK_EQ(offer_range(0, OF_LONG_LOG), 0);
        CHECK_EQ(offer_range(10000, 100), round * 100);
    }
    take_mark();
    invalidate_range(0, OF_LONG_LOG + 1);
    CHECK(!offer(numbered(0)));
}

TEST(offers, a_write_is_not_forgotten_without_memory)
{
    open_cache();
    take_mark();
    invalidate_range(0, 100);
    for (size_t i = 0; i < 100; i++) {
        heap.refuse_at = heap.requests + 2; /* the request after the one for the row */
        CHECK(!offer(numbered(i)));
    }
}

enum { MANY = 8 * OF_SHARD_ENTRIES, ROWS = 100000 };

/* Rows fill the cache and expiry empties it, because neither adds to the logs. */
TEST(offers, a_write_is_not_forgotten_when_shards_split_or_merge)
{
    open_cache();
    take_mark();
    struct of_offer earlier = terms;
    invalidate_range(ROWS, 10);
    take_mark();
    terms.ttl = SECOND;
    CHECK_EQ(offer_range(0, MANY), MANY);
    terms = earlier;
    CHECK_EQ(offer_range(ROWS, 10), 0);

    take_mark();
    invalidate_range(ROWS, 10);
    outlive(SECOND);
    CHECK_EQ(stats().entries, 0);
    CHECK_EQ(offer_range(ROWS, 10), 0);
}

TEST(offers, the_writers_of_a_large_cache_seldom_advance_the_epoch_and_few_rows_are_lost)
{
    enum { ROUNDS = 100, WRITES = 40, OFFERS = 20 };
    open_cache();
    set_range(0, MANY, 0);
    uint64_t before = of_epoch(&cache->store.epochs);
    set_range(0, MANY, 0);
    CHECK_RANGE(of_epoch(&cache->store.epochs) - before, 1, MANY / 15);

    size_t stored = 0;
    for (size_t round = 0; round < ROUNDS; round++) {
        size_t first = ROWS + round * (WRITES + OFFERS);
        take_mark();
        invalidate_range(first, WRITES);
        CHECK_EQ(offer_range(first, WRITES), 0);
        stored += offer_range(first + WRITES, OFFERS);
    }
    CHECK_RANGE(stored, ROUNDS * OFFERS * 98 / 100, ROUNDS * OFFERS);
}

TEST(offers, the_log_stays_right_where_the_low_half_of_the_epoch_wraps)
{
    open_cache();
    cache->store.epochs.current = UINT32_MAX - 2;
    invalidate("before");
    take_mark();
    invalidate_range(0, 5);
    CHECK_EQ(offer_range(0, 5), 0);
    CHECK(offer("before"));
}
