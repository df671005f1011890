oneflight_add_subject()

# The library once more, with one hash for all keys and tags.
oneflight_add_suite(test-store-equal-hashes SOURCES keys.c ${ONEFLIGHT_CORE_SOURCES}
    LIBRARIES test_rig oneflight_testing_objects oneflight_private)
target_compile_definitions(test-store-equal-hashes PRIVATE OF_HASH_MASK=0)
