find_package(nlohmann_json REQUIRED CONFIG)

# The page's three sources become one string, with a gap for each of its two blocks of data.
foreach(part html css js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/report.${part})
  file(READ page/report.${part} ${part})
endforeach()
string(REPLACE "/*report.css*/" "${css}" html "${html}")
string(REPLACE "/*report.js*/" "${js}" html "${html}")
file(CONFIGURE OUTPUT Page.inc CONTENT "R\"page(@html@)page\"\n" @ONLY)

deploy_library(deploy-report MLIR
  SOURCES CheckJson.cpp DesignJson.cpp Report.cpp
  LINK deploy-backend deploy-check nlohmann_json::nlohmann_json)
