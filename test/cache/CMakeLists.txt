oneflight_add_subject(EXCEPT print_metrics.c)

find_program(ONEFLIGHT_PROMTOOL promtool)
if(ONEFLIGHT_PROMTOOL)
    add_executable(cache_print_metrics print_metrics.c)
    oneflight_strict(cache_print_metrics)
    target_link_libraries(cache_print_metrics PRIVATE oneflight::oneflight)
    add_test(NAME cache_promtool COMMAND bash -o pipefail -c [["$0" | "$1" check metrics]]
        $<TARGET_FILE:cache_print_metrics> "${ONEFLIGHT_PROMTOOL}")
    set_tests_properties(cache_promtool PROPERTIES LABELS once TIMEOUT 60)
else()
    oneflight_skip("the check of the metrics format" promtool)
endif()
