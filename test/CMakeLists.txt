oneflight_need(ok "the tests" criterion)
if(NOT ok)
    return()
endif()

add_library(oneflight_harness OBJECT support/harness.c)
oneflight_strict(oneflight_harness)
target_link_libraries(oneflight_harness PUBLIC PkgConfig::criterion)

# A Criterion executable. It gets the shared library unless <libraries> has another form of it.
function(oneflight_add_criterion_executable name sources libraries)
    add_executable(${name} ${sources})
    oneflight_strict(${name})
    # Criterion's macros do not pass these.
    target_compile_options(${name} PRIVATE -Wno-pedantic -Wno-conversion -Wno-sign-conversion
        -Wno-format-nonliteral -Wno-format-security -fexceptions)
    target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}/test")
    target_link_libraries(${name} PRIVATE oneflight_harness test_rig ${libraries})
    if(NOT libraries MATCHES "oneflight_internal|oneflight_private|oneflight::[a-z_]*static")
        target_link_libraries(${name} PRIVATE oneflight::oneflight)
        # Such a suite has none of the library's code, and optimising takes longer than it saves.
        target_compile_options(${name} PRIVATE -O0)
    endif()
endfunction()

# oneflight_add_suite(<name> SOURCES <file>... [LIBRARIES <target>...] [LABELS once|slow])
#
# <name> is the target, the executable and the test. tools/check runs a test in all six builds, one
# labelled `slow` in one build of each kind, and one labelled `once` in one plain build.
function(oneflight_add_suite name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;LABELS")
    oneflight_add_criterion_executable(${name} "${arg_SOURCES}" "${arg_LIBRARIES}")
    # With parallel jobs Criterion can lose a test's timeout, and then hangs with that test.
    add_test(NAME ${name} COMMAND ${name} --jobs=1)
    set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}" TIMEOUT 300)
endfunction()

# Makes a suite of the C files that <pattern> matches, if there are any.
function(add_suite_of_files name pattern)
    cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "EXCEPT;LIBRARIES;LABELS")
    file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" ${pattern})
    list(REMOVE_ITEM sources "" ${arg_EXCEPT})
    if(sources)
        oneflight_add_suite(${name} SOURCES ${sources} LIBRARIES ${arg_LIBRARIES}
            LABELS ${arg_LABELS})
        # TSan otherwise ends any child of a threaded process that starts a thread.
        set_tests_properties(${name} PROPERTIES ENVIRONMENT TSAN_OPTIONS=die_after_fork=0)
    endif()
endfunction()

# oneflight_add_subject([EXCEPT <file>...])
#
# Makes up to four suites of the C files in the current folder, NAME, and in its subfolders. EXCEPT
# names the files that the folder builds in some other way.
#
#   NAME/*.c            test-NAME            uses the public API of the shared library
#   NAME/internal/*.c   test-NAME-internal   may also include the headers of lib/
#   NAME/large/*.c      test-NAME-large      is too large to run under the sanitizers
#   NAME/steps/*.c      test-NAME-steps      counts the library's work with support/steps.h
function(oneflight_add_subject)
    get_filename_component(name "${CMAKE_CURRENT_SOURCE_DIR}" NAME)
    add_suite_of_files(test-${name} *.c ${ARGN} LIBRARIES oneflight::testing m)
    add_suite_of_files(test-${name}-internal internal/*.c ${ARGN} LABELS slow
        LIBRARIES oneflight_testing_objects oneflight_internal m)
    if(NOT ONEFLIGHT_SANITIZE)
        add_suite_of_files(test-${name}-large large/*.c ${ARGN} LABELS once
            LIBRARIES oneflight::testing m)
        add_suite_of_files(test-${name}-steps steps/*.c ${ARGN} LABELS once
            LIBRARIES test_steps test_counted_core oneflight_testing_objects oneflight_private m)
    endif()
endfunction()

oneflight_add_subdirectories()
