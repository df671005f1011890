/* No scenario states what is to happen: the model knows. `manual` leaves the timer thread out of
 * those that are not about it, which keeps them small. With a `weight` the values are objects, and
 * every removal scans the pins at once. */
#include "scenarios.h"

#include <string.h>

const struct scenario scenarios[] = {
    /* The slowest comes first, so that the others run beside it. */
    {"everything", "refresh ttl=4 load_timeout=3 max_entries=2 max_loads=2 weight=16 listener "
                   "batch: set a, advance 2; get a, get b token | many b, many c | advance 3, "
                   "cancel token | set c, clear; peek a"},

    /* Coalescing */
    {"two-gets", "manual: get a | get a"},
    {"three-gets", "manual: get a | get a | get a"},
    {"four-gets", "manual collide weight=16: get a | get b | get a | get b"},
    {"colliding-gets", "manual collide weight=16: get a, get b | get b, get a"},
    {"shared-failure", "manual: get a fails, get a | get a missing"},
    {"remembered-failure",
     "manual error_ttl=5 not_found_ttl=5: get a fails | get a missing, get a"},
    {"uncached", "manual weight=16: get a ttl=-1 | get a ttl=-1"},
    {"max-waiters",
     "manual nonblocking max_waiters=1: async a pending; get a | async a | finish a"},
    {"watch", "manual: get a | watch"},

    /* Writes against loads */
    {"invalidate-load", "manual: get a | invalidate a, get a; peek a"},
    {"set-load", "manual weight=16 listener: get a | set a, peek a; peek a"},
    {"clear-load", "manual: set b; get a | clear, peek a; peek a, peek b"},
    {"tag-load", "manual: get a tagged | invalidate_tag, get a; peek a"},
    {"tag-set", "manual listener: set a tagged, set b tagged; invalidate_tag | set a, set b "
                "tagged; peek a, peek b"},
    {"set-keeps-idle-time", "manual idle_ttl=2: set a tagged; set a; advance 2, peek a"},
    {"join-after-deadline",
     "manual nonblocking load_timeout=4: async a pending; finish a | advance 2, async a; peek a"},
    {"set-keeps-tags", "manual: set a tagged; set a | invalidate_tag; for_each"},
    {"invalidate-joined", "manual: get a | get a | invalidate a, peek a; peek a"},

    /* Async gets, tokens and timeouts */
    {"async-finish", "manual nonblocking: async a pending, async a | finish a"},
    {"async-pool", "manual: async a | get a"},
    {"callback-gets", "manual nonblocking: async a pending then=a; finish a | invalidate a"},
    {"async-queue", "manual nonblocking: async a pending queued, run_queue, run_queue | finish a"},
    {"cancel-finish", "manual nonblocking: async a pending token; cancel token | finish a"},
    {"cancel-get", "manual nonblocking: get a pending token | cancel token"},
    {"cancel-leader", "manual: get a token | get a | cancel token"},
    {"cancel-led", "manual nonblocking: async a pending token; get a | cancel token, finish a"},
    {"cancel-makes-room", "manual nonblocking max_waiters=1: async a pending, async a token; "
                          "get a token | cancel token"},
    {"timeout-finish", "manual nonblocking: get a pending timeout=2; advance 2 | finish a"},
    {"timeout-async",
     "manual nonblocking: async a pending timeout=2; advance 2, maintain | finish a"},
    {"timeout-zero", "manual: get a timeout=0 | get a timeout=0"},
    {"timeout-cancel-finish", "manual nonblocking custom_clock: get a pending token timeout=2; "
                              "advance 2, maintain | cancel token | finish a"},
    {"cancel-after-timeout", "manual nonblocking custom_clock: get a pending token timeout=2; "
                             "advance 2, cancel token | finish a"},
    {"cancel-after-load-timeout", "manual nonblocking load_timeout=5: async a pending token; "
                                  "advance 5, cancel token | finish a"},
    {"timeout-wakes-one", "manual nonblocking: async a pending; get a timeout=1; get a timeout=2; "
                          "get a; advance 1 | watch; advance 1; finish a"},
    {"timer-wakes", "nonblocking: async a pending timeout=2, advance 2"},
    {"timer-replans", "nonblocking load_timeout=5: async a pending timeout=1; advance 1 | async b "
                      "pending timeout=2; advance 2; advance 3"},
    {"load-timeout", "manual load_timeout=5: get a | advance 5, get a; peek a"},
    {"load-timeout-waiters",
     "load_timeout=5 error_ttl=5 weight=16: get a pending; get a; advance 5 | finish a; get a"},
    {"load-timeout-waiter",
     "manual load_timeout=5 error_ttl=5 weight=16: get a pending; advance 5 | finish a; get a"},

    /* Expiry, refresh and stale values */
    {"expiry",
     "manual ttl=4 cleanup_interval=4 listener: set a; get a | advance 4, maintain; peek a"},
    {"sweep-set",
     "manual ttl=4 cleanup_interval=4 listener: set a; advance 4, maintain | set a, peek a"},
    {"refresh-once", "manual nonblocking refresh ttl=4: set a, advance 2; get a | get a; peek a"},
    {"refresh-invalidate", "manual refresh ttl=4: set a, advance 2; get a | invalidate a; peek a"},
    {"refresh-tag",
     "manual nonblocking refresh ttl=4: set a tagged, advance 2; get a | invalidate_tag; peek a"},
    {"refresh-fails-late", "manual nonblocking refresh ttl=4: set a, advance 2, get a pending "
                           "fails; finish a | advance 2, get a"},
    {"refresh-backs-off", "manual nonblocking refresh ttl=8: set a, advance 4; get a fails, get a "
                          "fails, get a fails; get a fails | get a fails"},
    {"stale-revalidate", "manual nonblocking stale_while_revalidate=4 ttl=4 weight=16: set a, "
                         "advance 4; get a fails | get a, advance 4, get a"},
    {"stale-error", "manual stale_if_error=4 error_ttl=2 ttl=4 weight=16: set a, advance 4; get a "
                    "fails | get a fails, invalidate a"},

    {"refresh-short-life",
     "manual nonblocking refresh ttl=40: get a expire_in=4; get a expire_in=4, get a expire_in=4, "
     "advance 2; get a expire_in=2 | get a expire_in=2; get a, advance 1, get a"},
    {"refresh-adds-tags", "manual nonblocking refresh ttl=4: set a tagged, advance 2; get a "
                          "tagged=2 | invalidate_tag tagged=2; for_each, get a"},
    {"refresh-queued-joined",
     "manual nonblocking refresh ttl=4 max_loads=1 load_timeout=6: set a, advance 2, async b "
     "pending, get a pending; advance 3; async a | finish b; advance 4; finish a"},
    {"refresh-queued-starts",
     "manual nonblocking refresh ttl=8 max_loads=1 load_timeout=4: set a, advance 4, async b "
     "pending, get a pending; advance 3; finish b | advance 1; advance 1; finish a; peek a"},
    {"dead-soon", "ttl=2 listener: set a | advance 1; advance 1; advance 1"},
    {"dead-before-live",
     "manual max_entries=2 listener: set b, set a ttl=2, get a; advance 2, set c | watch; peek b"},
    {"dead-touched",
     "manual ttl=2 listener: set a, advance 1; touch a ttl=8 | advance 2, maintain; peek a"},

    /* Idle expiry and touch */
    {"idle-hit", "manual idle_ttl=2 listener: set a, advance 1; get a | advance 1, maintain; peek "
                 "a; advance 1, peek a"},
    {"idle-uses", "manual idle_ttl=2: set a, set b, set c, advance 1; get_if_present a, peek b | "
                  "touch c; advance 1, for_each"},
    {"idle-refresh",
     "manual nonblocking idle_ttl=4 refresh ttl=4: set a, advance 2, get a pending ttl=12, advance "
     "1; get a | advance 1, finish a; advance 3, peek a; advance 1, peek a"},
    {"idle-stale", "manual nonblocking idle_ttl=3 ttl=2 stale_while_revalidate=8 stale_if_error=8: "
                   "set a, advance 2; advance 1, get a fails | peek a"},
    {"idle-while-stored", "manual idle_ttl=2 listener: set a | advance 2, peek a"},
    {"idle-evict",
     "manual idle_ttl=2 max_entries=1 listener: set a tagged, advance 1; advance 1, set b | get a"},
    {"touch-invalidate",
     "manual weight=16 listener: set a tagged; touch a ttl=8, peek a | invalidate_tag; peek a"},
    {"touch-expire", "manual stale_if_error=4: set a; touch a | advance 1, expire a; peek a"},
    {"touch-hit", "manual ttl=4: set a; get a, peek a | touch a ttl=8, touch a ttl=2"},
    {"touch-refresh", "manual nonblocking refresh ttl=4: get a expire_in=7, advance 2; get a fails "
                      "| touch a ttl=8; advance 3, get a"},
    {"touch-keeps-back-off", "manual nonblocking refresh ttl=8: set a, advance 4, get a fails; "
                             "touch a ttl=8, get a fails | get a fails"},
    {"keep-ttl",
     "manual ttl=4: set a tagged, advance 2; set a keep_ttl | advance 2, set a keep_ttl; for_each"},
    {"keep-ttl-expire", "manual ttl=4 stale_if_error=4: set a, advance 1; set a keep_ttl | advance "
                        "1, expire a; peek a"},
    {"touch-stale", "manual ttl=2 stale_while_revalidate=4 max_entries=1: set a, advance 1; touch "
                    "a | advance 1, set b; peek a"},

    /* Conditional writes */
    {"first-one-wins",
     "manual weight=16 listener: set a if_absent | set a if_absent tagged; peek a"},
    {"if-absent-load",
     "manual not_found_ttl=4: get a missing | set a if_absent, set a if_absent; peek a"},
    {"if-absent-stale", "manual ttl=2 stale_while_revalidate=4 max_entries=1 listener: set a, "
                        "advance 1; set a if_absent | advance 1, set b if_absent; peek a"},
    {"counter",
     "manual weight=16: set a; peek a hold, set a if_same | peek a hold, set a if_same; peek a"},
    {"if-same-spares-load", "manual nonblocking refresh ttl=4: set a, peek a hold, set a, advance "
                            "2; get a | set a if_same, invalidate a if_same; peek a"},
    {"if-same-endures", "manual nonblocking: set a, peek a hold; touch a ttl=8, refresh a keeps | "
                        "set a if_same; peek a"},
    {"token-rejected",
     "manual: get a hold; invalidate a if_same, get a | invalidate a if_same, get a"},
    {"if-same-stale", "manual nonblocking stale_while_revalidate=4: get a hold tagged; expire_tag, "
                      "get a | invalidate a if_same; peek a"},

    /* Keeping values, and adding tags */
    {"keep-hit", "manual nonblocking weight=16 listener ttl=4: set a, advance 2; refresh a keeps | "
                 "get a; peek a"},
    {"keep-invalidate", "manual nonblocking weight=16 listener stale_if_error=4 ttl=2: set a, "
                        "advance 2; get a keeps | invalidate a, maintain; peek a"},
    {"keep-evicted", "manual nonblocking weight=16 listener max_entries=1: set a, refresh a keeps "
                     "pending; finish a | set b; peek a, clear"},
    {"keep-tag", "manual nonblocking stale_if_error=4 ttl=2: set a tagged, advance 2; get a keeps "
                 "| invalidate_tag; peek a"},
    {"keep-own-tag", "manual nonblocking stale_if_error=4 ttl=2: set a tagged, advance 2; get a "
                     "keeps tagged | invalidate_tag; peek a"},
    {"keep-dead", "manual nonblocking weight=16 listener stale_if_error=2 ttl=2: set a tagged, "
                  "advance 2, async a keeps pending; finish a | advance 2, maintain; for_each"},
    {"keep-batch", "manual nonblocking batch stale_if_error=4 ttl=2 weight=16: set a, advance 2; "
                   "many a keeps, many b keeps | expire a; peek a"},
    {"add-tag", "manual: get a adds | invalidate_tag; peek a"},
    {"add-tag-early",
     "manual nonblocking: async a adds early pending | expire_tag, async a; finish a; peek a"},
    {"add-tag-joiner",
     "manual nonblocking: async a adds pending, async a; invalidate_tag, get a | finish a; peek a"},
    {"add-tag-joiners", "manual nonblocking weight=16: async a adds pending, invalidate_tag, async "
                        "a token, async a timeout=2; finish a | cancel token; advance 2"},
    {"add-tag-batch", "manual nonblocking batch: async a adds pending, expire_tag; many a, many b "
                      "| finish a; peek a"},
    {"add-tag-refresh",
     "manual nonblocking refresh ttl=4: get a adds tagged=2, advance 2; get a | peek a; for_each"},
    {"add-tag-evict",
     "manual max_entries=1 listener: get a adds, invalidate_tag | set b tagged; for_each"},

    /* Soft invalidation, refresh on request, and the stale options */
    {"expire-load", "manual nonblocking stale_while_revalidate=4: set a, refresh a pending; finish "
                    "a | expire a, get a; peek a"},
    {"expire-hit",
     "manual nonblocking stale_while_revalidate=4 listener: set a; get a, get a | expire a"},
    {"expire-ends-back-off", "manual nonblocking stale_while_revalidate=8 error_ttl=4 ttl=2: set "
                             "a, advance 2, get a fails; expire a | get a; get a, peek a"},
    {"expire-tag", "manual stale_if_error=4 listener: set a tagged, set b tagged=3; expire_tag | "
                   "set a, get b fails; for_each"},
    {"expire-all", "manual stale_if_error=4 not_found_ttl=4: set a, get b missing; expire_all | "
                   "get c; get a fails, get b, peek c"},
    {"expire-evict", "manual max_entries=1 listener stale_while_revalidate=2: set a tagged; "
                     "expire_tag | set b; advance 3"},
    {"refresh-asked", "manual nonblocking: refresh a pending | refresh a tagged, get a | finish a"},
    {"refresh-asked-pool", "manual: set a tagged; refresh a tagged=2 | invalidate_tag; for_each"},
    {"refresh-asked-fails", "manual nonblocking error_ttl=4: set a; refresh a fails, refresh b "
                            "fails | refresh a, refresh b; get a"},
    {"slow-load", "manual nonblocking stale_if_error=8 stale_if_slow=2 ttl=2: set a, advance 2; "
                  "get a pending; advance 2 | finish a; peek a"},
    {"slow-leader", "manual stale_if_error=8 stale_if_slow=2 ttl=2: set a, advance 2; get a slow; "
                    "advance 2 | peek a; finish a"},
    {"slow-invalidated",
     "manual nonblocking stale_if_error=8 stale_if_slow=2 ttl=2 weight=16: set a tagged, advance "
     "2, async a pending; advance 2, maintain | invalidate_tag; advance 1"},
    {"slow-timer", "nonblocking stale_if_error=8 stale_if_slow=2 ttl=2: set a, advance 2; async a "
                   "pending timeout=3 | advance 2; advance 1"},
    {"slow-batch", "manual nonblocking batch stale_if_error=8 stale_if_slow=2 ttl=2: set a, "
                   "advance 2; many a pending, many b pending; advance 2, maintain | finish b"},
    {"limit-stale",
     "manual nonblocking stale_while_revalidate=8 stale_if_error=8 ttl=2: get a limit_stale=1, get "
     "b limit_stale=0; advance 2, get a fails, get b fails | touch a; advance 1, get a fails"},
    {"limit-stale-expire", "manual nonblocking stale_while_revalidate=8 listener: get a "
                           "limit_stale=0; get a | expire a; get a keeps"},

    /* Looking inside */
    {"if-present", "manual nonblocking refresh ttl=4 not_found_ttl=4: set a, get b missing, "
                   "advance 2; get_if_present a, get_if_present b | invalidate a"},
    {"clone", "manual weight=16: set a; get a clone | invalidate a, maintain"},
    {"clone-outcomes", "manual weight=16 error_ttl=4: get a fails clone hold, get b clone | get a "
                       "clone, clear; release"},
    {"each-replace",
     "manual weight=16: set a tagged, set b; for_each | set a, invalidate b, maintain"},
    {"each-grows", "manual collide: fill 9, set a; for_each | set b, set c"},
    {"each-shrinks", "manual collide: fill 16, set a, unfill 13; for_each | unfill 2, maintain"},
    {"each-reenters", "manual reenter ttl=2 stale_if_error=4: set a, set b ttl=8, advance 2; "
                      "for_each | for_each stop"},
    {"each-evict", "manual max_entries=2 weight=16: set a, set b; for_each | set c"},
    {"matching", "manual listener error_ttl=4: set b, get c fails; invalidate_matching ac, peek a "
                 "| get a; peek a, peek b, get c"},
    {"matching-replace", "manual weight=16 listener: set a, set c; invalidate_matching a | set a, "
                         "maintain; peek a, peek c"},
    {"matching-refresh", "manual nonblocking reenter: set a, refresh a pending; "
                         "invalidate_matching a | finish a; peek a"},

    /* Readers against reclamation */
    {"hit-replace", "manual ttl=0: set a; get a, peek a | set a, maintain"},
    {"hit-destroy", "manual weight=16 listener: set a; get a | invalidate a, set a"},
    {"listener-reenters",
     "weight=16 listener reenter cleanup_interval=1 ttl=1: set a; advance 1 | set a, maintain"},
    {"listener-reenters-writer",
     "manual weight=16 listener reenter: set a; peek a | set a, maintain"},
    {"listener-reenters-timer", "listener reenter ttl=1: set a; advance 2 | peek a"},
    {"get-destroy", "manual weight=16: get a | invalidate a"},
    {"hit-in-old-table", "manual split=2 weight=16: set b; peek b | set a, invalidate b"},
    {"hit-clear", "manual ttl=0: set a; peek a | clear, maintain"},
    {"release-elsewhere", "manual weight=16: set a, get a hold; release | invalidate a, maintain"},
    {"pins-run-out", "manual weight=16: set a, set b; get b hold, get b hold, get a | set a"},
    {"pins-run-out-expire",
     "manual stale_if_error=4: set a, set b; get b hold, get b hold, get a | advance 1, expire a"},
    {"reader-arrives", "manual cold weight=16: set a; peek a | invalidate a"},
    {"reader-leaves",
     "manual cold weight=16: set a; get a hold | invalidate a, maintain; release | peek b"},
    {"counts-pass-on", "manual cold: set a; get a | watch"},
    {"two-collectors", "manual weight=16: set a, set b; peek a | invalidate a | invalidate b"},
    {"timer-collects",
     "weight=1 listener cleanup_interval=1: set a; peek a | invalidate a, advance 1, maintain"},
    {"table-grows", "manual collide: fill 9, set a; peek a, peek a | set b, maintain"},
    {"table-shrinks",
     "manual collide: fill 16, set a, unfill 13; peek a, set a | unfill 2, maintain"},
    {"overflow-bucket",
     "manual collide: set b, fill 6, set c, set a; peek a | invalidate c, invalidate b, set c"},

    /* Eviction */
    {"evict-hit", "manual max_entries=1 weight=16 listener: set a; get a | set b"},
    {"evict-replace", "manual max_entries=1 listener: set a; set b | set a; peek a, peek b"},
    {"room-after-invalidate", "manual max_entries=1 listener: set a; invalidate a | peek a, set b"},
    {"room-after-clear", "manual max_entries=1 listener: set a; clear | peek a, set b"},
    {"tag-outlives-entry", "manual: set a tagged; invalidate a | invalidate_tag, peek a"},
    {"evict-invalidate", "manual max_entries=1 listener: set a tagged; get b | invalidate_tag"},
    {"evict-three",
     "manual max_entries=2 listener: set a; set b | set c | clear; peek a, peek b, peek c"},
    {"evict-bytes", "manual max_entries=1 by_bytes weight=16 listener: set a; get b | set c; peek "
                    "a, peek b, peek c"},
    {"resize-bytes",
     "manual by_bytes weight=16 listener: set a, set b; resize 1 | set c; peek a, peek b, peek c"},
    {"resize", "manual listener: set a, set b; resize 1 | set c; peek a, peek b, peek c"},

    /* Shards that split and merge, and limits across them */
    {"split-hit", "manual split=2: set b; get b, peek b | set a, maintain"},
    {"split-write", "manual split=2: set b; invalidate b, peek b | set a; peek b"},
    {"split-load", "manual split=2: set a; get b | set c; get b"},
    {"split-joined",
     "manual nonblocking split=2: set a, async b pending; async b | set c; finish b"},
    {"split-deadline", "nonblocking split=2 load_timeout=3: set a, async b pending timeout=1; "
                       "advance 1 | set c; advance 2"},
    {"split-each", "manual split=2: set b; for_each | set a"},
    {"split-clear", "manual split=2: set b; clear, peek b | set a"},
    {"split-close", "manual nonblocking split=2: set a, async b pending; close | set c"},
    {"merge-hit", "manual split=2: set a, set b; get b, peek b | invalidate a, maintain"},
    {"merge-write", "manual split=2: set a, set b; set b, peek b | invalidate a; peek b"},
    {"merge-load", "manual split=2: set a, set b; invalidate b | get b; get b"},
    {"merge-each", "manual split=3: set a, set b, set c; for_each | invalidate c, invalidate b"},
    {"merge-tag", "manual split=2: set a, set b tagged; invalidate_tag, peek b | invalidate a"},
    {"merge-dead",
     "manual split=2 listener: set a, set b ttl=2, advance 3, maintain | invalidate a"},
    {"shards-evict",
     "manual split=2 max_entries=2 listener: set a, set b; set c | get a; for_each"},
    {"shards-replace",
     "manual split=2 max_entries=2 listener: set a, set b; set c | set b; for_each"},
    {"shards-last-room",
     "manual split=2 max_entries=2 listener: set a, set c, invalidate c; set c | set b; for_each"},
    {"shards-free-room",
     "manual split=2 max_entries=2 listener: set a, set b; invalidate b | peek b, set c"},
    {"shards-dead-first", "manual split=2 max_entries=2 listener: set a, set b ttl=2, get b; "
                          "advance 2, set c | watch; peek a"},
    {"resize-regroups",
     "manual split=2 listener: set a, set b, set c; resize 1 | peek b; for_each"},
    {"resize-regroups-store", "manual split=2 listener: set a, set b; resize 1 | set c; for_each"},

    /* Batches, queued loads and nested gets */
    {"batches-cross", "manual nonblocking batch: many a, many b | many b, many a"},
    {"batch-pool", "manual batch: many a, many b | get b, invalidate a; peek a"},
    {"batch-timeout", "nonblocking max_waiters=1: async b pending; many a pending, many b "
                      "timeout=2 | advance 1; advance 2; async b"},
    {"batch-leaves-out",
     "manual batch batch_returns not_found_ttl=4: many a, many b missing | get b; peek a"},
    {"batch-leaves-out-wrapped", "manual nonblocking batch batch_returns intercept: many a "
                                 "missing, many b fails | invalidate a, async b"},
    {"thread-hooks", "manual thread_hooks max_threads=1: async a; advance 30 | async b"},
    {"gate", "manual nonblocking max_loads=1: get a | async b"},
    {"gate-full", "manual max_loads=1 max_queued=1: get a | get b | get c"},
    {"gate-last-place",
     "manual nonblocking max_loads=1 max_queued=1: async a pending; async b | async c, finish a"},
    {"gate-timeout", "manual nonblocking max_loads=1 load_timeout=5: async a pending, async b "
                     "queued; advance 5, maintain | finish a, run_queue"},
    {"pool-reuse", "manual max_threads=1: async a | async b"},
    {"pool-full", "max_threads=1 load_timeout=5: async a slow; async b | advance 5; finish a"},
    {"pool-idles-out", "manual max_threads=1: async a; advance 30 | async b"},
    {"cycle", "manual: get a needs=b | get b needs=a"},
    {"nested-past-limits", "manual max_threads=1 max_loads=1: async a needs=b | async b"},
    {"interceptor",
     "manual nonblocking intercept load_timeout=5: get a pending | finish a, advance 5"},

    /* Writes against loads that have not started, and the loads of one key */
    {"revive", "manual nonblocking max_loads=1: async b pending, async a, invalidate a; async a "
               "tagged; finish b | invalidate_tag, async a; for_each"},
    {"revive-written", "manual nonblocking max_loads=1: async b pending, async a; finish b | set a "
                       "ttl=-1, async a; peek a"},
    {"revive-keeps", "manual nonblocking max_loads=1 stale_if_error=8: set a, expire a, async b "
                     "pending, async a keeps, set a, expire a; refresh a | finish b; peek a"},
    {"beaten-unwanted", "manual nonblocking max_loads=1: async b pending, async a timeout=0, "
                        "invalidate a; finish b | async a; peek a"},
    {"four-of-a-key",
     "manual nonblocking: async a pending, invalidate a, async a pending, invalidate a, async a "
     "pending, invalidate a, async a pending, invalidate a; async a | finish a; async a"},
    {"stuck-key", "manual nonblocking load_timeout=2: async a pending, advance 2, async a pending; "
                  "advance 2; advance 1; async a; advance 1 | async a; peek a"},
    {"stuck-key-recovers", "manual nonblocking load_timeout=2: async a pending, advance 2, async a "
                           "pending; advance 2; async a | finish a"},
    {"stuck-key-leaves-permit", "manual nonblocking load_timeout=2 max_loads=2: async a pending; "
                                "advance 2; async a pending | async b"},
    {"stuck-key-retries",
     "manual nonblocking load_timeout=2 origin=4: async a pending; advance 2; async a | finish a"},
    {"busy-takes-old", "manual nonblocking max_loads=1 max_queued=1 stale_if_error=8: set c, "
                       "expire c, async a pending, async b; get c | finish a"},
    {"timeout-takes-old", "manual nonblocking stale_if_error=8: set a, expire a, async a pending "
                          "timeout=2; advance 2, maintain | invalidate a"},
    {"refresh-failure-forgotten", "manual nonblocking refresh ttl=4 error_ttl=8: set a, advance 2, "
                                  "get a pending fails, advance 2; finish a | async a; get a"},
    {"keep-after-listener", "manual nonblocking listener max_entries=1: set a, refresh a keeps "
                            "pending, set b; finish a | async a; peek a"},

    /* The origin */
    {"origin", "manual nonblocking origin=1: get a | async b"},
    {"origin-last-permit",
     "manual nonblocking origin=1 split=2: set a, set b; refresh a pending | refresh b pending"},
    {"last-load-permit",
     "manual nonblocking max_loads=1 split=2: set a, set b; refresh a pending | refresh b pending"},
    {"origin-pool", "manual origin=1: async a pending; get b | finish a"},
    {"origin-hands-on",
     "manual nonblocking origin=1: async a pending, async b; finish a | async c"},
    {"origin-two-return",
     "manual nonblocking origin=2: async a pending, async b pending, async c; finish a | finish b"},
    {"origin-and-max-loads",
     "manual nonblocking origin=1 max_loads=2: async a pending; async b, async c | finish a"},
    {"origin-drops", "manual nonblocking origin=1: async b pending, async a timeout=0; invalidate "
                     "a | finish b; get c"},
    {"origin-full",
     "manual nonblocking origin=1 max_queued=1: async a pending; async b | async c, finish a"},
    {"origin-call-times-out", "manual nonblocking origin=1 load_timeout=4: async a pending, "
                              "advance 2, async b; advance 2, maintain | finish a; async c"},
    {"origin-sheds",
     "manual nonblocking origin=1 load_timeout=4 stale_if_error=8 error_ttl=8: set b, expire b, "
     "async a pending, async b, async c; advance 4, maintain | finish a; get c"},
    {"origin-sheds-early",
     "manual nonblocking origin=1 load_timeout=4: async a pending ttl=-1, advance 2, finish a, "
     "async a pending ttl=-1, advance 2, finish a, async a pending ttl=-1, advance 2, finish a, "
     "async a pending, async b, advance 2; finish a | async b"},
    {"origin-paused",
     "manual nonblocking origin=1 stale_if_error=8: set c, expire c, async a pending fails "
     "pause=2, async b; finish a | async c; get b; advance 2; get b"},
    {"origin-pause-ends",
     "manual nonblocking origin=1 error_ttl=8: get a pause=2; get b | advance 2, get b; get b"},
    {"origin-nested",
     "manual origin=1: get a needs=b; get c needs=a | async b timeout=0, invalidate a"},
    {"origin-nested-joins",
     "manual origin=1: async a slow; async c needs=b; async b; finish a | peek b"},
    {"origin-intercepted",
     "manual nonblocking origin=1 intercept: async a pending; async b | finish a"},
    {"origin-refresh", "manual nonblocking origin=1 refresh ttl=4: set a tagged, advance 2, async "
                       "b pending; get a, invalidate_tag | finish b; for_each"},
    {"origin-batch", "manual nonblocking origin=1 batch: many a pending, many b timeout=0 pending; "
                     "finish a, finish b | async c"},
    {"origin-close", "manual nonblocking origin=1: async a pending, async b; close | finish a"},
    {"origin-free", "manual nonblocking origin=1: async a pending, async b; free | finish a"},

    /* Merged loads */
    {"merge-queued",
     "manual nonblocking origin=1 batch merge=2: async a pending, async b; async c | finish a"},
    {"merge-bounded", "manual nonblocking max_loads=2 batch merge=2: async a pending, async b "
                      "pending, async c, invalidate a, async a; finish a | finish b"},
    {"merge-fills", "manual nonblocking batch merge=2 batch_delay=2: async a | get b"},
    {"merge-delay-ends",
     "manual nonblocking batch merge=3 batch_delay=2: async a; advance 2, maintain | async b"},
    {"merge-timer", "nonblocking batch merge=2 batch_delay=1: async a | advance 1"},
    {"merge-sleeper", "manual batch merge=2 batch_delay=1: get a | advance 1"},
    {"merge-tags", "manual nonblocking batch merge=2 batch_delay=2: async a tagged; async b | "
                   "invalidate_tag, async a; for_each"},
    {"merge-refreshes", "manual nonblocking batch merge=3 refresh ttl=40: set a, set b, advance "
                        "20; get a | get b; get c"},
    {"merge-refresh-joined", "manual nonblocking batch merge=3 refresh ttl=40 stale_if_error=8: "
                             "set a, advance 20, get a; expire a, get a | get b"},
    {"merge-many", "manual nonblocking batch merge=2 batch_delay=2: many a, many b | async c"},
    {"merge-nested", "manual origin=1 batch merge=2: get a needs=b | async c timeout=0, peek b"},
    {"merge-intercepted",
     "manual nonblocking batch merge=2 batch_delay=2 intercept: async a | async b"},
    {"merge-intercepted-beaten", "manual nonblocking batch merge=2 batch_delay=2 intercept: async "
                                 "a; invalidate a, async a | async b"},
    {"merge-times-out", "manual nonblocking origin=1 batch merge=2 load_timeout=4: async a "
                        "pending, async b, advance 1, async c; finish a | advance 3"},
    {"merge-close", "manual nonblocking batch merge=2 batch_delay=2: async a; async b | close"},
    {"batch-gathers",
     "manual nonblocking batch max_loads=3: many a pending timeout=0, many b pending timeout=0, "
     "many c pending timeout=0; clear, many a timeout=0, many b timeout=0; finish a | finish b"},

    /* Private loads, offered rows, reserved values and loads within a call */
    {"private", "manual nonblocking weight=16: async a private pending; get a | finish a; peek a"},
    {"private-failure",
     "manual nonblocking error_ttl=4: async a private fails pending; async a | finish a; get a"},
    {"private-side-by-side", "manual nonblocking: async a private pending, async a pending, async "
                             "a pending; finish a | invalidate a"},
    {"private-remembered", "manual nonblocking: get a private remember=2; get a private remember=4 "
                           "| get a; advance 2; get a"},
    {"private-refresh", "manual nonblocking: set a, refresh a private remember=2 pending; finish a "
                        "| expire a, async a"},
    {"private-close", "manual nonblocking: async a private pending, async a; finish a | close"},
    {"private-merged", "manual nonblocking batch merge=2 origin=1: async a private pending, async "
                       "a, async a; finish a | async b"},
    {"private-in-batch", "manual nonblocking batch merge=2 origin=1: async c pending, async a "
                         "private, async a pending, async b pending; finish c | peek a"},
    {"row-invalidated",
     "manual nonblocking: async a pending also=b; finish a | invalidate b; peek b"},
    {"row-set",
     "manual nonblocking weight=16 listener: async a pending also=b; finish a | set b; peek b"},
    {"row-present", "manual nonblocking listener: set b; get a also=b | peek b; peek b"},
    {"row-tag",
     "manual nonblocking: async a pending tagged also=b; finish a | invalidate_tag; peek b"},
    {"row-clear", "manual nonblocking: async a pending also=b; finish a | clear; peek b"},
    {"row-loaded", "manual nonblocking: async b pending; get a also=b | get b timeout=0; peek b"},
    {"row-revived", "manual nonblocking max_loads=1: async c pending, async a also=b, clear; async "
                    "a | finish c; peek b"},
    {"reserve", "manual nonblocking max_entries=2 by_bytes weight=16 listener: set a, set b; get c "
                "reserves | peek a; clear, set a; set b; for_each"},
    {"reserve-beaten", "manual nonblocking max_entries=1 by_bytes weight=16: get a reserves | "
                       "invalidate a; set b; peek b"},
    {"within-queued", "manual max_loads=1 weight=16: async b pending; get a within | finish b"},
    {"within-timed-out", "manual nonblocking load_timeout=2 weight=16: get a within pending; "
                         "advance 2, maintain; finish a | watch"},
    {"within-refresh",
     "manual refresh ttl=4 weight=16: set a, advance 2; get a within | get a; peek a"},
    {"within-batch",
     "manual nonblocking batch weight=16: many a within pending, many b within; close | finish a"},

    /* Closing */
    {"close-get", "manual weight=16: get a, set b | close, get a"},
    {"close-pending", "manual: get a pending | close"},
    {"close-waiters", "manual nonblocking: async a pending; get a | finish a | close"},
    {"close-queued", "manual max_loads=1: async a, async b | close"},
    {"close-at-gate", "manual nonblocking max_loads=1: async a pending; async b | close"},
    {"close-keep",
     "manual nonblocking weight=16: set a, refresh a keeps adds pending; finish a | close"},
    {"close-restart", "manual nonblocking weight=16: async a adds pending, invalidate_tag, async "
                      "a; finish a | close"},
    {"close-slow", "manual nonblocking stale_if_error=8 stale_if_slow=2 ttl=2: set a, advance 2, "
                   "async a pending; advance 2, maintain | close"},
    {"close-writes", "manual weight=16 idle_ttl=4: set a tagged; touch a, set b if_absent, "
                     "expire_tag, refresh c | close"},
    {"close-each", "manual weight=16: set a, set b; for_each, invalidate_matching a | close"},
    {"free-hooks", "manual thread_hooks: refresh a, free"},
    {"free-finish", "manual nonblocking weight=16: async a pending; finish a | free"},
    {"free-reenters", "weight=16 reenter: set a, async b then=a, free"},
    {"free-pool-reenters", "manual weight=16 reenter: set a, async b then=a, free"},
    {"free-timer-rings", "ttl=1 weight=16: set a; advance 2, free"},
    {"free-pool", "manual weight=16: async a, free"},
    {"free-timer",
     "nonblocking intercept load_timeout=5: async a pending; advance 5, free | finish a"},
};

const size_t scenario_count = sizeof scenarios / sizeof *scenarios;

/* These need not complete two preemptions. Smaller scenarios cover the same races. */
static const char *const large[] = {
    "four-gets",         "cancel-leader", "timeout-cancel-finish", "load-timeout-waiters",
    "listener-reenters", "gate-full",     "free-reenters",         "free-timer",
    "slow-timer",        "everything"};

bool scenario_is_large(const char *name)
{
    for (size_t i = 0; i < sizeof large / sizeof *large; i++)
        if (strcmp(name, large[i]) == 0)
            return true;
    return false;
}
