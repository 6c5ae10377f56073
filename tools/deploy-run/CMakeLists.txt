find_package(CLI11 REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED CONFIG)

deploy_program(deploy-run
  SOURCES AgainstEmulator.cpp Doctor.cpp Main.cpp Profile.cpp Report.cpp RunBundle.cpp RunRaw.cpp
          RunTestFolders.cpp TestCase.cpp
  LINK deploy-check deploy-emulator deploy-xdna-formats CLI11::CLI11 nlohmann_json::nlohmann_json)
set_target_properties(deploy-run PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(programs deploy-run)
install(TARGETS deploy-run)
