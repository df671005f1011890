oneflight_add_suite(test-testing SOURCES clock.c db.c rig.c run_all.c threads.c
    LIBRARIES oneflight::testing)
