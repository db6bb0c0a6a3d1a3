// AVX-512 vectors of bfloat16, and the prefetching that keeps them coming.

#pragma once

#include <immintrin.h>

#include <cstdint>
#include <initializer_list>

#define UNROLL _Pragma("GCC unroll 32")
#define ROLLED _Pragma("GCC unroll 1")
#define ALWAYS __attribute__((always_inline))
#define INLINE inline ALWAYS

using Half = uint16_t;  // a bfloat16
using Pair = uint32_t;  // two of them, which one instruction multiplies and adds
using Floats = __m512;
constexpr int LANES = 16;
constexpr int LINE = 32;  // halves in a cache line

INLINE __m256i halves(const Half* at) { return _mm256_loadu_si256((const __m256i*)at); }
INLINE __m512i widened(const Half* at) { return _mm512_cvtepu16_epi32(halves(at)); }
INLINE Floats firsts(__m512i pairs) { return (Floats)_mm512_slli_epi32(pairs, 16); }
INLINE Floats seconds(__m512i pairs) { return (Floats)(pairs & _mm512_set1_epi32(0xffff0000)); }

INLINE Floats load(const float* at) { return _mm512_loadu_ps(at); }
INLINE Floats load(const Half* at) { return firsts(widened(at)); }
INLINE __m512i load(const Pair* at) { return _mm512_loadu_si512(at); }

INLINE void store(float* at, Floats values) { _mm512_storeu_ps(at, values); }
INLINE void store(Half* at, Floats values) {
  _mm256_storeu_si256((__m256i*)at, (__m256i)_mm512_cvtneps_pbh(values));
}
INLINE void store(Pair* at, Floats first, Floats second) {
  const __m512i alternate = _mm512_set_epi16(31, 15, 30, 14, 29, 13, 28, 12, 27, 11, 26, 10, 25, 9,
      24, 8, 23, 7, 22, 6, 21, 5, 20, 4, 19, 3, 18, 2, 17, 1, 16, 0);
  const __m512i rounded = (__m512i)_mm512_cvtne2ps_pbh(second, first);
  _mm512_storeu_si512(at, _mm512_permutexvar_epi16(alternate, rounded));
}

INLINE Floats add_products(Floats sum, __m512i a, __m512i b) {
  return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}

// Fills the first or the second halves of `count` pairs. The first also clears the second.
INLINE void interleave(Pair* pairs, const Half* values, long count, bool second) {
  for (long at = 0; at < count; at += LANES) {
    const __m512i wide = widened(values + at);
    _mm512_storeu_si512(pairs + at, second ? load(pairs + at) | (__m512i)firsts(wide) : wide);
  }
}

// Asks for one image of each tensor, a little at a time, while the one before it is multiplied.
class Lookahead {
  static constexpr int CALLS = 1024;  // about as often as a convolution calls `advance`
  struct Tensor { const Half* values; long per_image; };
  const Half *starts[7], *ends[7], *at = nullptr, *end = nullptr;
  int waiting = 0, lines = 0;

 public:
  INLINE Lookahead(long image, std::initializer_list<Tensor> tensors) {
    for (auto [values, size] : tensors)
      if (values) {
        starts[waiting] = values + image * size;
        ends[waiting++] = values + (image + 1) * size;
        lines += size / LINE;
      }
    lines = (lines - 1) / CALLS + 1;
  }
  INLINE void advance() {
    if (at >= end) {
      if (!waiting) return;
      at = starts[--waiting], end = ends[waiting];
    }
    UNROLL for (int line = 0; line < 4; line++)
      if (line < lines) _mm_prefetch(at + line * LINE, _MM_HINT_T1);
    at += lines * LINE;
  }
};
