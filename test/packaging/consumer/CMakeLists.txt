# A user's project, in one language (LANGUAGE), that fetches oneflight from REPOSITORY if that is
# set and otherwise finds it installed.
cmake_minimum_required(VERSION 3.16...3.25)
project(consumer LANGUAGES ${LANGUAGE})
include(CTest) # turns BUILD_TESTING on, for this project's tests and not for oneflight's

if(REPOSITORY)
    include(FetchContent)
    FetchContent_Declare(oneflight GIT_REPOSITORY "${REPOSITORY}" GIT_TAG main)
    FetchContent_MakeAvailable(oneflight)
else()
    find_package(oneflight ${VERSION} REQUIRED COMPONENTS ${COMPONENTS})
    find_package(oneflight REQUIRED) # as a second dependency of the project would
endif()

function(add_consumer name source library)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE oneflight::${library})
    add_test(NAME ${name} COMMAND ${name})
endfunction()

if(LANGUAGE STREQUAL "C")
    add_consumer(shared oneflight.c oneflight)
    add_consumer(static oneflight.c static)
else()
    add_consumer(shared oneflight.cpp oneflight)
    add_consumer(static oneflight.cpp static)
endif()
foreach(part IN LISTS COMPONENTS)
    add_consumer(${part}_shared ${part}.c ${part})
    add_consumer(${part}_static ${part}.c ${part}_static)
endforeach()
