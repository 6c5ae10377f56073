// The enums of the tile dialect.

#ifndef DEPLOY_MIDEND_TILE_ENUMS
#define DEPLOY_MIDEND_TILE_ENUMS

include "mlir/IR/EnumAttr.td"

class Tile_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::deploy::tile";
  let genSpecializedAttr = 0;
}

def Tile_Encoding : Tile_Enum<"Encoding", "the way in which a core's buffer holds its elements", [
  I32EnumAttrCase<"Rows", 0, "rows">, I32EnumAttrCase<"Blocks", 1, "blocks">,
  I32EnumAttrCase<"Panel", 2, "bfp16">, I32EnumAttrCase<"LowPanel", 3, "bfp16_low">,
  I32EnumAttrCase<"Nibbles", 4, "nibbles">, I32EnumAttrCase<"Codes", 5, "codes">]>;

def Tile_Buffering : Tile_Enum<"Buffering", "the buffers that come in pairs", [
  I32EnumAttrCase<"Single", 0, "single">, I32EnumAttrCase<"Partial", 1, "partial">,
  I32EnumAttrCase<"Paired", 2, "paired">, I32EnumAttrCase<"Lean", 3, "lean">]>;

#endif
