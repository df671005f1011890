/* Every kind of write. Each leaves a note of when it ran, by which the reads are judged. */
#include "stress.h"

bool lacked_memory(oneflight_status status)
{
    return status == ONEFLIGHT_ENOMEM && stress.plan.faults;
}

void refusal_check(const char *call, oneflight_status status, bool allocates)
{
    CHECK(status == ONEFLIGHT_ECLOSED ? counter_read(&stress.close_begun) > 0
                                      : allocates && lacked_memory(status),
          "%s gave \"%s\"", call, oneflight_strerror(status));
}

typedef enum write_kind { SET, CONDITIONAL, INVALIDATE, EXPIRE } write_kind;

static uint64_t write_begin(calls *target)
{
    counter_add(&target->begun, 1);
    return stamp();
}

static void write_end(calls *target, uint64_t began, oneflight_status status, write_kind kind)
{
    if (kind == CONDITIONAL && status == ONEFLIGHT_ECONFLICT) {
        /* As if it had never begun, so that it excuses no load and no beaten one. */
        counter_add(&target->begun, -1);
        counter_add(&stress.tally.conflicts, 1);
        return;
    }
    if (status != ONEFLIGHT_OK)
        refusal_check("a write", status, kind <= CONDITIONAL);
    /* A plain set that is out of memory has removed the old value all the same. */
    if (status == ONEFLIGHT_OK || (kind == SET && status == ONEFLIGHT_ENOMEM)) {
        counter_raise(&target->soft_floor, began);
        if (kind != EXPIRE)
            counter_raise(&target->floor, began);
    }
    counter_add(&target->ended, 1);
}

/* ---- Setting ---- */

static oneflight_duration or_default(oneflight_duration ttl)
{
    oneflight_duration usual = stress.plan.options.default_ttl;
    return ttl ? ttl : usual ? usual : ONEFLIGHT_FOREVER;
}

static oneflight_status set_somehow(record *value, oneflight_request request)
{
    const key *of = value->key;
    bool plain = !request.flags && !request.if_same && one_in(2);
    const char *names[TAGS];
    request.key = of->bytes;
    request.key_size = of->size;
    if (!plain)
        value->tags = choose_tags(&request, names);
    value->inherits = !value->tags;
    if (one_in(3)) {
        void *object = object_new(value);
        return plain ? oneflight_set_object(stress.cache, of->bytes, of->size, object,
                                            value->weight, object_destroy, request.ttl)
                     : oneflight_set_object_with(stress.cache, &request, object, value->weight,
                                                 object_destroy);
    }
    unsigned char bytes[MAX_VALUE];
    value_write(value, bytes);
    return plain ? oneflight_set(stress.cache, of->bytes, of->size, bytes, value->size, request.ttl)
                 : oneflight_set_with(stress.cache, &request, bytes, value->size);
}

static oneflight_status set_key(key *of, oneflight_duration ttl, uint64_t flags,
                                const oneflight_result *if_same)
{
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.ttl = ttl;
    request.flags = flags;
    request.if_same = if_same;
    record *value = record_new(of, 0);
    value->was_set = true;
    record_ttl(value, flags & ONEFLIGHT_KEEP_TTL ? ONEFLIGHT_FOREVER : or_default(ttl));

    use_begin(of);
    uint64_t began = write_begin(&of->writes);
    oneflight_status status = set_somehow(value, request);
    counter_raise(&value->born, stamp());
    write_end(&of->writes, began, status,
              flags & ONEFLIGHT_IF_ABSENT || if_same ? CONDITIONAL : SET);
    use_end(of);
    if (status == ONEFLIGHT_OK && ttl >= 0 && value->weight != plan_oversize(&stress.plan) &&
        !stress.plan.options.cache_nothing)
        counter_raise(&value->stored, 1);
    return status;
}

void set(void)
{
    set_key(any_key(), any_ttl(), 0, NULL);
}

/* A round has too few loads to fill a large cache. */
void set_many(void)
{
    unsigned keys = stress.plan.keys;
    if (keys < MANY_KEYS)
        return;
    unsigned first = below(keys);
    for (unsigned i = 0; i < keys / SET_MANY_SHARE && !records_run_low(); i++) {
        set_key(&stress.keys[(first + i) % keys], one_in(8) ? 0 : ONEFLIGHT_FOREVER, 0, NULL);
        progress("a set does not return");
    }
}

/* ---- Conditions ---- */

/* Whether the value that was seen must have stayed until this thread's one write since then.
 * `changes` are those of the key that had ended before it was seen. */
static bool has_stayed(const key *of, const oneflight_result *seen, uint64_t changes)
{
    const plan *chosen = &stress.plan;
    return oneflight_fake_clock_now(stress.clock) < seen->expires_at &&
           changes_to(of, ALL_TAGS, false) <= changes + 1 && !plan_may_evict(chosen) &&
           !plan_may_refresh(chosen) && !chosen->options.idle_ttl;
}

void set_if_absent(void)
{
    if (!stress.plan.jobs)
        return;
    key *of = any_key();
    uint64_t changes = changes_to(of, ALL_TAGS, true);
    oneflight_result seen;
    bool was_present = look(of, &seen);
    if (set_key(of, any_ttl(), ONEFLIGHT_IF_ABSENT, NULL) == ONEFLIGHT_OK && was_present)
        CHECK(!has_stayed(of, &seen, changes), "IF_ABSENT wrote over a value of key %u",
              key_index(of));
    oneflight_release(&seen);
}

/* Sets a value with ONEFLIGHT_KEEP_TTL. If it can tell which value that has replaced, it also knows
 * the tags that the new one has inherited, and later reads are held to those. */
void amend(void)
{
    if (!stress.plan.jobs)
        return;
    key *of = any_key();
    uint64_t changes = changes_to(of, ALL_TAGS, true);
    oneflight_result before, after;
    const record *old = look(of, &before);
    oneflight_status status = set_key(of, milliseconds_up_to(100), ONEFLIGHT_KEEP_TTL, NULL);
    record *value = look(of, &after);
    if (status == ONEFLIGHT_OK && old && has_stayed(of, &before, changes)) {
        CHECK(value && after.expires_at == before.expires_at, "KEEP_TTL moved the expiry of key %u",
              key_index(of));
        if (value->inherits && !old->inherits && !counter_read(&old->keeps))
            counter_raise(&value->inherited, old->tags);
    }
    oneflight_release(&before);
    oneflight_release(&after);
}

static oneflight_status invalidate_if_same(key *of, const oneflight_result *seen)
{
    uint64_t began = write_begin(&of->writes);
    oneflight_status status = oneflight_invalidate_if_same(stress.cache, of->bytes, of->size, seen);
    CHECK(status != ONEFLIGHT_ENOMEM, "invalidate_if_same needed memory");
    write_end(&of->writes, began, status, CONDITIONAL);
    return status;
}

void write_if_same(void)
{
    if (!stress.plan.jobs)
        return;
    key *of = any_key();
    oneflight_result seen, after;
    record *value = look(of, &seen);
    if (!value)
        return;
    if (one_in(2) && reentry_begin(1)) {
        operate_without_blocking();
        reentry_end();
    }
    bool replaces = one_in(2);
    expectation expected = expect(of, PEEK);
    oneflight_status status =
        replaces ? set_key(of, any_ttl(), 0, &seen) : invalidate_if_same(of, &seen);
    if (status == ONEFLIGHT_OK) {
        age_check(replaces ? &expected.soft : &expected.hard, value, "a conditional write a value");
        uint64_t claims = counter_add(&value->claims, 1);
        CHECK(claims <= 1 + counter_read(&value->keeps), "two writes both found a value the same");
    } else if (status == ONEFLIGHT_ECONFLICT) {
        CHECK(look(of, &after) != value || counter_read(&value->keeps),
              "a write found a value changed that is still there");
        oneflight_release(&after);
    }
    oneflight_release(&seen);
}

void touch(void)
{
    if (!stress.plan.jobs)
        return;
    key *of = any_key();
    oneflight_duration ttl = one_in(4) ? 0 : milliseconds_up_to(100);
    oneflight_result before, after;
    const record *value = look(of, &before);
    counter_raise(&of->longest_touch, (uint64_t)or_default(ttl));

    use_begin(of);
    counter_add(&of->renewals.begun, 1);
    oneflight_status status = oneflight_touch(stress.cache, of->bytes, of->size, ttl);
    counter_add(&of->renewals.ended, 1);
    use_end(of);
    if (status == ONEFLIGHT_NOT_FOUND && value) {
        CHECK(look(of, &after) != value || counter_read(&value->keeps),
              "touch missed a value that is still there");
        oneflight_release(&after);
    } else if (status < 0) {
        refusal_check("touch", status, true);
    }
    oneflight_release(&before);
}

/* ---- Invalidating and expiring ---- */

static write_kind hard_or_soft(void)
{
    return stress.plan.jobs && one_in(2) ? EXPIRE : INVALIDATE;
}

void invalidate(void)
{
    key *of = any_key();
    write_kind kind = hard_or_soft();
    uint64_t began = write_begin(&of->writes);
    oneflight_status status = (kind == EXPIRE ? oneflight_expire : oneflight_invalidate)(
        stress.cache, of->bytes, of->size);
    write_end(&of->writes, began, status, kind);
}

void invalidate_tag(void)
{
    unsigned tag = below(TAGS);
    write_kind kind = hard_or_soft();
    uint64_t began = write_begin(&stress.tag_writes[tag]);
    oneflight_status status = (kind == EXPIRE ? oneflight_expire_tag : oneflight_invalidate_tag)(
        stress.cache, tag_names[tag]);
    write_end(&stress.tag_writes[tag], began, status, kind);
}

void clear(void)
{
    write_kind kind = hard_or_soft();
    uint64_t began = write_begin(&stress.clears);
    oneflight_status status =
        (kind == EXPIRE ? oneflight_expire_all : oneflight_clear)(stress.cache);
    write_end(&stress.clears, began, status, kind);
}

static bool is_in_group(const char *name, size_t size, void *group)
{
    CHECK(name[size] == '\0', "a filter's key lacks its NUL");
    if (reentry_begin(stress.plan.keys)) {
        operate_without_blocking();
        reentry_end();
    }
    return key_index(key_named(name, size)) % GROUPS == *(unsigned *)group;
}

void invalidate_group(void)
{
    unsigned group = below(GROUPS);
    uint64_t began = write_begin(&stress.group_writes[group]);
    oneflight_status status = oneflight_invalidate_matching(stress.cache, is_in_group, &group);
    write_end(&stress.group_writes[group], began, status, INVALIDATE);
}
