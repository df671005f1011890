#include "store/entry.h"

#include "sys/atomic.h"
#include "sys/process.h"

typedef _Atomic uint32_t reference_count;

static size_t prefix_size(unsigned flags)
{
    return (flags & OF_ENTRY_BOXED ? sizeof(struct of_box) : 0) +
           (flags & OF_ENTRY_SHIELDED ? sizeof(struct of_shield) : 0);
}

/* From the header to the reference count. */
static size_t count_offset(size_t key_size, size_t value_size)
{
    size_t value_offset = of_round_up(sizeof(struct of_entry) + key_size, OF_MALLOC_ALIGN);
    return of_round_up(value_offset + value_size + 1, _Alignof(reference_count));
}

static size_t block_size(unsigned flags, size_t key_size, size_t value_size)
{
    return prefix_size(flags) + count_offset(key_size, value_size) + sizeof(reference_count);
}

static reference_count *references(struct of_entry *entry)
{
    return (void *)((char *)entry + count_offset(entry->key_size, of_entry_size(entry)));
}

struct of_entry *of_entry_new(const oneflight_allocator *allocator, const void *key,
                              size_t key_size, const struct of_value *value, unsigned flags)
{
    size_t size = value->is_object ? 0 : value->size;
    if (size > OF_MAX_BLOCK)
        return NULL;
    if (value->is_object)
        flags |= OF_ENTRY_BOXED | OF_ENTRY_OBJECT;
    else if (size > UINT16_MAX)
        flags |= OF_ENTRY_BOXED;
    char *block = of_allocate(allocator, block_size(flags, key_size, size));
    if (!block)
        return NULL;

    struct of_entry *entry = (void *)(block + prefix_size(flags));
    *entry = (struct of_entry){
        .key_size = (uint16_t)key_size, .small_size = (uint16_t)size, .flags = (uint8_t)flags};
    char *bytes = of_entry_bytes(entry);
    of_copy(of_entry_key(entry), key, key_size);
    if (value->data)
        memcpy(bytes, value->data, size);
    else
        memset(bytes, 0, size);
    bytes[size] = '\0';

    if (value->is_object)
        *of_entry_box(entry) = (struct of_box){value->object, 0, value->weight, value->destroy};
    else if (flags & OF_ENTRY_BOXED)
        *of_entry_box(entry) = (struct of_box){bytes, size, size, NULL};
    if (flags & OF_ENTRY_SHIELDED)
        *of_entry_shield(entry) = (struct of_shield){.refresh_at = ONEFLIGHT_FOREVER};
    atomic_init(references(entry), 1);
    return entry;
}

void of_entry_retain(struct of_entry *entry)
{
    atomic_fetch_add_explicit(references(entry), 1, memory_order_relaxed);
}

void of_value_discard(const struct of_value *value)
{
    if (!value->destroy)
        return;
    struct of_callout callout = of_callout_begin();
    value->destroy(value->object);
    of_callout_end(callout);
}

void of_entry_release(const oneflight_allocator *allocator, struct of_entry *entry)
{
    /* Every holder's release goes to the last one's acquire. */
    if (!entry || of_fetch_sub(references(entry), 1, acq_rel) != 1)
        return;
    struct of_value value = {0};
    if (entry->flags & OF_ENTRY_OBJECT) {
        value.object = of_entry_box(entry)->data;
        value.destroy = of_entry_box(entry)->destroy;
    }
    of_deallocate(allocator, (char *)entry - prefix_size(entry->flags),
                  block_size(entry->flags, entry->key_size, of_entry_size(entry)));
    of_value_discard(&value);
}

size_t of_charge(size_t key_size, size_t weight, size_t tag_charge)
{
    size_t charge;
    if (__builtin_add_overflow(ONEFLIGHT_ENTRY_OVERHEAD + key_size + tag_charge, weight, &charge))
        return SIZE_MAX;
    return charge;
}

size_t of_entry_charge(struct of_entry *entry)
{
    const struct of_shield *shield = of_entry_shield(entry);
    size_t weight = entry->flags & OF_ENTRY_BOXED ? of_entry_box(entry)->weight : entry->small_size;
    return of_charge(entry->key_size, weight, shield ? shield->tag_charge : 0);
}
