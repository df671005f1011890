oneflight_add_subject(EXCEPT fork_waits.c unload.c)

oneflight_add_suite(test-sys-fork-waits SOURCES fork_waits.c LIBRARIES test_rig oneflight_internal)
target_link_options(test-sys-fork-waits PRIVATE
    "LINKER:--wrap=pthread_create,--wrap=pthread_cond_wait")

# oneflight_private brings the header and keeps the library itself out of the link.
oneflight_add_suite(test-sys-unload SOURCES unload.c LIBRARIES oneflight_private ${CMAKE_DL_LIBS})
target_compile_definitions(test-sys-unload PRIVATE ONEFLIGHT_LIBRARY="$<TARGET_FILE:oneflight>")
add_dependencies(test-sys-unload oneflight)
