add_library(deploy-standin MODULE Deviations.cpp Interpose.cpp StandInNpu.cpp)
target_include_directories(deploy-standin SYSTEM PRIVATE ${AMDXDNA_INCLUDE_DIR} ${XRT_INCLUDE_DIRS})
target_link_libraries(deploy-standin PRIVATE deploy-emulator ${CMAKE_DL_LIBS})
# Its copy of the emulator must not replace that of the program into which it is preloaded,
# and it must not decide which C++ library that program and XRT get.
target_link_options(deploy-standin PRIVATE LINKER:--exclude-libs,ALL -static-libstdc++)
set_target_properties(deploy-standin PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
  CXX_VISIBILITY_PRESET hidden)

# What sysfs and /dev show on a machine with two Strix NPUs.
set(root ${CMAKE_CURRENT_BINARY_DIR}/root)
file(MAKE_DIRECTORY ${root}/sys/bus/pci/devices ${root}/sys/bus/pci/drivers/amdxdna)
foreach(index 0 1)
  set(address 0000:c${index}:00.1)
  set(device devices/standin/${address})
  file(MAKE_DIRECTORY ${root}/sys/${device}/accel/accel${index})
  file(WRITE ${root}/dev/accel/accel${index} "")
  foreach(attribute vendor=0x1022 device=0x17f0 revision=0x10 device_type=0 vbnv=RyzenAI-npu4
                    fw_version=stand-in)
    string(REGEX MATCH "(.*)=(.*)" attribute ${attribute})
    file(WRITE ${root}/sys/${device}/${CMAKE_MATCH_1} "${CMAKE_MATCH_2}\n")
  endforeach()
  file(CREATE_LINK ../../../${device} ${root}/sys/bus/pci/devices/${address} SYMBOLIC)
  file(CREATE_LINK ../../../../${device} ${root}/sys/bus/pci/drivers/amdxdna/${address} SYMBOLIC)
endforeach()
