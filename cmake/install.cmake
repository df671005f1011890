include(CMakePackageConfigHelpers)

set(ONEFLIGHT_PACKAGE_DIR "${CMAKE_INSTALL_LIBDIR}/cmake/oneflight")
set(ONEFLIGHT_PKGCONFIG_DIR "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

# The tools and the optional libraries find the core wherever the prefix is, or is moved to. A
# packager's own CMAKE_INSTALL_RPATH or CMAKE_SKIP_INSTALL_RPATH wins.
if(NOT DEFINED CMAKE_INSTALL_RPATH)
    file(RELATIVE_PATH bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
    set(CMAKE_INSTALL_RPATH "$ORIGIN" "$ORIGIN/${bin_to_lib}")
    set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
endif()

# Installs what find_package(oneflight) reads first.
function(oneflight_install_package)
    if(NOT ONEFLIGHT_INSTALL)
        return()
    endif()
    set(version_file "${PROJECT_BINARY_DIR}/package/oneflight-config-version.cmake")
    write_basic_package_version_file("${version_file}" COMPATIBILITY AnyNewerVersion)
    install(FILES "${PROJECT_SOURCE_DIR}/cmake/oneflight-config.cmake" "${version_file}"
        DESTINATION "${ONEFLIGHT_PACKAGE_DIR}")
    install(FILES "${PROJECT_SOURCE_DIR}/LICENSE" DESTINATION "${CMAKE_INSTALL_DOCDIR}")
endfunction()

# Installs the targets <shared> and <shared>_static with the headers of <part>, their .pc file and
# their part of the CMake package. <libraries> names what the static one has to be linked with.
function(oneflight_install part shared description libraries)
    if(NOT ONEFLIGHT_INSTALL)
        return()
    endif()
    get_target_property(file_name ${shared} OUTPUT_NAME)
    get_target_property(static_alias ${shared}_static EXPORT_NAME)
    set(generated "${PROJECT_BINARY_DIR}/package")

    install(TARGETS ${shared} ${shared}_static EXPORT ${file_name}-targets
        INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
    set(headers "${PROJECT_SOURCE_DIR}/include/oneflight")
    set(destination "${CMAKE_INSTALL_INCLUDEDIR}/oneflight")
    install(FILES "${headers}/${part}.h" DESTINATION "${destination}")
    install(FILES "${headers}/${part}.hpp" DESTINATION "${destination}" OPTIONAL)
    if(part STREQUAL "oneflight")
        install(FILES "${headers}/interceptor.h" "${headers}/observe.h" DESTINATION "${destination}")
        install(FILES "${headers}/asio.hpp" "${headers}/boost_asio.hpp" DESTINATION "${destination}"
            OPTIONAL)
        install(DIRECTORY "${headers}/cpp" DESTINATION "${destination}" OPTIONAL)
    endif()

    configure_file("${PROJECT_SOURCE_DIR}/cmake/part.cmake.in" "${generated}/part-${part}.cmake"
        @ONLY)
    install(FILES "${generated}/part-${part}.cmake" DESTINATION "${ONEFLIGHT_PACKAGE_DIR}")
    install(EXPORT ${file_name}-targets NAMESPACE oneflight::
        DESTINATION "${ONEFLIGHT_PACKAGE_DIR}")

    # The prefix is counted from the .pc file itself, since `cmake --install --prefix` comes later.
    file(RELATIVE_PATH to_prefix "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_PREFIX}")
    string(REGEX REPLACE "/$" "" to_prefix "${to_prefix}")
    file(RELATIVE_PATH libdir "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_LIBDIR}")
    file(RELATIVE_PATH includedir "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
    # Libs.private, because a Requires.private would make even a shared link ask for their .pc.
    list(TRANSFORM libraries PREPEND -l OUTPUT_VARIABLE libs_private)
    list(JOIN libs_private " " libs_private)
    set(requires "")
    if(NOT part STREQUAL "oneflight")
        set(requires "oneflight = ${PROJECT_VERSION}")
    endif()
    configure_file("${PROJECT_SOURCE_DIR}/cmake/part.pc.in" "${generated}/${file_name}.pc" @ONLY)
    install(FILES "${generated}/${file_name}.pc" DESTINATION "${ONEFLIGHT_PKGCONFIG_DIR}")
endfunction()
