/*
 * The rig that the tests share. A test file includes this header alone.
 *
 * Criterion gives each test a process of its own, so the cache under test is a global:
 *
 *     TEST(expiry, a_value_ends_with_its_ttl)
 *     {
 *         options.default_ttl = SECOND;
 *         open_cache();
 *         CHECK_VALUE(get("a"), LED, "v1");
 *         advance(SECOND);
 *         CHECK_VALUE(get("a"), LED, "v2");
 *         CHECK_EQ(origin.calls, 2);
 *     }
 */
#ifndef TEST_SUPPORT_RIG_H
#define TEST_SUPPORT_RIG_H

#include "calls.h"
#include "check.h"
#include "child.h"
#include "fixture.h"
#include "heap.h"
#include "latch.h"
#include "loaders.h"
#include "races.h"
#include "tasks.h"
#include "threads.h"
#include "traffic.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#endif
