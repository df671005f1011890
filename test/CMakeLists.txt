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
    target_link_libraries(${name} PRIVATE oneflight_harness ${libraries})
    if(NOT libraries MATCHES "oneflight_internal|oneflight_private|oneflight::[a-z_]*static")
        target_link_libraries(${name} PRIVATE oneflight::oneflight)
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

oneflight_add_subdirectories()
