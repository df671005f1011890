/* Reads a value that has been released and replaced, which a memory checker has to report. */
#include <oneflight/oneflight.h>
#include <stdio.h>

int main(void)
{
    oneflight_cache *cache;
    oneflight_result result;
    if (oneflight_new(NULL, &cache) || oneflight_set(cache, "k", 1, "old", 3, 0) ||
        oneflight_peek(cache, "k", 1, &result))
        return 1;
    const volatile char *released = result.data;
    oneflight_release(&result);
    if (oneflight_set(cache, "k", 1, "new", 3, 0))
        return 1;
    oneflight_maintain(cache);
    printf("read %d\n", *released);
    oneflight_free(cache);
    return 0;
}
