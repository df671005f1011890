# Never built: this tells clang-tidy how to compile the files.
file(GLOB sources CONFIGURE_DEPENDS consumer/*.c)
if(CMAKE_CXX_COMPILER)
    list(APPEND sources consumer/oneflight.cpp)
endif()
add_library(packaging_sources OBJECT EXCLUDE_FROM_ALL abi.c ${sources})
oneflight_strict(packaging_sources)
target_link_libraries(packaging_sources PRIVATE oneflight::oneflight)

# These tests install this build and use it as a user would, on this machine and without a
# sanitizer.
if(ONEFLIGHT_SANITIZE OR CMAKE_CROSSCOMPILING OR NOT ONEFLIGHT_INSTALL)
    return()
endif()
find_package(Git QUIET)
if(NOT Python3_FOUND OR NOT GIT_FOUND OR NOT CMAKE_CXX_COMPILER)
    oneflight_skip("the packaging tests" "python3, git or a C++ compiler")
    return()
endif()

set(environment "CC=${CMAKE_C_COMPILER}" "CXX=${CMAKE_CXX_COMPILER}" "CMAKE=${CMAKE_COMMAND}"
    "CPACK=${CMAKE_CPACK_COMMAND}" "CTEST=${CMAKE_CTEST_COMMAND}"
    "ONEFLIGHT_BUILD=${PROJECT_BINARY_DIR}"
    "ONEFLIGHT_LIBDIR=${CMAKE_INSTALL_LIBDIR}" "ONEFLIGHT_VERSION=${PROJECT_VERSION}")
set(names abi docs installed source)
find_program(ONEFLIGHT_SHLIBDEPS dpkg-shlibdeps)
if(ONEFLIGHT_SHLIBDEPS)
    list(APPEND names package)
else()
    oneflight_skip("the test of the Debian package" dpkg-dev)
endif()
foreach(name IN LISTS names)
    add_test(NAME packaging-${name} COMMAND Python3::Interpreter -B -m unittest test_${name}
        WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
    set_tests_properties(packaging-${name} PROPERTIES LABELS once ENVIRONMENT "${environment}")
endforeach()
