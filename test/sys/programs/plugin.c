/* A plug-in that takes in the static library by calling it, and so exports its functions. */
#include <oneflight/oneflight.h>

const char *plugin_describe(oneflight_status status);

const char *plugin_describe(oneflight_status status)
{
    return oneflight_strerror(status);
}
