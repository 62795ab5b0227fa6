# Writes a header that holds the page of `sartor inspect --html`, in the parts around its report.
foreach(part IN ITEMS page.html page.css graph.js profile.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS sartor/page/${part})
  string(MAKE_C_IDENTIFIER ${part} variable)
  file(READ sartor/page/${part} ${variable})
endforeach()
set(report ")page\";\nconstexpr const char *page_after_report = R\"page(")
string(CONFIGURE "${page_html}" page @ONLY)
file(CONFIGURE OUTPUT embedded/sartor/page.h @ONLY CONTENT [[
#pragma once
constexpr const char *page_before_report = R"page(@page@)page";
]])
