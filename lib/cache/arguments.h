/* Checks what the program passes in, and brings its structs to the size that we were built with. */
#ifndef OF_CACHE_ARGUMENTS_H
#define OF_CACHE_ARGUMENTS_H

#include "sys/compiler.h"

#include <oneflight/oneflight.h>

OF_INLINE bool of_key_valid(const void *key, size_t size)
{
    return size <= ONEFLIGHT_MAX_KEY_SIZE && (key || !size);
}

/* Returns NULL, or the sentence that says what is wrong. */
const char *of_options_read(const oneflight_options *given, oneflight_options *options);

bool of_request_tags_valid(const oneflight_request *request);

/* Returns `copy`, as a full-size version of the request; NULL if that is not valid. */
const oneflight_request *of_request_copy(const oneflight_request *given, oneflight_request *copy);

/* A load can stay within its call only if nothing can make the caller leave before it is over. */
OF_INLINE bool of_request_flags_valid(const oneflight_request *request)
{
    const uint64_t known = ONEFLIGHT_IF_ABSENT | ONEFLIGHT_KEEP_TTL | ONEFLIGHT_LOAD_WITHIN_CALL;
    return !(request->flags & ~known) &&
           (!(request->flags & ONEFLIGHT_LOAD_WITHIN_CALL) ||
            (request->timeout == ONEFLIGHT_FOREVER && !request->cancel));
}

/* The same, but it returns the request itself if that is of full size. */
OF_INLINE const oneflight_request *of_request_read(const oneflight_request *given,
                                                   oneflight_request *copy)
{
    if (of_likely(given && given->struct_size == sizeof *given && !given->reserved &&
                  (!given->flags || of_request_flags_valid(given)) &&
                  of_key_valid(given->key, given->key_size) &&
                  (given->input || !given->input_size) &&
                  (!given->tag_count || of_request_tags_valid(given))))
        return given;
    return of_request_copy(given, copy);
}

#endif
