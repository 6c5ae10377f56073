set(semantics Addressing Control Convert Fifo Lanewise Memory Multiply Permute Products Scalar Shuffle)
list(TRANSFORM semantics REPLACE "(.+)" "semantics/\\1.cpp")

deploy_library(deploy-emulator-core
  SOURCES Action.cpp BlockBuilder.cpp Core.cpp DataMemory.cpp DmaContention.cpp Executor.cpp
          Hazards.cpp LoneCore.cpp Lowering.cpp Program.cpp ProgramFault.cpp RegisterFile.cpp
          Steps.cpp Undefined.cpp ${semantics}
  LINK deploy-isa)
# A register is seen as lanes of many types, and every host must round after each operation.
target_compile_options(deploy-emulator-core PRIVATE -fno-strict-aliasing -ffp-contract=off)
# A function gets AVX2 code only where it is inlined, and clang's "flatten" goes just one call deep.
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  set_source_files_properties(${semantics} PROPERTIES COMPILE_OPTIONS -mllvm=-inline-threshold=3000)
endif()

deploy_unit_test(emulator-core-test
  SOURCES test/FaultTest.cpp test/FormsTest.cpp test/Harness.cpp test/PipelineTest.cpp
          test/RandomProgramTest.cpp test/SemanticsTest.cpp test/SiliconTest.cpp
  LINK deploy-emulator-core deploy-support)

if(DEPLOY_BUILD_TESTS)
  deploy_program(emulator-core-speed SOURCES test/Harness.cpp test/Speed.cpp
    LINK deploy-emulator-core)
  set_target_properties(emulator-core-speed PROPERTIES
    EXCLUDE_FROM_ALL ON RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endif()
