/* Lays out, allocates and frees entries. */
#include "store/entry.h"

#include "store/tags.h"
#include "sys/callout.h"

#include <assert.h>

/* This is never called. Its address, in place of a box's destructor, marks a kept value. It is not
 * empty, because a linker may fold it with an equal function, such as a program's destructor. */
static void is_kept(void *unused)
{
    (void)unused;
    abort();
}

/* ---- The layout ---- */

/* The optional fields lie before the header. A large entry always has room for all of them. */
OF_INLINE size_t prefix_size(unsigned flags, size_t large_size)
{
    if (large_size)
        flags = OF_FIELDS;
    if (!(flags & OF_FIELDS))
        return 0;
    return of_round_up(of_field_count(flags) * sizeof(union of_field), OF_MALLOC_ALIGN);
}

/* The size from the header to the reference count. A large entry's bytes follow that. */
OF_INLINE size_t fixed_size(size_t key_size, size_t byte_count)
{
    return of_round_up(sizeof(struct of_entry) + key_size, OF_MALLOC_ALIGN) +
           of_round_up(byte_count + 4, 4) + sizeof(uint32_t);
}

OF_INLINE size_t body_size(size_t key_size, size_t byte_count, size_t large_size)
{
    size_t fixed = fixed_size(key_size, byte_count);
    return large_size ? of_round_up(fixed, OF_MALLOC_ALIGN) + large_size + 1 : fixed;
}

static char *large_bytes(struct of_entry *entry)
{
    return (char *)entry +
           of_round_up(fixed_size(entry->key_size, entry->byte_count), OF_MALLOC_ALIGN);
}

static void set_large_size(struct of_entry *entry, size_t size)
{
    *of_entry_box(entry) = (struct of_box){large_bytes(entry), size, {.weight = size}, NULL};
}

static bool is_kept_value(struct of_entry *entry)
{
    return entry->flags & OF_BOXED && of_entry_box(entry)->destroy == is_kept;
}

/* An entry is large if its bytes are too many for byte_count. For any other this is 0. */
OF_INLINE size_t large_size(struct of_entry *entry)
{
    return entry->flags & OF_BOXED && !is_kept_value(entry) ? of_entry_box(entry)->size : 0;
}

/* ---- Making entries ---- */

OF_INLINE void deallocate(const oneflight_allocator *allocator, struct of_entry *entry)
{
    size_t large = large_size(entry), prefix = prefix_size(entry->flags, large);
    of_deallocate(allocator, (char *)entry - prefix,
                  prefix + body_size(entry->key_size, entry->byte_count, large));
}

static void clear_fields(struct of_entry *entry)
{
    union of_field *field = (void *)entry;
    for (unsigned left = entry->flags & OF_FIELDS; left; left &= left - 1) {
        unsigned which = left & -left;
        field--;
        if (which == OF_TAGS)
            field->tags = NULL;
        else if (which == OF_FAILURE)
            field->failure = NULL;
        else
            atomic_init(&field->time, ONEFLIGHT_FOREVER);
    }
}

OF_INLINE struct of_entry *allocate(const oneflight_allocator *allocator, const void *key,
                                    size_t key_size, unsigned flags, size_t byte_count,
                                    size_t large)
{
    size_t prefix = prefix_size(flags, large);
    char *block = of_allocate(allocator, prefix + body_size(key_size, byte_count, large));
    if (of_unlikely(!block))
        return NULL;
    struct of_entry *entry = (void *)(block + prefix);
    *entry = (struct of_entry){.key_size = (uint16_t)key_size,
                               .byte_count = (uint16_t)byte_count,
                               .flags = (uint8_t)flags};
    _Atomic uint32_t *references = (void *)((char *)entry + fixed_size(key_size, byte_count));
    references--;
    assert(references == of_entry_references(entry));
    atomic_init(references, 1);
    /* The word before it has the cost and the back-off, and may begin with the NUL. */
    memset((char *)references - sizeof(uint32_t), 0, sizeof(uint32_t));
    if (flags & OF_FIELDS)
        clear_fields(entry);
    of_copy_key(of_entry_key(entry), key, key_size);
    return entry;
}

/* The caller fills in the bytes. */
static struct of_entry *allocate_bytes(const oneflight_allocator *allocator, const void *key,
                                       size_t key_size, unsigned flags, size_t size)
{
    if (size > OF_MAX_BLOCK)
        return NULL;
    bool large = size > UINT16_MAX;
    struct of_entry *entry = allocate(allocator, key, key_size, large ? flags | OF_BOXED : flags,
                                      large ? sizeof(struct of_box) : size, large ? size : 0);
    if (!entry)
        return NULL;
    if (large)
        set_large_size(entry, size);
    ((char *)of_entry_data(entry))[size] = '\0';
    return entry;
}

OF_NOINLINE static struct of_entry *new_object(const oneflight_allocator *allocator,
                                               const struct of_key *key,
                                               const struct of_value *value, unsigned fields)
{
    struct of_entry *entry =
        allocate(allocator, key->data, key->size, fields | OF_BOXED, sizeof(struct of_box), 0);
    if (entry)
        *of_entry_box(entry) =
            (struct of_box){value->object, 0, {.weight = value->weight}, value->destroy};
    return entry;
}

OF_NOINLINE static struct of_entry *new_large_or_blank(const oneflight_allocator *allocator,
                                                       const struct of_key *key, const void *data,
                                                       size_t size, bool unfilled, unsigned fields)
{
    struct of_entry *entry = allocate_bytes(allocator, key->data, key->size, fields, size);
    if (!entry || unfilled)
        return entry;
    if (data)
        memcpy(of_entry_data(entry), data, size);
    else
        memset(of_entry_data(entry), 0, size);
    return entry;
}

OF_HOT struct of_entry *of_entry_new(const oneflight_allocator *allocator, const struct of_key *key,
                                     const struct of_value *value, unsigned fields)
{
    if (value->is_object)
        return new_object(allocator, key, value, fields);
    size_t size = value->size;
    if (of_unlikely(size > UINT16_MAX || !value->data))
        return new_large_or_blank(allocator, key, value->data, size, value->unfilled, fields);
    assert(!value->unfilled);
    struct of_entry *entry = allocate(allocator, key->data, key->size, fields, size, 0);
    if (of_unlikely(!entry))
        return NULL;
    char *bytes = of_entry_bytes(entry);
    bytes[size] = '\0';
    memcpy(bytes, value->data, size);
    return entry;
}

struct of_entry *of_entry_new_negative(const oneflight_allocator *allocator,
                                       const struct of_key *key, const char *message,
                                       unsigned fields)
{
    size_t length = message ? strlen(message) : 0;
    struct of_entry *entry = allocate_bytes(allocator, key->data, key->size, fields | OF_NEGATIVE,
                                            sizeof(struct of_negative) + length);
    if (entry) {
        struct of_negative *negative = of_entry_data(entry);
        *negative = (struct of_negative){0};
        of_copy(negative->message, message, length);
        negative->message[length] = '\0';
    }
    return entry;
}

struct of_entry *of_entry_new_kept(const oneflight_allocator *allocator, struct of_entry *value,
                                   unsigned fields)
{
    struct of_entry *entry = allocate(allocator, of_entry_key(value), value->key_size,
                                      fields | OF_BOXED, sizeof(struct of_box), 0);
    if (entry) {
        struct of_entry *original = of_entry_original(value);
        of_entry_retain(original);
        *of_entry_box(entry) = (struct of_box){
            of_entry_data(value), of_entry_size(value), {.original = original}, is_kept};
    }
    return entry;
}

/* ---- Changing an entry that no other thread knows ---- */

bool of_entry_add_fields(const oneflight_allocator *allocator, struct of_entry **entry,
                         unsigned fields)
{
    struct of_entry *old = *entry;
    unsigned flags = old->flags | fields;
    if (flags == old->flags)
        return true;
    size_t large = large_size(old), prefix = prefix_size(flags, large);
    if (prefix != prefix_size(old->flags, large)) {
        size_t body = fixed_size(old->key_size, old->byte_count);
        char *block = of_allocate(allocator, prefix + body);
        if (!block)
            return false;
        *entry = memcpy(block + prefix, old, body);
        deallocate(allocator, old);
    }
    (*entry)->flags = (uint8_t)flags;
    clear_fields(*entry);
    return true;
}

static struct of_entry *resize_large(const oneflight_allocator *allocator, struct of_entry *old,
                                     size_t size)
{
    size_t old_size = large_size(old), prefix = prefix_size(old->flags, old_size);
    size_t overhead = prefix + body_size(old->key_size, old->byte_count, old_size) - old_size;
    char *block =
        of_reallocate(allocator, (char *)old - prefix, overhead + old_size, overhead + size);
    if (!block)
        return NULL;
    struct of_entry *entry = (void *)(block + prefix);
    set_large_size(entry, size);
    large_bytes(entry)[size] = '\0';
    return entry;
}

/* The end of a small entry moves with its size, so it is built anew. */
static struct of_entry *copy_resized(const oneflight_allocator *allocator, struct of_entry *old,
                                     size_t size)
{
    unsigned fields = old->flags & OF_FIELDS;
    struct of_entry *entry =
        allocate_bytes(allocator, of_entry_key(old), old->key_size, fields, size);
    if (!entry)
        return NULL;
    size_t field_bytes = of_field_count(fields) * sizeof(union of_field);
    memcpy((char *)entry - field_bytes, (char *)old - field_bytes, field_bytes);
    atomic_init(&entry->expires_at, of_expiry(old));
    *of_entry_cost(entry) = *of_entry_cost(old);
    memcpy(of_entry_data(entry), of_entry_data(old),
           size < of_entry_size(old) ? size : of_entry_size(old));
    deallocate(allocator, old);
    return entry;
}

bool of_entry_resize(const oneflight_allocator *allocator, struct of_entry **entry, size_t size)
{
    struct of_entry *old = *entry;
    assert(of_is_value(old) && (large_size(old) || !(old->flags & OF_BOXED)));
    if (size > OF_MAX_BLOCK)
        return false;
    if (size == of_entry_size(old))
        return true;
    struct of_entry *resized = large_size(old) && size > UINT16_MAX
                                   ? resize_large(allocator, old, size)
                                   : copy_resized(allocator, old, size);
    if (resized)
        *entry = resized;
    return resized != NULL;
}

/* ---- References ---- */

void of_entry_retain(struct of_entry *entry)
{
    atomic_fetch_add_explicit(of_entry_references(entry), 1, memory_order_relaxed);
}

/* Returns whether that was the last. Each holder's decrement releases to the acquire of the last
 * one, here. A reference is taken only by way of another, so a sole holder need not write. */
OF_INLINE bool drop_reference(struct of_entry *entry)
{
    _Atomic uint32_t *references = of_entry_references(entry);
    return of_atomic_load(references, acquire) == 1 ||
           of_atomic_fetch_sub(references, 1, acq_rel) == 1;
}

OF_NOINLINE static void free_with_contents(const oneflight_allocator *allocator,
                                           struct of_entry *entry)
{
    struct of_entry *original = of_entry_original(entry);
    bool kept = original != entry;
    oneflight_destructor *destroy = of_entry_destructor(entry);
    void *object = of_is_value(entry) ? of_entry_data(entry) : of_entry_negative(entry)->object;
    deallocate(allocator, entry);
    if (kept)
        of_entry_release(allocator, original);
    else
        of_callout(destroy, object);
}

void of_entry_release(const oneflight_allocator *allocator, struct of_entry *entry)
{
    if (!entry)
        return;
    size_t size = fixed_size(entry->key_size, entry->byte_count);
    if (!drop_reference(entry))
        return;
    if (of_likely(!entry->flags))
        of_deallocate(allocator, entry, size);
    else if (!(entry->flags & (OF_BOXED | OF_NEGATIVE)))
        deallocate(allocator, entry);
    else
        free_with_contents(allocator, entry);
}

/* ---- What an entry holds ---- */

struct of_entry *of_entry_original(struct of_entry *entry)
{
    return is_kept_value(entry) ? of_entry_box(entry)->original : entry;
}

bool of_entry_is_object(struct of_entry *entry)
{
    entry = of_entry_original(entry);
    return entry->flags & OF_BOXED && !of_entry_box(entry)->size;
}

oneflight_destructor *of_entry_destructor(struct of_entry *entry)
{
    if (!of_is_value(entry))
        return of_entry_negative(entry)->destroy;
    entry = of_entry_original(entry);
    return entry->flags & OF_BOXED ? of_entry_box(entry)->destroy : NULL;
}

size_t of_charge(size_t key_size, size_t weight, size_t tag_charge)
{
    size_t charge;
    if (__builtin_add_overflow(ONEFLIGHT_ENTRY_OVERHEAD + key_size + tag_charge, weight, &charge))
        return SIZE_MAX;
    return charge;
}

size_t of_entry_charge_in_full(struct of_entry *entry)
{
    struct of_entry *original = of_entry_original(entry);
    size_t weight =
        original->flags & OF_BOXED ? of_entry_box(original)->weight : original->byte_count;
    if (entry->flags & OF_NEGATIVE)
        weight -= sizeof(struct of_negative);
    return of_charge(entry->key_size, weight, of_tagset_charge(of_entry_tags(entry)));
}
