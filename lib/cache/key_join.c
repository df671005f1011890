/* Builds one key from several parts, each behind its length, so that no two lists collide. */
#include "sys/alloc.h"

enum { PREFIX_SIZE = 2 };

oneflight_status oneflight_key_join(const oneflight_key_part *parts, size_t count, void *buffer,
                                    size_t *size)
{
    if (!size)
        return ONEFLIGHT_EINVAL;
    size_t capacity = buffer ? *size : 0;
    size_t total = 0;
    *size = 0;
    for (size_t i = 0; i < count; i++) {
        if (!parts || (!parts[i].data && parts[i].size))
            return ONEFLIGHT_EINVAL;
        if (__builtin_add_overflow(total, parts[i].size, &total) ||
            __builtin_add_overflow(total, PREFIX_SIZE, &total))
            total = SIZE_MAX;
    }
    *size = total;
    if (total > capacity || total > ONEFLIGHT_MAX_KEY_SIZE)
        return ONEFLIGHT_EINVAL;

    unsigned char *out = buffer;
    for (size_t i = 0; out && i < count; i++) {
        *out++ = (unsigned char)(parts[i].size >> 8);
        *out++ = (unsigned char)parts[i].size;
        of_copy(out, parts[i].data, parts[i].size);
        out += parts[i].size;
    }
    return ONEFLIGHT_OK;
}
