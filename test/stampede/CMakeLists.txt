if(NOT TARGET oneflight-stampede)
    return()
endif()

oneflight_add_suite(stampede-figures SOURCES figures.c LIBRARIES stampede_figures)

if(NOT Python3_FOUND)
    return()
endif()
foreach(part Scenarios CommandLine)
    string(TOLOWER stampede-${part} name)
    add_test(NAME ${name}
        COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/test_stampede.py" ${part})
    set_tests_properties(${name} PROPERTIES TIMEOUT 300
        ENVIRONMENT "STAMPEDE=$<TARGET_FILE:oneflight-stampede>")
endforeach()
set_tests_properties(stampede-scenarios PROPERTIES LABELS slow)
set_tests_properties(stampede-commandline PROPERTIES LABELS once)
