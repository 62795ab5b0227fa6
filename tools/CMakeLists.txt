file(GLOB command_sources CONFIGURE_DEPENDS sartor/*.cpp)
add_executable(sartor ${command_sources})
target_link_libraries(sartor PRIVATE sartor_compiler)
target_compile_definitions(sartor PRIVATE SARTOR_VERSION="${PROJECT_VERSION}")

add_executable(sartor-opt sartor-opt/main.cpp)
target_link_libraries(sartor-opt PRIVATE sartor_compiler)
