# Writes a header that holds the text of each built-in target. Sets built_in_targets.
file(GLOB target_files CONFIGURE_DEPENDS npu/partition/*.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${target_files})
set(entries)
foreach(target_file IN LISTS target_files)
  cmake_path(GET target_file STEM name)
  file(READ ${target_file} text)
  string(APPEND entries "  {\"${name}\", R\"toml(${text})toml\"},\n")
endforeach()
set(built_in_targets ${CMAKE_CURRENT_BINARY_DIR}/npu/partition/built_in.h)
file(CONFIGURE OUTPUT ${built_in_targets} @ONLY CONTENT [[
#pragma once
#include <string_view>
#include <utility>
constexpr std::pair<std::string_view, std::string_view> built_in_targets[] = {
@entries@};
]])
