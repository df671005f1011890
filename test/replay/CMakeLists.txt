if(NOT TARGET oneflight-replay OR NOT Python3_FOUND)
    return()
endif()

foreach(program outage story traffic)
    add_executable(record-${program} ${program}.c)
    oneflight_strict(record-${program})
    target_link_libraries(record-${program} PRIVATE oneflight::oneflight m)
endforeach()

set(programs "ONEFLIGHT_REPLAY=$<TARGET_FILE:oneflight-replay>"
    "ONEFLIGHT_EVICTION_BENCH=$<TARGET_FILE:oneflight-eviction-bench>"
    "RECORD_OUTAGE=$<TARGET_FILE:record-outage>"
    "RECORD_STORY=$<TARGET_FILE:record-story>" "RECORD_TRAFFIC=$<TARGET_FILE:record-traffic>")
add_test(NAME replay COMMAND Python3::Interpreter -B -m unittest
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
set_tests_properties(replay PROPERTIES
    ENVIRONMENT "${programs}" LABELS slow TIMEOUT 300)

# This one is not among the tests that unittest finds, because it is too long for the sanitizers.
add_test(NAME replay-fidelity COMMAND Python3::Interpreter -B -m unittest fidelity
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
set_tests_properties(replay-fidelity PROPERTIES
    ENVIRONMENT "${programs}" LABELS once TIMEOUT 300)

if(CMAKE_C_COMPILER_ID STREQUAL Clang AND ONEFLIGHT_SANITIZE MATCHES address)
    # These copies, which report their coverage, take the place of those in the archive.
    get_target_property(fuzzed oneflight-replay-recording SOURCES)
    list(TRANSFORM fuzzed PREPEND "${PROJECT_SOURCE_DIR}/tools/replay/")
    add_executable(recording-fuzz fuzz.c ${fuzzed})
    oneflight_strict(recording-fuzz)
    target_compile_options(recording-fuzz PRIVATE -fsanitize=fuzzer)
    target_link_options(recording-fuzz PRIVATE -fsanitize=fuzzer)
    target_link_libraries(recording-fuzz PRIVATE oneflight-replay-recording)
    add_test(NAME recording-fuzz COMMAND recording-fuzz -seed=1 -runs=1000 -max_len=2560
        "-seed_inputs=${CMAKE_CURRENT_SOURCE_DIR}/version-1.recording" -verbosity=0)
endif()
