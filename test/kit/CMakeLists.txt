oneflight_add_suite(test-kit SOURCES clock.c db.c rig.c run_all.c threads.c
    LIBRARIES oneflight::testing)
