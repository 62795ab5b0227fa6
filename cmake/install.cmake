# What `cmake --install` and the .deb files hold. The component "runtime" needs no LLVM.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Sartor)
set(headers ${CMAKE_INSTALL_INCLUDEDIR}/sartor)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME runtime)
install(TARGETS sartor_runtime_shared sartor_runtime_static EXPORT SartorRuntimeTargets
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS sartor-run)
install(EXPORT SartorRuntimeTargets NAMESPACE Sartor:: DESTINATION ${config_folder})
file(GLOB compiler_headers CONFIGURE_DEPENDS include/sartor/*.h)
set(runtime_headers ${compiler_headers})
set(runtime_names "/(array|delegate|details|devices|dim|dtype|error|program|ranks|runtime)\\.h$")
list(FILTER runtime_headers INCLUDE REGEX ${runtime_names})
list(FILTER compiler_headers EXCLUDE REGEX ${runtime_names})
install(FILES ${runtime_headers} DESTINATION ${headers})
configure_package_config_file(cmake/SartorConfig.cmake.in SartorConfig.cmake
  INSTALL_DESTINATION ${config_folder})
write_basic_package_version_file(SartorConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/SartorConfig.cmake ${PROJECT_BINARY_DIR}/SartorConfigVersion.cmake
  DESTINATION ${config_folder})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/sartor)

if(TARGET sartor_mpi)
  install(TARGETS sartor_mpi DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT mpi)
endif()

if(SARTOR_COMPILER)
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME compiler)
  set_target_properties(sartor sartor_shared PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS sartor_shared EXPORT SartorCompilerTargets
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(TARGETS sartor)
  install(EXPORT SartorCompilerTargets NAMESPACE Sartor:: DESTINATION ${config_folder})
  install(FILES ${compiler_headers} ${PROJECT_BINARY_DIR}/include/sartor/ops.h DESTINATION ${headers})
endif()

# A build of the runtime alone makes a package of its own, which the whole one replaces.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Sartor maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
if(SARTOR_COMPILER)
  set(CPACK_PACKAGE_NAME sartor)
  set(CPACK_PACKAGE_DESCRIPTION "Compiles, runs and exports ONNX models and graphs built in C++.")
  foreach(field CONFLICTS PROVIDES REPLACES)
    set(CPACK_DEBIAN_PACKAGE_${field} sartor-runtime)
  endforeach()
else()
  set(CPACK_PACKAGE_NAME sartor-runtime)
  set(CPACK_PACKAGE_DESCRIPTION "Runs compiled .sartor packages, without the compiler.")
endif()
# Without the component "mpi", whose library would make every user install an MPI.
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} Sartor runtime / ${PROJECT_BINARY_DIR} Sartor compiler /)
include(CPack)
