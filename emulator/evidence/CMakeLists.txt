set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS PublicUses.tsv)
file(READ PublicUses.tsv public_uses)
configure_file(PublicUsesText.cpp.in PublicUsesText.cpp @ONLY)

deploy_library(deploy-evidence
  SOURCES PublicUses.cpp Report.cpp Sources.cpp Uses.cpp
          ${CMAKE_CURRENT_BINARY_DIR}/PublicUsesText.cpp
  LINK deploy-isa deploy-xdna-formats)

deploy_unit_test(evidence-test SOURCES test/EvidenceTest.cpp LINK deploy-evidence)
