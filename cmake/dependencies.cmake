# The oldest version of each library that has all that the project calls, by pkg-config name.
set(oneflight_minimum_ck 0.7)
set(oneflight_minimum_criterion 2.4)
set(oneflight_minimum_hiredis 0.14)
set(oneflight_minimum_jansson 2.7)
set(oneflight_minimum_libcrypto 1.1.1)
set(oneflight_minimum_libmicrohttpd 0.9.74)
set(oneflight_minimum_libpq 9.0)
set(oneflight_minimum_liburiparser 0.9)
set(oneflight_minimum_libuv 1.0)
set(oneflight_minimum_libxxhash 0.8)
set(oneflight_minimum_openssl 1.1.1)
set(oneflight_minimum_popt 1.14)
set(oneflight_minimum_rocksdb 11.8)
set(oneflight_minimum_sqlite3 3.12)
set(oneflight_minimum_tbb 2021.1)

# The core library's dependencies are found without pkg-config, which a plain build may lack.
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_path(ONEFLIGHT_CK_INCLUDE_DIR ck_md.h)
find_library(ONEFLIGHT_CK_LIBRARY ck)
find_path(ONEFLIGHT_XXHASH_INCLUDE_DIR xxhash.h)

# Fails unless the numbers in the <macros> of <header> make a version of at least <minimum>, and
# the library that may follow was found.
function(oneflight_require name minimum package header macros)
    set(need "oneflight needs ${name} ${minimum} or later (Debian and Ubuntu: ${package})")
    if(NOT EXISTS "${header}" OR ARGN MATCHES "-NOTFOUND$")
        message(FATAL_ERROR
            "${need}. If it is installed in an unusual place, add that to CMAKE_PREFIX_PATH.")
    endif()
    file(STRINGS "${header}" lines REGEX "^#define (${macros}) ")
    string(REGEX MATCHALL "[0-9]+" version "${lines}")
    list(JOIN version . version)
    if(version VERSION_LESS minimum)
        message(SEND_ERROR "${need}, but ${header} has ${version}.")
    endif()
endfunction()

oneflight_require("Concurrency Kit" ${oneflight_minimum_ck} libck-dev
    "${ONEFLIGHT_CK_INCLUDE_DIR}/ck_md.h" CK_VERSION "${ONEFLIGHT_CK_LIBRARY}")
oneflight_require(xxHash ${oneflight_minimum_libxxhash} libxxhash-dev
    "${ONEFLIGHT_XXHASH_INCLUDE_DIR}/xxhash.h" "XXH_VERSION_(MAJOR|MINOR|RELEASE)")

find_package(PkgConfig QUIET)

# oneflight_skip(<what> <missing>): reports that a part is left out for want of something.
function(oneflight_skip what missing)
    if(ONEFLIGHT_REQUIRE_DEPENDENCIES)
        message(SEND_ERROR "oneflight: cannot build ${what}: missing ${missing}")
    else()
        message(STATUS "oneflight: skipping ${what}: missing ${missing}")
    endif()
endfunction()

# oneflight_need(<ok_var> <what> <pkg-config module>...): makes a PkgConfig::<module> target of each
# module, or reports that <what> is skipped because one is missing or older than its minimum above.
function(oneflight_need ok_var what)
    set(missing "")
    foreach(module IN LISTS ARGN)
        set(wanted ${module})
        if(DEFINED oneflight_minimum_${module})
            string(APPEND wanted ">=${oneflight_minimum_${module}}")
        endif()
        if(PKG_CONFIG_FOUND AND NOT TARGET PkgConfig::${module})
            pkg_check_modules(${module} QUIET IMPORTED_TARGET ${wanted})
        endif()
        if(NOT TARGET PkgConfig::${module})
            list(APPEND missing ${wanted})
        endif()
    endforeach()
    if(missing)
        if(NOT PKG_CONFIG_FOUND)
            list(PREPEND missing pkg-config)
        endif()
        list(JOIN missing ", " missing)
        oneflight_skip("${what}" "${missing}")
        set(${ok_var} FALSE PARENT_SCOPE)
    else()
        set(${ok_var} TRUE PARENT_SCOPE)
    endif()
endfunction()
