/* The keys, and the record of every value. A value's bytes name its record. */
#include "stress.h"

#include <stdlib.h>
#include <string.h>

const char *const tag_names[TAGS] = {"a", "b", "table:users", ""};

enum { PART_HEADER = 2 };

uint64_t stamp(void)
{
    return counter_add(&stress.stamps, 1);
}

/* Key 0 is empty. The others are full of NULs, and a few are long. */
static void name_key(key *of, unsigned index)
{
    static const char padding[MAX_KEY / 2];
    if (index == 0)
        return;
    oneflight_key_part parts[] = {{&index, sizeof index},
                                  {padding, index % 7 ? index % 5 : sizeof padding}};
    of->size = sizeof of->bytes;
    CHECK(oneflight_key_join(parts, 2, of->bytes, &of->size) == ONEFLIGHT_OK, "key_join failed");
}

static size_t records_allowed(void)
{
    return 3 * (size_t)stress.plan.operations + 6 * (size_t)stress.plan.keys;
}

void records_open(void)
{
    stress.keys = need(calloc(stress.plan.keys, sizeof(key)));
    for (unsigned i = 0; i < stress.plan.keys; i++) {
        name_key(&stress.keys[i], i);
        pthread_mutex_init(&stress.keys[i].mutex, NULL);
    }
    stress.record_capacity =
        records_allowed() + (size_t)stress.plan.operations + 64 * (size_t)stress.plan.threads;
    stress.records = need(calloc(stress.record_capacity, sizeof(record)));
}

void records_close(void)
{
    for (unsigned i = 0; i < stress.plan.keys; i++)
        pthread_mutex_destroy(&stress.keys[i].mutex);
    free(stress.keys);
    free(stress.records);
}

bool records_run_low(void)
{
    return counter_read(&stress.record_count) > records_allowed();
}

key *any_key(void)
{
    const plan *chosen = &stress.plan;
    /* A calm round's keys load once each, so its threads move through them as a crowd. */
    if (chosen->calm) {
        uint64_t front = counter_read(&stress.tally.operations) * chosen->keys / chosen->operations;
        return &stress.keys[(front + below(2)) % chosen->keys];
    }
    return &stress.keys[below(one_in(2) ? chosen->keys : 1 + below(1 + chosen->keys / 8))];
}

key *key_named(const void *bytes, size_t size)
{
    unsigned index = 0;
    if (size >= PART_HEADER + sizeof index)
        memcpy(&index, (const char *)bytes + PART_HEADER, sizeof index);
    CHECK(index < stress.plan.keys && stress.keys[index].size == size &&
              (size == 0 || memcmp(stress.keys[index].bytes, bytes, size) == 0),
          "the cache named a key of %zu bytes that it was never given", size);
    return &stress.keys[index];
}

unsigned key_index(const key *of)
{
    return (unsigned)(of - stress.keys);
}

record *record_new(const key *of, unsigned tags)
{
    uint64_t number = counter_add(&stress.record_count, 1);
    CHECK(number <= stress.record_capacity, "far more loads ran than there were gets");
    record *made = &stress.records[number - 1];
    made->key = of;
    made->tags = tags;
    made->deadline = made->stale_limit = ONEFLIGHT_FOREVER;
    return made;
}

record *record_numbered(int number)
{
    CHECK(number > 0 && (uint64_t)number <= counter_read(&stress.record_count),
          "a value or error code is corrupt, or was freed while in use");
    return &stress.records[number - 1];
}

int record_number(const record *of)
{
    return (int)(of - stress.records) + 1;
}

void record_ttl(record *value, oneflight_duration ttl)
{
    if (ttl > 0)
        counter_raise(&value->ttl, (uint64_t)ttl);
}

unsigned record_tags(const record *value)
{
    return value->tags | (unsigned)counter_read(&value->inherited);
}

unsigned tag_bit(const char *name)
{
    for (unsigned tag = 0; tag < TAGS; tag++) {
        if (strcmp(name, tag_names[tag]) == 0)
            return 1U << tag;
    }
    violation("the cache has a tag that it was never given");
}

static uint64_t count_of(const calls *some, bool ended)
{
    return counter_read(ended ? &some->ended : &some->begun);
}

uint64_t writes_to(const key *of, unsigned tags, bool ended)
{
    uint64_t sum = count_of(&of->writes, ended) + count_of(&stress.clears, ended);
    /* Short of memory, oneflight_invalidate_matching takes other keys too. */
    for (unsigned group = 0; group < GROUPS; group++) {
        if (group == key_index(of) % GROUPS || stress.plan.faults)
            sum += count_of(&stress.group_writes[group], ended);
    }
    for (unsigned tag = 0; tag < TAGS; tag++) {
        if (tags >> tag & 1)
            sum += count_of(&stress.tag_writes[tag], ended);
    }
    return sum;
}

uint64_t changes_to(const key *of, unsigned tags, bool ended)
{
    return writes_to(of, tags, ended) + count_of(&of->renewals, ended);
}

void use_begin(key *of)
{
    counter_add(&of->uses.begun, 1);
}

void use_end(key *of)
{
    counter_raise(&of->used_until, (uint64_t)oneflight_fake_clock_now(stress.clock));
    counter_add(&of->uses.ended, 1);
}

static void spell(const record *value, unsigned char *buffer)
{
    int number = record_number(value);
    memcpy(buffer, &number, sizeof number);
    memset(buffer + sizeof number, number, value->size - sizeof number);
}

void value_write(record *value, unsigned char *buffer)
{
    value->size = sizeof(int) + below(one_in(8) ? MAX_VALUE - sizeof(int) : 40);
    value->weight = value->size;
    spell(value, buffer);
}

void *object_new(record *value)
{
    unsigned char buffer[MAX_VALUE];
    value_write(value, buffer);
    value->is_object = true;
    if (one_in(30))
        value->weight = plan_oversize(&stress.plan);
    counter_add(&stress.objects, 1);
    return memcpy(need(malloc(value->size)), buffer, value->size);
}

static record *record_of(const void *data)
{
    int number;
    memcpy(&number, data, sizeof number);
    return record_numbered(number);
}

void object_destroy(void *object)
{
    record *value = record_of(object);
    CHECK(counter_add(&value->ends, 1) == 1, "a destructor ran twice");
    explicit_bzero(object, value->size);
    free(object);
    if (reentry_begin(16)) {
        operate_without_blocking();
        reentry_end();
    }
    counter_add(&stress.objects, -1);
}

record *value_check(const key *of, const void *data, size_t size)
{
    CHECK(data, "a value of key %u has no data", key_index(of));
    record *value = record_of(data);
    CHECK(value->key == of, "key %u has a value of key %u", key_index(of), key_index(value->key));
    CHECK(!counter_read(&value->ends), "an object was destroyed while in use");
    CHECK(value->size && size == (value->is_object ? 0 : value->size),
          "a value of %zu bytes came back with %zu", value->size, size);
    unsigned char expected[MAX_VALUE];
    spell(value, expected);
    CHECK(memcmp(data, expected, value->size) == 0, "the bytes of a value have changed");
    CHECK(value->is_object ||
              (((const char *)data)[size] == '\0' && (uintptr_t)data % _Alignof(max_align_t) == 0),
          "a value lacks its NUL or its alignment");
    return value;
}
