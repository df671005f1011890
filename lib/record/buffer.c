/* Appends encoded events to a ring buffer, and drains them from it. */
#include "record/buffer.h"

#include "sys/compiler.h"

enum {
    /* A record's kind, mask, fields and key size take at most this much. */
    MOST_OVERHEAD = 1 + 10 * (OF_RECORDING_FIELDS + 2),
    /* The buffer asks to be drained each time that it has taken this many bytes. */
    DRAIN_STEP = OF_BUFFER_SIZE / 4,
    PREFETCH_DISTANCE = 4 * OF_CACHE_LINE
};

/* ---- Room ---- */

static uint32_t append_position(struct of_buffer *buffer)
{
    return atomic_load_explicit(&buffer->appended, memory_order_relaxed);
}

/* Finds out anew how much room there is. A record must lie in one piece, so if it cannot fit before
 * the end of the buffer, that end is filled with padding. */
OF_NOINLINE static bool find_room(struct of_buffer *buffer, size_t size)
{
    uint32_t at = append_position(buffer), to_end = OF_BUFFER_SIZE - at % OF_BUFFER_SIZE;
    /* This acquires from of_buffer_consume, whose caller has read the bytes that we will reuse. */
    uint32_t room =
        OF_BUFFER_SIZE - (at - atomic_load_explicit(&buffer->drained, memory_order_acquire));
    if (size > to_end && size + to_end <= room) {
        memset(buffer->bytes + at % OF_BUFFER_SIZE, OF_RECORDING_PADDING, to_end);
        at += to_end;
        room -= to_end;
        to_end = OF_BUFFER_SIZE;
        atomic_store_explicit(&buffer->appended, at, memory_order_release);
    }
    buffer->limit = at + (room < to_end ? room : to_end);
    if (size <= buffer->limit - at)
        return true;
    atomic_store_explicit(&buffer->lost,
                          atomic_load_explicit(&buffer->lost, memory_order_relaxed) + 1,
                          memory_order_relaxed);
    return false;
}

/* Returns where to write a record of up to `size` bytes, or NULL if it is lost. */
OF_INLINE unsigned char *reserve_record(struct of_buffer *buffer, size_t size)
{
    if (of_unlikely(size > buffer->limit - append_position(buffer)) && !find_room(buffer, size))
        return NULL;
    return buffer->bytes + append_position(buffer) % OF_BUFFER_SIZE;
}

/* Hands the record to the draining thread. `before` was the position ahead of any padding. */
OF_INLINE bool commit_record(struct of_buffer *buffer, uint32_t before, size_t size)
{
    uint32_t after = append_position(buffer) + (uint32_t)size;
    atomic_store_explicit(&buffer->appended, after, memory_order_release); /* to of_buffer_peek */
    /* The draining thread has read these lines, and the next event's exchange would wait for them.
     */
    of_prefetch_to_write(buffer->bytes + (after + PREFETCH_DISTANCE) % OF_BUFFER_SIZE);
    return before / DRAIN_STEP != after / DRAIN_STEP;
}

/* ---- Encoding ---- */

OF_INLINE unsigned char *put_number(unsigned char *to, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *to++ = (unsigned char)(number | 0x80);
    *to++ = (unsigned char)number;
    return to;
}

OF_INLINE unsigned char *put_key(unsigned char *to, const void *key, size_t size)
{
    to = put_number(to, size);
    of_copy(to, key, size);
    return to + size;
}

OF_INLINE uint64_t advance_time(struct of_buffer *buffer, int64_t time)
{
    uint64_t difference = (uint64_t)time - (uint64_t)buffer->time;
    buffer->time = time;
    return of_zigzag(difference);
}

/* Returns one of the event's tags, or NULL if the index is past the last. */
static const char *tag_at(const struct of_event *event, size_t index)
{
    if (event->tagged_load)
        return oneflight_load_tag(event->tagged_load, index);
    return index < event->tag_count ? event->tags[index] : NULL;
}

/* Adds up the tags with their NULs, but stops at a size for which no buffer has room. */
static size_t size_of_tags(const struct of_event *event)
{
    size_t size = 0;
    const char *tag;
    for (size_t i = 0; size < OF_BUFFER_SIZE && (tag = tag_at(event, i)); i++)
        size += strlen(tag) + 1;
    return size;
}

bool of_buffer_append(struct of_buffer *buffer, const struct of_event *event)
{
    size_t tags_size = size_of_tags(event);
    uint32_t before = append_position(buffer);
    unsigned char *start = reserve_record(buffer, MOST_OVERHEAD + event->key_size + tags_size),
                  *to = start;
    if (!start)
        return false;
    const uint64_t fields[OF_RECORDING_FIELDS] = {
        [OF_FIELD_TIME] = advance_time(buffer, event->time),
        [OF_FIELD_DETAIL] = event->detail,
        [OF_FIELD_FLAGS] = event->flags,
        [OF_FIELD_STATUS] = of_zigzag((uint64_t)(int64_t)event->status),
        [OF_FIELD_SIZE] = event->size,
        [OF_FIELD_DURATION] = (uint64_t)event->duration,
        [OF_FIELD_LOADER_TIME] = (uint64_t)event->loader_time,
        [OF_FIELD_COST] = (uint64_t)event->cost,
        [OF_FIELD_TTL] = (uint64_t)event->ttl,
        [OF_FIELD_TAGS_SIZE] = tags_size,
        [OF_FIELD_PLACE] = event->place};
    unsigned mask = 0;
    for (unsigned i = 0; i < OF_RECORDING_FIELDS; i++)
        mask |= (unsigned)(fields[i] != 0) << i;
    *to++ = (unsigned char)event->kind;
    to = put_number(to, mask);
    for (unsigned i = 0; i < OF_RECORDING_FIELDS; i++)
        if (fields[i])
            to = put_number(to, fields[i]);
    to = put_key(to, event->key, event->key_size);
    const char *tag;
    for (size_t i = 0; (tag = tag_at(event, i)); i++)
        to = mempcpy(to, tag, strlen(tag) + 1);
    return commit_record(buffer, before, (size_t)(to - start));
}

bool of_buffer_append_hit(struct of_buffer *buffer, int64_t time, const void *key, size_t key_size,
                          unsigned flags)
{
    uint32_t before = append_position(buffer);
    unsigned char *start = reserve_record(buffer, MOST_OVERHEAD + key_size), *to = start;
    if (!start)
        return false;
    bool later = time != buffer->time;
    *to++ = OF_EVENT_GET;
    *to++ = (unsigned char)(later << OF_FIELD_TIME | 1 << OF_FIELD_DETAIL |
                            (flags != 0) << OF_FIELD_FLAGS);
    if (later)
        to = put_number(to, advance_time(buffer, time));
    *to++ = ONEFLIGHT_SOURCE_HIT;
    if (flags)
        to = put_number(to, flags);
    to = put_key(to, key, key_size);
    return commit_record(buffer, before, (size_t)(to - start));
}

/* ---- Draining ---- */

const void *of_buffer_peek(struct of_buffer *buffer, uint32_t *size)
{
    uint32_t at = atomic_load_explicit(&buffer->drained, memory_order_relaxed);
    uint32_t waiting = atomic_load_explicit(&buffer->appended, memory_order_acquire) - at;
    uint32_t to_end = OF_BUFFER_SIZE - at % OF_BUFFER_SIZE;
    *size = waiting < to_end ? waiting : to_end;
    return buffer->bytes + at % OF_BUFFER_SIZE;
}

void of_buffer_consume(struct of_buffer *buffer, uint32_t size)
{
    atomic_fetch_add_explicit(&buffer->drained, size, memory_order_release); /* to find_room */
}
