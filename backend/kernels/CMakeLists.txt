deploy_library(deploy-kernels MLIR
  SOURCES
    Clear.cpp CodedMatmul.cpp Depthwise.cpp Grid.cpp Interpreter.cpp Matmul.cpp Pack.cpp Panel.cpp
    Rebase.cpp Transpose.cpp Unpack.cpp
    map/Family.cpp map/LoopNest.cpp map/Map.cpp map/Reduction.cpp map/Selector.cpp
    map/VectorBuilder.cpp
  LINK deploy-aie2p deploy-kernel deploy-xdna-array)

if(DEPLOY_BUILD_TESTS)
  deploy_library(deploy-script-runner MLIR
    SOURCES test/ScriptRunner.cpp
    LINK deploy-core-program deploy-emulator-core MLIRParser)
endif()

deploy_unit_test(interpreter-test MLIR
  SOURCES
    test/DepthwiseTest.cpp test/GridKernelsTest.cpp test/InterpreterTest.cpp test/RebaseTest.cpp
  LINK deploy-script-runner)
deploy_unit_test(matmul-test MLIR SOURCES test/MatmulTest.cpp LINK deploy-script-runner)
deploy_unit_test(map-test MLIR
  SOURCES
    test/FunctionsTest.cpp test/MapCostTest.cpp test/MapRunner.cpp test/MapTest.cpp
    test/QuantizedMapTest.cpp test/RandomMapTest.cpp
  LINK deploy-script-runner)
