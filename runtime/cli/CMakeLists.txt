find_package(CLI11 REQUIRED CONFIG)

# What the two commands share.
deploy_library(deploy-cli
  SOURCES CommandLine.cpp StatusLine.cpp
  LINK deploy-check CLI11::CLI11)
