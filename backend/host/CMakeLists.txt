# files/ holds what every bundle's host/ gets, and a folder for each of the two kinds of host code.
set(templates
  Model.h.in NumpyFiles.h Tensor.h main.cpp.in
  runtime/CMakeLists.txt.in runtime/Model.cpp.in
  xrt/CMakeLists.txt.in xrt/Model.cpp.in xrt/Npu.h)
set(entries "")
foreach(name IN LISTS templates)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS files/${name})
  file(READ files/${name} text)
  string(APPEND entries "{\"${name}\", R\"template(${text})template\"},\n")
endforeach()
file(CONFIGURE OUTPUT Files.inc CONTENT "@entries@" @ONLY)

deploy_library(deploy-host SOURCES CppText.cpp HostCode.cpp LINK deploy-bundle)
