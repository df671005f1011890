oneflight_add_subject()

# The library once more, with one hash for all keys and tags. These tests have one thread.
if(ONEFLIGHT_SANITIZE MATCHES thread)
    return()
endif()
oneflight_add_suite(test-store-equal-hashes SOURCES keys.c ${ONEFLIGHT_CORE_SOURCES}
    LIBRARIES test_rig oneflight_testing_objects oneflight_private)
target_compile_options(test-store-equal-hashes PRIVATE -O0)
target_compile_definitions(test-store-equal-hashes PRIVATE OF_HASH_MASK=0)
