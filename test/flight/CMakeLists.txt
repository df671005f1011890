oneflight_add_subject(EXCEPT fibers.c)

include(CheckFunctionExists)
check_function_exists(swapcontext ONEFLIGHT_HAVE_SWAPCONTEXT) # musl has none
if(ONEFLIGHT_HAVE_SWAPCONTEXT)
    target_sources(test-flight PRIVATE fibers.c)
endif()

if(CMAKE_CXX_COMPILER)
    oneflight_add_suite(test-flight-exceptions SOURCES exceptions.cpp)
    set_target_properties(test-flight-exceptions PROPERTIES CXX_STANDARD 11)
endif()
