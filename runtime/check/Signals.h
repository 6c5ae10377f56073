// Generates pictures and sounds with the statistics of recorded ones.
#pragma once

#include "runtime/Tensor.h"

#include <random>

namespace deploy::runtime {

/// Whether a shape is that of a batch of pictures with few channels, first or last.
bool isPictureShape(const Shape &shape);

/// Values from 0 to 1, in row-major order. Unlike noise, they have flat regions and edges, and
/// those decide where a trained network loses precision.
std::vector<double> paintPictures(const Shape &shape, std::mt19937_64 &random);

/// Whether a shape is that of a few long rows.
bool isSoundShape(const Shape &shape);

/// Quiet, and mostly of low pitch, so that a spectrum of it has a wide range.
std::vector<double> makeSound(size_t length, std::mt19937_64 &random);

/// Whether a shape is that of some features over a long time, which is last.
bool isSpectrogramShape(const Shape &shape);

/// Near 0 and smooth, and then flat: a recording is padded with silence to the model's length.
std::vector<double> makeSpectrograms(const Shape &shape, std::mt19937_64 &random);

} // namespace deploy::runtime
