set(table_text "")
foreach(part IN ITEMS table/Registers.isa table/Forms.isa table/Bundles.isa)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${part})
  file(READ ${part} part_text)
  string(APPEND table_text "${part_text}")
endforeach()
configure_file(TableText.cpp.in TableText.cpp @ONLY)

deploy_library(deploy-isa
  SOURCES Assembler.cpp Choices.cpp Disassembler.cpp Encoding.cpp Form.cpp FormReader.cpp
          Instruction.cpp Register.cpp Syntax.cpp Table.cpp Timing.cpp
          ${CMAKE_CURRENT_BINARY_DIR}/TableText.cpp)

deploy_unit_test(isa-test
  SOURCES test/AssemblyTest.cpp test/PublishedTest.cpp test/TableTest.cpp test/TimingTest.cpp
  LINK deploy-isa)

deploy_unit_test(isa-public-binaries-test
  SOURCES test/PublicBinariesTest.cpp
  LINK deploy-isa deploy-support deploy-xdna-formats)
