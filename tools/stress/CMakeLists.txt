add_executable(oneflight-stress audit.c environment.c gets.c ledger.c loaders.c main.c operations.c
    outcome.c plan.c random.c round.c verdict.c)
oneflight_strict(oneflight-stress)
target_link_libraries(oneflight-stress PRIVATE oneflight::testing)

add_test(NAME stress-few-threads COMMAND oneflight-stress --threads 4 --seconds 0.7)
add_test(NAME stress-many-threads COMMAND oneflight-stress --threads 48 --seconds 0.7)
add_test(NAME stress-1000-threads COMMAND oneflight-stress --threads 1000 --ops 10000)
set_tests_properties(stress-few-threads stress-many-threads stress-1000-threads
    PROPERTIES TIMEOUT 300)
