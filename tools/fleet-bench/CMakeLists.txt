if(NOT TARGET oneflight::redis)
    return()
endif()
oneflight_need(ok "the fleet benchmark" hiredis)

add_executable(oneflight-fleet-bench main.c relay.c)
oneflight_strict(oneflight-fleet-bench)
target_link_libraries(oneflight-fleet-bench PRIVATE oneflight::redis PkgConfig::hiredis)

add_executable(oneflight-fleet-member member.c)
oneflight_strict(oneflight-fleet-member)
target_link_libraries(oneflight-fleet-member PRIVATE oneflight::redis)
