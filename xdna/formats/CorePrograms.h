// Recovers what a configuration puts into the program memory of each core.
#pragma once

#include "xdna/formats/Cdo.h"

#include <map>

namespace deploy {

/// Each distinct program, from address 0 to its last written word, and the cores that hold it.
std::map<std::vector<uint8_t>, std::vector<xdna::TileId>> corePrograms(const xdna::Cdo &cdo);

} // namespace deploy
