/* oneflight_for_each. Every entry is checked for what it is, and one key for what is due to it. */
#include "stress.h"

#include <stdlib.h>

typedef struct tour {
    expectation watched;
    bool *visited; /* by key */
} tour;

static bool check_entry(const oneflight_entry_info *entry, void *context)
{
    tour *all = context;
    const key *of = key_named(entry->key, entry->key_size);
    CHECK(!all->visited[key_index(of)], "key %u was visited twice", key_index(of));
    all->visited[key_index(of)] = true;
    if (reentry_begin(stress.plan.keys)) {
        operate_without_blocking();
        reentry_end();
    }

    record *value = value_check(of, entry->data, entry->size);
    CHECK(entry->is_object == value->is_object && entry->key[entry->key_size] == '\0',
          "a visit describes its entry wrongly");
    CHECK(entry->expires_at > all->watched.clock, "an expired value was visited");
    unsigned tags = 0, known = record_tags(value);
    for (size_t i = 0; i < entry->tag_count; i++)
        tags |= tag_bit(entry->tags[i]);
    bool kept = counter_read(&value->keeps);
    CHECK(kept || (value->inherits && !known) ? (tags & known) == known : tags == known,
          "a visited value has the wrong tags");
    if (value->inherits && !kept)
        counter_raise(&value->inherited, tags);
    if (of == all->watched.key)
        age_check(&all->watched.soft, value, "a visitor a value");
    return true;
}

void visit_entries(void)
{
    key *watched = any_key();
    oneflight_result before, after;
    const record *value = look(watched, &before);
    tour all = {expect(watched, PEEK), need(calloc(stress.plan.keys, sizeof(bool)))};
    oneflight_status status = oneflight_for_each(stress.cache, check_entry, &all);
    if (status != ONEFLIGHT_OK) {
        refusal_check("for_each", status, true);
    } else if (value && !all.visited[key_index(watched)]) {
        CHECK(look(watched, &after) != value || counter_read(&value->keeps),
              "key %u had a value throughout and was not visited", key_index(watched));
        oneflight_release(&after);
    }
    oneflight_release(&before);
    free(all.visited);
}
