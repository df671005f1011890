if(NOT Python3_FOUND)
    return()
endif()

add_test(NAME lint-calls COMMAND Python3::Interpreter -B -m unittest test_calls
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
set_tests_properties(lint-calls PROPERTIES LABELS once ENVIRONMENT "CC=${CMAKE_C_COMPILER}")
