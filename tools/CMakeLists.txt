file(GLOB common_sources CONFIGURE_DEPENDS common/*.cpp)
add_library(sartor_tools_common STATIC ${common_sources})
target_include_directories(sartor_tools_common PUBLIC .)
target_link_libraries(sartor_tools_common PUBLIC sartor_analysis_profile sartor_support_io_archives)

add_executable(sartor-run sartor-run/main.cpp)
target_link_libraries(sartor-run PRIVATE sartor_tools_common)

if(SARTOR_COMPILER)
  # The Python package has the command too.
  file(GLOB command_sources CONFIGURE_DEPENDS sartor/*.cpp)
  list(FILTER command_sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(sartor_command STATIC ${command_sources})
  include(${PROJECT_SOURCE_DIR}/cmake/embed_page.cmake)
  target_include_directories(sartor_command PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)
  find_library(PNG_LIBRARY spng REQUIRED)
  find_library(JPEG_LIBRARY turbojpeg REQUIRED)
  target_link_libraries(sartor_command PUBLIC sartor_tools_common sartor_analysis
    PRIVATE ${PNG_LIBRARY} ${JPEG_LIBRARY})
  add_executable(sartor sartor/main.cpp)
  target_link_libraries(sartor PRIVATE sartor_command)

  add_executable(sartor-opt sartor-opt/main.cpp)
  target_link_libraries(sartor-opt PRIVATE sartor_compiler)
endif()
