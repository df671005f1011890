oneflight_add_subject(EXCEPT fork_waits.c unload.c)

oneflight_add_suite(test-sys-fork-waits SOURCES fork_waits.c LIBRARIES test_rig oneflight_internal)
target_link_options(test-sys-fork-waits PRIVATE
    "LINKER:--wrap=pthread_create,--wrap=pthread_cond_wait")

# oneflight_private brings the header and keeps the library itself out of the link.
oneflight_add_suite(test-sys-unload SOURCES unload.c LIBRARIES oneflight_private ${CMAKE_DL_LIBS})
target_compile_definitions(test-sys-unload PRIVATE ONEFLIGHT_LIBRARY="$<TARGET_FILE:oneflight>")
add_dependencies(test-sys-unload oneflight)

# The same test on a plug-in that holds the static library, and knows nothing of -z nodelete.
add_library(static-plugin MODULE programs/plugin.c)
oneflight_strict(static-plugin)
target_link_libraries(static-plugin PRIVATE oneflight::static)
oneflight_add_suite(test-sys-unload-static SOURCES unload.c
    LIBRARIES oneflight_private ${CMAKE_DL_LIBS})
target_compile_definitions(test-sys-unload-static
    PRIVATE ONEFLIGHT_LIBRARY="$<TARGET_FILE:static-plugin>")
add_dependencies(test-sys-unload-static static-plugin)

# These parts are compiled on their own, so that the linker can divert the calls between them.
set(parts arena.c fork.c heap.c os.c segment.c spares.c timer.c)
list(TRANSFORM parts PREPEND "${PROJECT_SOURCE_DIR}/lib/sys/")
oneflight_add_suite(test-sys-parts SOURCES parts/arena.c parts/spares.c parts/timer.c ${parts}
    LIBRARIES test_rig oneflight_private)
target_link_options(test-sys-parts PRIVATE
    LINKER:--wrap=madvise,--wrap=mmap,--wrap=of_monotonic_now)

# A checker must see the values of a library that was built without it.
find_program(ONEFLIGHT_VALGRIND valgrind)
if(ONEFLIGHT_SANITIZE OR CMAKE_CROSSCOMPILING)
    return()
endif()
include(CheckCSourceCompiles)
set(CMAKE_REQUIRED_FLAGS -fsanitize=address)
set(CMAKE_REQUIRED_QUIET ON)
check_c_source_compiles("int main(void) { return 0; }" ONEFLIGHT_HAS_ASAN)
if(NOT ONEFLIGHT_HAS_ASAN OR NOT ONEFLIGHT_VALGRIND)
    oneflight_skip("the tests under memory checkers" "valgrind or AddressSanitizer")
else()
    foreach(checker valgrind asan)
        add_executable(released-under-${checker} programs/use_after_release.c)
        oneflight_strict(released-under-${checker})
        target_link_libraries(released-under-${checker} PRIVATE oneflight::oneflight)
    endforeach()
    target_compile_options(released-under-asan PRIVATE -fsanitize=address)
    target_link_options(released-under-asan PRIVATE -fsanitize=address)
    add_test(NAME released-under-valgrind
        COMMAND "${ONEFLIGHT_VALGRIND}" --quiet $<TARGET_FILE:released-under-valgrind>)
    add_test(NAME released-under-asan COMMAND released-under-asan)
    set_tests_properties(released-under-valgrind released-under-asan PROPERTIES LABELS once
        PASS_REGULAR_EXPRESSION "inside a block of size [0-9]+ free'd;heap-use-after-free")
endif()
