# files/ holds what every bundle's host/ gets, and a folder for each of the two kinds of host code.
set(templates
  Model.h.in NumpyFiles.h Tensor.h main.cpp.in
  runtime/CMakeLists.txt.in runtime/Model.cpp.in
  xrt/CMakeLists.txt.in xrt/Model.cpp.in xrt/Npu.h)
set(entries "")
function(add_template name path)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  set(entries "${entries}{\"${name}\", R\"template(${text})template\"},\n" PARENT_SCOPE)
endfunction()
foreach(name IN LISTS templates)
  add_template(${name} files/${name})
endforeach()
add_template(ErrorRules.h ${PROJECT_SOURCE_DIR}/support/ErrorRules.h)
file(CONFIGURE OUTPUT Files.inc CONTENT "@entries@" @ONLY)

deploy_library(deploy-host SOURCES CppText.cpp HostCode.cpp LINK deploy-bundle)
