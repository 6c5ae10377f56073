find_package(nlohmann_json REQUIRED CONFIG)

# What the forms of deploy-run do.
deploy_library(deploy-run-commands
  SOURCES AgainstEmulator.cpp Doctor.cpp Profile.cpp Report.cpp RunBundle.cpp RunRaw.cpp
          RunTestFolders.cpp TestCase.cpp
  LINK deploy-cli deploy-emulator deploy-self-test deploy-xdna-formats nlohmann_json::nlohmann_json)
