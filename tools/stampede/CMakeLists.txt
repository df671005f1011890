oneflight_need(ok oneflight-stampede sqlite3 popt jansson)
if(NOT ok)
    return()
endif()

add_library(stampede_figures OBJECT figures.c)
oneflight_strict(stampede_figures)
target_include_directories(stampede_figures PUBLIC .)
target_link_libraries(stampede_figures PUBLIC oneflight::oneflight m)

add_executable(oneflight-stampede
    database.c json.c main.c one_core.c overload.c pace.c sample.c scenario.c schedule.c settings.c
    svg.c text.c traffic.c)
oneflight_strict(oneflight-stampede)
target_link_libraries(oneflight-stampede PRIVATE stampede_figures oneflight::oneflight m
    PkgConfig::sqlite3 PkgConfig::popt PkgConfig::jansson)
