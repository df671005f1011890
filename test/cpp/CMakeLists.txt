if(NOT CMAKE_CXX_COMPILER)
    return()
endif()

# Most of these tests' time goes to compiling them, and optimising would treble that. The headers
# are optimised, under the same warnings, in the benchmark.
function(add_cpp_objects name standard)
    add_library(${name} OBJECT ${ARGN})
    set_target_properties(${name} PROPERTIES CXX_STANDARD ${standard})
    oneflight_strict(${name})
    target_compile_options(${name} PRIVATE -O0 -Wsign-conversion -Wnon-virtual-dtor)
    target_link_libraries(${name} PUBLIC test_rig oneflight::oneflight oneflight::testing)
endfunction()

add_cpp_objects(cpp_support 17 support.cpp)
if(ONEFLIGHT_SANITIZE MATCHES "address|thread")
    target_compile_definitions(cpp_support PRIVATE SANITIZER_OWNS_THE_HEAP)
endif()
# So each compiler sees all the tests in both standards, and no build compiles them twice.
if(ONEFLIGHT_SANITIZE MATCHES thread)
    add_cpp_objects(cpp_17 20 cxx17.cpp)
else()
    add_cpp_objects(cpp_17 17 cxx17.cpp)
endif()
add_cpp_objects(cpp_20 20 cxx20.cpp)
oneflight_add_suite(cpp_layer LIBRARIES cpp_support cpp_17 cpp_20)

if(Python3_FOUND)
    add_test(NAME cpp_refused COMMAND Python3::Interpreter -B
        "${CMAKE_CURRENT_SOURCE_DIR}/check_refused.py" "${CMAKE_CURRENT_SOURCE_DIR}/refused.cpp"
        "${CMAKE_CXX_COMPILER}" -std=c++17 "-I${PROJECT_SOURCE_DIR}/include")
    set_tests_properties(cpp_refused PROPERTIES LABELS once)
endif()

# Asio is slow to compile, so one file tests both of its editions, and no sanitizer build has it
# unless it is asked for by name.
find_path(ONEFLIGHT_ASIO_INCLUDE_DIR asio/version.hpp)
find_path(ONEFLIGHT_BOOST_INCLUDE_DIR boost/asio/version.hpp)
if(ONEFLIGHT_ASIO_INCLUDE_DIR AND ONEFLIGHT_BOOST_INCLUDE_DIR)
    foreach(edition asio boost_asio)
        add_cpp_objects(cpp_on_${edition} 20 asio.cpp)
        target_compile_options(cpp_on_${edition} PRIVATE -g1)
        oneflight_add_criterion_executable(cpp_${edition} "" "cpp_support;cpp_on_${edition}")
        if(ONEFLIGHT_SANITIZE)
            set_target_properties(cpp_${edition} cpp_on_${edition} PROPERTIES EXCLUDE_FROM_ALL ON)
        else()
            add_test(NAME cpp_${edition} COMMAND cpp_${edition} --jobs=1)
            set_tests_properties(cpp_${edition} PROPERTIES LABELS once TIMEOUT 300)
        endif()
    endforeach()
    target_compile_definitions(cpp_on_boost_asio PRIVATE TEST_BOOST_ASIO)
elseif(NOT CMAKE_CROSSCOMPILING)
    oneflight_skip("the tests of the headers for Asio" "libasio-dev or libboost-dev")
endif()

# The tier's own tests run under the sanitizers, and this layer adds little to it.
find_program(ONEFLIGHT_REDIS_SERVER NAMES redis-server valkey-server)
find_program(ONEFLIGHT_SETPRIV setpriv)
if(TARGET oneflight::redis AND ONEFLIGHT_REDIS_SERVER AND ONEFLIGHT_SETPRIV
        AND NOT ONEFLIGHT_SANITIZE)
    oneflight_need(ok "the test of the C++ layer on Redis" hiredis)
    add_cpp_objects(cpp_on_redis 17 redis.cpp)
    target_link_libraries(cpp_on_redis PUBLIC oneflight::redis PkgConfig::hiredis)
    oneflight_add_suite(cpp_redis SOURCES ../redis/server.c LIBRARIES cpp_support cpp_on_redis
        LABELS once)
    target_compile_definitions(cpp_redis PRIVATE REDIS_SERVER="${ONEFLIGHT_REDIS_SERVER}")
endif()
