include(CMakeFindDependencyMacro)
find_dependency(Threads)

# The core comes first, for the others refer to it.
include("${CMAKE_CURRENT_LIST_DIR}/part-oneflight.cmake")
file(GLOB _oneflight_parts "${CMAKE_CURRENT_LIST_DIR}/part-*.cmake")
foreach(_oneflight_part IN LISTS _oneflight_parts)
    include("${_oneflight_part}")
endforeach()
unset(_oneflight_parts)

foreach(_oneflight_part IN LISTS oneflight_FIND_COMPONENTS)
    if(oneflight_FIND_REQUIRED_${_oneflight_part} AND NOT oneflight_${_oneflight_part}_FOUND)
        set(oneflight_FOUND FALSE)
        set(oneflight_NOT_FOUND_MESSAGE
            "This installation of oneflight has no component \"${_oneflight_part}\".")
    endif()
endforeach()
