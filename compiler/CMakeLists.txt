add_subdirectory(report)

deploy_library(deploy-compiler
  SOURCES Assemble.cpp Audit.cpp Compilation.cpp Compile.cpp Decoding.cpp Draft.cpp Failures.cpp
          FormerPasses.cpp KnownInputs.cpp ModelSession.cpp Options.cpp Passes.cpp Resources.cpp
          Rounding.cpp Samples.cpp
          State.cpp Summary.cpp
          sizes/AnySize.cpp sizes/Padding.cpp sizes/Ranges.cpp sizes/ShapeCompiler.cpp
  LINK deploy-backend deploy-check deploy-emulator deploy-evidence deploy-frontend deploy-host
       deploy-report)
deploy_use_frontend_header(deploy-compiler)

# For applications: find_package(deploy-compile) and link deploy::compiler.
deploy_shared_library(compiler)
# The shared runtime comes first, so that both libraries see the same scopes of interruption.
target_link_libraries(deploy-compiler-shared
  PUBLIC deploy-runtime-shared PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,deploy-compiler>)

add_subdirectory(accuracy)

deploy_unit_test(evidence-page-test SOURCES test/EvidencePageTest.cpp
  LINK deploy-compiler deploy-self-test)
deploy_unit_test(failures-test MLIR SOURCES test/FailuresTest.cpp LINK MLIRParser deploy-compiler)
if(DEPLOY_BUILD_TESTS)
  target_compile_definitions(evidence-page-test PRIVATE DEPLOY_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  foreach(test evidence-page-test failures-test)
    target_compile_definitions(${test} PRIVATE DEPLOY_OPT="$<TARGET_FILE:deploy-opt>")
  endforeach()
endif()
