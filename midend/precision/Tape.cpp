// What a run of layers on the host keeps: each element's value, and its slope.

#include "midend/precision/Tape.h"

#include "midend/nn/Codes.h"

using namespace mlir;
using namespace deploy::array;

namespace deploy::precision {

int64_t Access::count(ArrayRef<int64_t> dims) const {
  int64_t points = 1;
  for (int64_t dim : dims)
    points *= view.shape[dim];
  return points;
}

std::vector<int64_t> Access::steps(ArrayRef<int64_t> dims, int64_t first, int64_t count) const {
  std::vector<int64_t> steps(count);
  if (dims.empty())
    return steps;
  int64_t length = view.shape[dims.back()], stride = view.strides[dims.back()];
  for (int64_t done = 0; done < count;) {
    int64_t step = 0, rest = first + done, run = std::min(count - done, length - rest % length);
    for (int64_t dim : reverse(dims)) {
      step += rest % view.shape[dim] * view.strides[dim];
      rest /= view.shape[dim];
    }
    for (int64_t index = 0; index < run; ++index)
      steps[done + index] = step + index * stride;
    done += run;
  }
  return steps;
}

Shape inMemoryOrder(const View &view, DimSet set) {
  Shape dims = toDims(set);
  stable_sort(dims,
              [&](int64_t lhs, int64_t rhs) { return view.strides[lhs] > view.strides[rhs]; });
  return dims;
}

View Tape::viewOf(Operation *op) const {
  if (auto bind = dyn_cast<BindOp>(op))
    return {bind.getTensor(), int64_t(bind.getOffset()), Shape(bind.getShape()),
            Shape(bind.getStrides())};
  return isa<ContractOp>(op) ? sums.at(op) : array::viewOf(op);
}

Tape::Key Tape::keyOf(Operation *op) const {
  Value source = viewOf(op).source;
  auto tensor = source.getDefiningOp<TensorOp>();
  auto bind = dyn_cast<BindOp>(op);
  return {source.getAsOpaquePointer(),
          tensor && tensor.getState() && (isa<StoreOp>(op) || (bind && bind.getResult()))};
}

Tape::Memory &Tape::memoryOf(Key key, const View &view) {
  auto [entry, isNew] = memories.try_emplace(key);
  Memory &memory = entry->second;
  if (!isNew)
    return memory;
  if (std::optional<nn::ConstantData> constant = nn::ConstantData::of(view.source)) {
    memory.isUniform = constant->isSplat();
    memory.size = memory.isUniform ? 1 : constant->type().getNumElements();
    const char *bytes = constant->bytes().data();
    if (constant->type().getElementType().isF32() &&
        isAddrAligned(llvm::Align::Of<float>(), bytes)) {
      memory.data = reinterpret_cast<const float *>(bytes);
      return memory;
    }
    for (int64_t index = 0; index < memory.size; ++index)
      memory.values.push_back(float(constant->number(index)));
  } else if (std::optional<nn::Codes> codes = nn::Codes::of(view.source)) {
    memory.values = codes->expand();
    memory.size = std::ssize(memory.values);
  } else {
    auto tensor = view.source.getDefiningOp<TensorOp>();
    auto border = dyn_cast_or_null<FloatAttr>(tensor ? tensor.getBorderAttr() : nullptr);
    memory.size = tensor ? tensor.getType().getNumElements() : view.end();
    memory.values.assign(memory.size, border ? float(border.getValueAsDouble()) : 0);
  }
  memory.data = memory.values.data();
  return memory;
}

Access Tape::read(Operation *op) {
  Memory &memory = memoryOf(op);
  Access access = {viewOf(op), memory.data};
  if (memory.isUniform) {
    access.view.offset = 0;
    std::ranges::fill(access.view.strides, 0);
  }
  return access;
}

Access Tape::readWithSlopes(Operation *op) {
  Memory &memory = memoryOf(op);
  memory.slopes.resize(memory.size);
  Access access = read(op);
  access.slopes = memory.slopes.data();
  return access;
}

float *Tape::write(Operation *op) { return memoryOf(op).values.data(); }

std::vector<float> Tape::elementsOf(Value source, int64_t count) {
  const Memory &memory = memoryOf(source);
  return memory.isUniform ? std::vector<float>(count, *memory.data)
                          : std::vector<float>(memory.data, memory.data + count);
}

void Tape::addSums(ContractOp contract, const View &view) {
  sums[contract] = view;
  sums[contract].source = contract;
}

void Tape::drop(Operation *op) { memories.erase(keyOf(op)); }

} // namespace deploy::precision
