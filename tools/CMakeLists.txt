oneflight_add_subdirectories()

# The rest are examples to read, or serve the project's own development.
foreach(tool oneflight-bench oneflight-replay oneflight-stampede oneflight-stress)
    if(ONEFLIGHT_INSTALL AND TARGET ${tool})
        install(TARGETS ${tool})
    endif()
endforeach()
