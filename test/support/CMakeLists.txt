# The rig is an archive, so that a suite links only the parts that it uses. It names no form of the
# library, because each suite chooses its own.
file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/(harness|steps)\\.c$")
add_library(test_rig STATIC ${sources})
oneflight_strict(test_rig)
target_include_directories(test_rig PUBLIC .. "${PROJECT_SOURCE_DIR}/include")
target_compile_options(test_rig PRIVATE -fexceptions)
target_link_libraries(test_rig PUBLIC PkgConfig::criterion Threads::Threads)

# The core once more, with a call in each of its basic blocks, which steps.c counts. A sanitizer
# would add nothing to a count, and has its own use for that call.
if(NOT ONEFLIGHT_SANITIZE)
    add_library(test_counted_core OBJECT ${ONEFLIGHT_CORE_SOURCES})
    oneflight_strict(test_counted_core)
    target_link_libraries(test_counted_core PRIVATE oneflight_private)
    target_compile_definitions(test_counted_core PRIVATE NDEBUG)
    target_compile_options(test_counted_core PRIVATE -O1 -g0 -fsanitize-coverage=trace-pc)

    add_library(test_steps OBJECT steps.c)
    oneflight_strict(test_steps)
    target_link_libraries(test_steps PRIVATE test_rig)
    target_link_options(test_steps INTERFACE
        "LINKER:--wrap=pthread_mutex_lock,--wrap=pthread_mutex_trylock,--wrap=pthread_mutex_unlock")
endif()
