/* Escapes a key for printing. */
#include "key_text.h"

#include "cache.h"

#include <stdio.h>
#include <string.h>
#include <wchar.h>

/* Returns the size of the character, or 0 if it is invalid or has no width. Controls have none, and
 * neither have the marks that reverse the direction of text. */
static size_t printable_size(const char *text, size_t size)
{
    wchar_t character;
    size_t used = mbrtowc(&character, text, size, &(mbstate_t){0});
    return used && used <= size && wcwidth(character) > 0 ? used : 0;
}

char *key_text(const char *key, size_t size, size_t most)
{
    char *text = resize(NULL, size + 1, sizeof "\\xNN"), *to = text;
    size_t at = 0;
    while (at < size && at < most) {
        size_t plain = !at && strchr("=+-@ ", *key) ? 0 : printable_size(key + at, size - at);
        if (key[at] == '\\')
            *to++ = '\\';
        if (plain)
            to = mempcpy(to, key + at, plain);
        else
            to += snprintf(to, sizeof "\\xNN", "\\x%02x", (unsigned char)key[at]);
        at += plain ? plain : 1;
    }
    stpcpy(to, at < size ? "..." : "");
    return text;
}
