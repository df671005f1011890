/* Checks what the program passes in, and brings its structs to the size that we were built with. */
#ifndef OF_CACHE_ARGUMENTS_H
#define OF_CACHE_ARGUMENTS_H

#include "sys/compiler.h"

#include <oneflight/oneflight.h>

OF_INLINE bool of_key_valid(const void *key, size_t size)
{
    return size <= ONEFLIGHT_MAX_KEY_SIZE && (key || !size);
}

/* Whether a struct that begins with its size has at least `least` bytes, and only zeros past the
 * `known` ones. */
bool of_struct_acceptable(const void *given, size_t least, size_t known);

/* Returns NULL, or the sentence that says what is wrong. */
const char *of_options_read(const oneflight_options *given, oneflight_options *options);

const oneflight_request *of_request_upgrade(const oneflight_request *given,
                                            oneflight_request *copy);
bool of_tags_valid(const oneflight_request *request);

/* The request, or a full-size version of it in `copy`; NULL if it is not valid. */
OF_INLINE const oneflight_request *of_request_read(const oneflight_request *given,
                                                   oneflight_request *copy)
{
    const oneflight_request *request = given;
    if (of_unlikely(given && given->struct_size != sizeof *given))
        request = of_request_upgrade(given, copy);
    if (of_unlikely(!request || !of_key_valid(request->key, request->key_size) ||
                    (!request->input && request->input_size) ||
                    (request->tag_count && !of_tags_valid(request))))
        return NULL;
    return request;
}

bool of_tag_valid(const char *tag);

#endif
