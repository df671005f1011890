if(NOT TARGET oneflight-replay OR NOT Python3_FOUND)
    return()
endif()

set(programs "ONEFLIGHT_REPLAY=$<TARGET_FILE:oneflight-replay>"
    "ONEFLIGHT_EVICTION_BENCH=$<TARGET_FILE:oneflight-eviction-bench>")
add_test(NAME replay COMMAND Python3::Interpreter -B -m unittest
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
set_tests_properties(replay PROPERTIES
    ENVIRONMENT "${programs}" LABELS slow TIMEOUT 300)
