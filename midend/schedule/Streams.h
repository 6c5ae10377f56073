// Works out what each stream of the fabric carries for a layer.
#pragma once

#include "midend/schedule/ConstantPool.h"
#include "midend/schedule/CoreSchedule.h"
#include "midend/schedule/Tasks.h"

namespace deploy::array {

class StreamBuilder {
public:
  /// `fresh` is the tensor that the phase before writes, or null.
  StreamBuilder(const TiledLayer &layer, const CoreSchedule &schedule, ConstantPool &constants,
                mlir::Value fresh)
      : layer(layer), schedule(schedule), constants(constants), fresh(fresh) {}

  /// Adds the layer's tiles to a stream, which may hold a page already. The constants among them
  /// are packed in the order of their first use, so that the shim reads them in one sweep.
  void fill(InputStream &stream);
  OutputStream output(int column) const;

private:
  Move tensorMove(const Slot &slot, ArrayRef<int64_t> origin) const;
  /// Whether the memory tile has a transfer's tiles already. Notes where each pass starts.
  bool isReplayed(InputStream &stream, const Transfer &transfer, Shape &lastPass) const;

  const TiledLayer &layer;
  const CoreSchedule &schedule;
  ConstantPool &constants;
  mlir::Value fresh;
};

} // namespace deploy::array
