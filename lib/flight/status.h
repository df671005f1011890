/* The text of each status, which is also the message of a failure that the library itself causes.
 */
#ifndef OF_FLIGHT_STATUS_H
#define OF_FLIGHT_STATUS_H

#include <oneflight/oneflight.h>

const char *of_status_text(oneflight_status status);

#endif
