// Moves a few consecutive elements between memory of any float type and float32 registers.

#ifndef ZEROCC_KERNELS_CUDA_VECTORS_H
#define ZEROCC_KERNELS_CUDA_VECTORS_H

#include "kernels/cuda/Simt.h"

namespace zerocc::kernels::cuda {

/// The alignment is what makes a copy use the widest accesses, of up to 16 bytes.
template <typename T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vector {
  T at[N];
};

template <int N>
using Floats = Vector<float, N>;

/// The elements that fill 16 bytes in every type.
constexpr int kWideElements = 8;

template <int N>
ZEROCC_DEVICE bool isWholeVector(const void *address, FloatType type, int64_t available) {
  size_t alignment = type == FloatType::F32 ? alignof(Floats<N>) : alignof(Vector<uint16_t, N>);
  return available >= N && (reinterpret_cast<uintptr_t>(address) & (alignment - 1)) == 0;
}

template <int N>
ZEROCC_DEVICE Floats<N> widen(Vector<uint16_t, N> bits, FloatType type) {
  Floats<N> values;
  if (type == FloatType::BF16) {
    ZEROCC_UNROLL
    for (int i = 0; i < N; ++i)
      values.at[i] = bf16ToFloat(bits.at[i]);
  } else {
    ZEROCC_UNROLL
    for (int i = 0; i < N; ++i)
      values.at[i] = f16ToFloat(bits.at[i]);
  }
  return values;
}

/// Elements `index` onwards. Only `available` of them exist; the rest read as zero, as does all of
/// an absent operand.
template <int N>
ZEROCC_DEVICE Floats<N> loadFloats(const void *data, FloatType type, int64_t index,
                                   int64_t available) {
  Floats<N> values = {};
  if (!data || available <= 0)
    return values;
  const void *address = elementAt(data, type, index);
  if (!isWholeVector<N>(address, type, available)) {
    ZEROCC_UNROLL
    for (int i = 0; i < N; ++i)
      if (i < available)
        values.at[i] = loadFloat(address, type, i);
  } else if (type == FloatType::F32) {
    values = *static_cast<const Floats<N> *>(address);
  } else {
    values = widen(*static_cast<const Vector<uint16_t, N> *>(address), type);
  }
  return values;
}

/// A vector to load: its first element, and how many exist from there on.
struct VectorAt {
  int64_t index, available;
};

/// `loadFloats` for each of `places`. No branch lies between the loads of whole vectors, so they
/// are all in flight at once, which a kernel needs in order to keep the memory busy.
template <int N, int Count>
ZEROCC_DEVICE void loadTogether(Floats<N> (&values)[Count], const void *data, FloatType type,
                                const VectorAt (&places)[Count]) {
  bool whole = true;
  ZEROCC_UNROLL
  for (VectorAt place : places)
    whole = whole && place.available >= N &&
            isWholeVector<N>(elementAt(data, type, place.index), type, N);
  if (!whole) {
    ZEROCC_UNROLL
    for (int i = 0; i < Count; ++i)
      values[i] = loadFloats<N>(data, type, places[i].index, places[i].available);
  } else if (type == FloatType::F32) {
    ZEROCC_UNROLL
    for (int i = 0; i < Count; ++i)
      values[i] = *static_cast<const Floats<N> *>(elementAt(data, type, places[i].index));
  } else {
    Vector<uint16_t, N> bits[Count];
    ZEROCC_UNROLL
    for (int i = 0; i < Count; ++i)
      bits[i] = *static_cast<const Vector<uint16_t, N> *>(elementAt(data, type, places[i].index));
    ZEROCC_UNROLL
    for (int i = 0; i < Count; ++i)
      values[i] = widen(bits[i], type);
  }
}

/// Writes only the `available` elements, and nothing to an absent operand.
template <int N>
ZEROCC_DEVICE void storeFloats(void *data, FloatType type, int64_t index, int64_t available,
                               const Floats<N> &values) {
  if (!data || available <= 0)
    return;
  void *address = elementAt(data, type, index);
  if (!isWholeVector<N>(address, type, available)) {
    ZEROCC_UNROLL
    for (int i = 0; i < N; ++i)
      if (i < available)
        storeFloat(address, type, i, values.at[i]);
  } else if (type == FloatType::F32) {
    *static_cast<Floats<N> *>(address) = values;
  } else {
    Vector<uint16_t, N> bits;
    ZEROCC_UNROLL
    for (int i = 0; i < N; ++i)
      bits.at[i] = type == FloatType::BF16 ? floatToBf16(values.at[i]) : floatToF16(values.at[i]);
    *static_cast<Vector<uint16_t, N> *>(address) = bits;
  }
}

/// As a float's bits, which put NaN above infinity.
template <int N>
ZEROCC_DEVICE uint32_t largestMagnitude(const Floats<N> &values, uint32_t largest = 0) {
  ZEROCC_UNROLL
  for (int i = 0; i < N; ++i) {
    uint32_t bits = bitCast<uint32_t>(values.at[i]) & kMagnitudeMask;
    largest = bits > largest ? bits : largest;
  }
  return largest;
}

template <int N>
ZEROCC_DEVICE void addTo(Floats<N> &sum, const Floats<N> &term) {
  ZEROCC_UNROLL
  for (int i = 0; i < N; ++i)
    sum.at[i] += term.at[i];
}

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDA_VECTORS_H
