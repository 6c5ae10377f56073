deploy_library(deploy-emulator-core
  SOURCES Action.cpp BlockBuilder.cpp Core.cpp DataMemory.cpp DmaContention.cpp Executor.cpp
          Hazards.cpp LoneCore.cpp Lowering.cpp Program.cpp RegisterFile.cpp Steps.cpp Undefined.cpp
          semantics/Addressing.cpp semantics/Control.cpp semantics/Convert.cpp semantics/Fifo.cpp
          semantics/Lanewise.cpp semantics/Memory.cpp semantics/Multiply.cpp semantics/Permute.cpp
          semantics/Products.cpp semantics/Scalar.cpp semantics/Shuffle.cpp
  LINK deploy-isa)
# A register is seen as lanes of many types, and every host must round after each operation.
target_compile_options(deploy-emulator-core PRIVATE -fno-strict-aliasing -ffp-contract=off)

deploy_unit_test(emulator-core-test
  SOURCES test/FaultTest.cpp test/FormsTest.cpp test/Harness.cpp test/PipelineTest.cpp
          test/SemanticsTest.cpp test/SiliconTest.cpp
  LINK deploy-emulator-core deploy-support)
