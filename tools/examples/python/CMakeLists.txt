# An interpreter can load only a library of its own machine, and none that has a sanitizer.
if(NOT tests_wanted OR ONEFLIGHT_SANITIZE OR CMAKE_CROSSCOMPILING)
    return()
endif()
if(NOT Python3_FOUND)
    return()
endif()
add_test(NAME python_example
    COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/test_binding.py")
set_tests_properties(python_example PROPERTIES LABELS once TIMEOUT 120
    ENVIRONMENT "ONEFLIGHT_LIBRARY=$<TARGET_FILE:oneflight>")
