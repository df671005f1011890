/* The one function of write.c that is not public. */
#ifndef OF_REDIS_WRITE_H
#define OF_REDIS_WRITE_H

#include <oneflight/oneflight.h>

/* Carries the writes on a tier's cache to the fleet. Its context is the tier. */
oneflight_write_hook ofr_hear_write;

#endif
