find_package(nlohmann_json REQUIRED CONFIG)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

deploy_library(deploy-bundle
  SOURCES Archive.cpp Bundle.cpp Cache.cpp Digest.cpp ElementType.cpp Manifest.cpp ManifestJson.cpp
    StagedFolder.cpp
  LINK deploy-support)
target_link_libraries(deploy-bundle PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto)
target_compile_definitions(deploy-bundle PUBLIC DEPLOY_VERSION="${PROJECT_VERSION}")

deploy_unit_test(bundle-tests
  SOURCES test/BundleTest.cpp
  LINK deploy-bundle nlohmann_json::nlohmann_json)
