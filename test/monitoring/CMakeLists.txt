find_program(ONEFLIGHT_PROMTOOL promtool)
if(NOT ONEFLIGHT_PROMTOOL OR NOT Python3_FOUND)
    oneflight_skip("the checks of the metrics, the rules and the dashboard" "promtool and python3")
    return()
endif()

add_executable(print-metrics print_metrics.c)
oneflight_strict(print-metrics)
target_link_libraries(print-metrics PRIVATE oneflight::oneflight)
add_test(NAME monitoring COMMAND Python3::Interpreter -B -m unittest
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
set_tests_properties(monitoring PROPERTIES LABELS once TIMEOUT 60
    ENVIRONMENT "PRINT_METRICS=$<TARGET_FILE:print-metrics>;PROMTOOL=${ONEFLIGHT_PROMTOOL}")
