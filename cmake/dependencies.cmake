# The core library's dependencies are found without pkg-config, which a plain build may lack.
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_path(ONEFLIGHT_CK_INCLUDE_DIR ck_epoch.h)
find_library(ONEFLIGHT_CK_LIBRARY ck)
find_path(ONEFLIGHT_XXHASH_INCLUDE_DIR xxhash.h)
if(NOT ONEFLIGHT_CK_INCLUDE_DIR OR NOT ONEFLIGHT_CK_LIBRARY)
    message(FATAL_ERROR "oneflight needs Concurrency Kit (Debian and Ubuntu: libck-dev). "
        "If it is installed in an unusual place, add that to CMAKE_PREFIX_PATH.")
endif()
if(NOT ONEFLIGHT_XXHASH_INCLUDE_DIR)
    message(FATAL_ERROR "oneflight needs xxhash.h (Debian and Ubuntu: libxxhash-dev). "
        "If it is installed in an unusual place, add that to CMAKE_PREFIX_PATH.")
endif()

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
# module, or reports that <what> is skipped.
function(oneflight_need ok_var what)
    set(missing "")
    foreach(module IN LISTS ARGN)
        if(PKG_CONFIG_FOUND AND NOT TARGET PkgConfig::${module})
            pkg_check_modules(${module} QUIET IMPORTED_TARGET ${module})
        endif()
        if(NOT TARGET PkgConfig::${module})
            list(APPEND missing ${module})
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
