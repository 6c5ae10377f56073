find_package(nlohmann_json REQUIRED CONFIG)

deploy_program(deploy-run
  SOURCES AgainstEmulator.cpp Doctor.cpp Main.cpp Profile.cpp Report.cpp RunBundle.cpp RunRaw.cpp
          RunTestFolders.cpp TestCase.cpp
  LINK deploy-cli deploy-emulator deploy-self-test deploy-xdna-formats nlohmann_json::nlohmann_json)
add_dependencies(programs deploy-run)
