oneflight_add_suite(test-policy
    SOURCES model.c ghost.c structure.c workloads.c
    LIBRARIES oneflight_internal m
    LABELS slow)
