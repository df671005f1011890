find_program(ONEFLIGHT_CURL curl)
find_program(ONEFLIGHT_PG_CONFIG pg_config)
find_program(ONEFLIGHT_REDIS_SERVER redis-server)
if(ONEFLIGHT_PG_CONFIG)
    execute_process(COMMAND "${ONEFLIGHT_PG_CONFIG}" --bindir
        OUTPUT_VARIABLE postgres_folder OUTPUT_STRIP_TRAILING_WHITESPACE)
    find_program(ONEFLIGHT_INITDB initdb PATHS "${postgres_folder}" NO_DEFAULT_PATH)
endif()

# Runs test_<module>.py if <target> is built, unless one of the variables that follow is false.
function(add_server_test module target needs)
    if(NOT TARGET ${target})
        return()
    endif()
    foreach(found Python3_Interpreter_FOUND ${ARGN})
        if(NOT ${found})
            oneflight_skip("the test servers_${module}" "Python 3.10 or ${needs}")
            return()
        endif()
    endforeach()
    add_test(NAME servers_${module}
        COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/test_${module}.py")
    set_tests_properties(servers_${module} PROPERTIES LABELS slow TIMEOUT 300
        ENVIRONMENT "ONEFLIGHT_BIN=$<TARGET_FILE_DIR:${target}>")
endfunction()

add_server_test(sqlite oneflight-http-server curl ONEFLIGHT_CURL)
add_server_test(postgres oneflight-http-server PostgreSQL ONEFLIGHT_INITDB)
add_server_test(event_loop oneflight-event-loop PostgreSQL ONEFLIGHT_INITDB)
if(TARGET oneflight::redis)
    add_server_test(redis oneflight-http-server "PostgreSQL or redis-server"
        ONEFLIGHT_INITDB ONEFLIGHT_REDIS_SERVER)
endif()
