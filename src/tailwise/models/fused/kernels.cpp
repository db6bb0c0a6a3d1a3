// One layer of ResNet-32 for AVX-512 bf16, forward and backward, on channels-last tensors:
//
//     active = relu(x * scale + shift + shortcut)
//     y = conv3x3(active), with each channel's sum and sum of squares for the next BatchNorm
//
// An image goes through all of it while it is in the cache, so only the products take time.
// Every size is a template argument: the loops over a row unroll, and the padding costs nothing.

#include <immintrin.h>
#include <omp.h>

#include <cstdint>
#include <cstring>
#include <initializer_list>

#define UNROLL _Pragma("GCC unroll 32")
#define ALWAYS __attribute__((always_inline))
#define INLINE inline ALWAYS

namespace {

using Half = uint16_t;  // a bfloat16
using Pair = uint32_t;  // two of them, which one instruction multiplies and adds
using Floats = __m512;
constexpr int LANES = 16;

INLINE __m512i widen(__m256i halves) { return _mm512_cvtepu16_epi32(halves); }
INLINE __m256i halves(const Half* at) { return _mm256_loadu_si256((const __m256i*)at); }
INLINE Floats load(const float* at) { return _mm512_loadu_ps(at); }
INLINE Floats load(const Half* at) { return (Floats)_mm512_slli_epi32(widen(halves(at)), 16); }
INLINE void store(Half* at, Floats v) {
  _mm256_storeu_si256((__m256i*)at, (__m256i)_mm512_cvtneps_pbh(v));
}
INLINE Floats add_products(Floats sum, __m512i a, __m512i b) {
  return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}

// Two totals per channel: of one image in float, then of all images in double.
template <int Channels>
struct Totals {
  Floats sums[2][Channels / LANES] = {};

  INLINE void add(int channel, Floats value, Floats factor) {
    sums[0][channel / LANES] += value;
    sums[1][channel / LANES] += value * factor;
  }
  void add_to(double* totals) const {
    for (int i = 0; i < 2 * Channels; i++)
      totals[i] += sums[i / Channels][i % Channels / LANES][i % LANES];
  }
};

// Asks for the next image of each tensor, a little at a time, while this one is multiplied.
struct Lookahead {
  struct Image { const Half* tensor; long size; };
  struct { const char* at; long lines; } streams[7];
  int count = 0;
  static constexpr int PARTS = 171;  // a convolution calls `advance` about 180 times
  int left = PARTS;

  Lookahead(long image, std::initializer_list<Image> tensors) {
    for (auto [tensor, size] : tensors)
      if (tensor) streams[count++] = {(const char*)(tensor + image * size), size / 32 / PARTS + 1};
  }
  INLINE void advance() {
    if (left-- <= 0) return;
    for (int s = 0; s < count; s++)
      for (long line = 0; line < streams[s].lines; line++, streams[s].at += 64)
        _mm_prefetch(streams[s].at, _MM_HINT_T1);
  }
};

// Along one axis, the output that `tap` of the kernel takes from `input`; -1 if there is none.
template <int Stride, bool Transposed>
constexpr int reached(int input, int tap) {
  if (Transposed) return input * Stride + tap - 1;
  return (input + 1 - tap) % Stride ? -1 : (input + 1 - tap) / Stride;
}

// Calls `emit(offset, channel, values)` for all of one image's outputs.
// `weights` is 3 rows x In / 2 x 3 columns x Out, in pairs of input channels.
template <int In, int Out, int Side, int Stride, bool Transposed, class Emit>
INLINE void convolve(const Half* image, const Pair* weights, Lookahead& ahead, Emit emit) {
  constexpr int OUT_SIDE = Transposed ? Side * Stride : Side / Stride;
  // Sixteen running sums hide the instruction's latency and leave registers for the weights.
  constexpr int PIXELS = OUT_SIDE < 16 ? OUT_SIDE : 16, VECTORS = 16 / PIXELS;
  for (int channel = 0; channel < Out; channel += VECTORS * LANES)
    for (int row = 0; row < OUT_SIDE; row++)
      UNROLL for (int left = 0; left < OUT_SIDE; left += PIXELS) {
        Floats sums[PIXELS][VECTORS];
        UNROLL for (int p = 0; p < PIXELS; p++)
          UNROLL for (int v = 0; v < VECTORS; v++) sums[p][v] = Floats{};
        _Pragma("GCC unroll 1") for (int down = 0; down < 3; down++) {
          const int source = reached<Stride, !Transposed>(row, down);
          if (source < 0 || source >= Side) continue;
          ahead.advance();
          const Pair* inputs = (const Pair*)(image + source * Side * In);
          const Pair* taps = weights + down * In / 2 * 3 * Out + channel;
          _Pragma("GCC unroll 1") for (int pair = 0; pair < In / 2; pair++, taps += 3 * Out) {
            __m512i weight[3][VECTORS];
            UNROLL for (int tap = 0; tap < 3; tap++)
              UNROLL for (int v = 0; v < VECTORS; v++)
                weight[tap][v] = _mm512_loadu_si512(taps + tap * Out + v * LANES);
            UNROLL for (int column = 0; column < Side; column++) {
              const __m512i input = _mm512_set1_epi32(inputs[column * In / 2 + pair]);
              UNROLL for (int tap = 0; tap < 3; tap++) {
                const int p = reached<Stride, Transposed>(column, tap) - left;
                if (p < 0 || p >= PIXELS) continue;
                UNROLL for (int v = 0; v < VECTORS; v++)
                  sums[p][v] = add_products(sums[p][v], input, weight[tap][v]);
              }
            }
          }
        }
        UNROLL for (int p = 0; p < PIXELS; p++)
          UNROLL for (int v = 0; v < VECTORS; v++) {
            const int c = channel + v * LANES;
            emit((row * OUT_SIDE + left + p) * Out + c, c, sums[p][v]);
          }
      }
}

// The weights' gradient sums over images, so its pairs are the same value of two images.
INLINE void interleave(Pair* pairs, const Half* values, bool second) {
  const __m512i wide = widen(halves(values));
  const __m512i both = second ? _mm512_loadu_si512(pairs) | _mm512_slli_epi32(wide, 16) : wide;
  _mm512_storeu_si512(pairs, both);
}

// `gradient` is 3 rows x 3 columns x In x Out.
template <int In, int Out, int Side, int Stride>
void add_weight_gradient(const Pair* inputs, const Pair* errors, float* gradient) {
  constexpr int OUT_SIDE = Side / Stride, BLOCK = In < 8 ? In : 8;
  for (int out = 0; out < Out; out += LANES)
    for (int down = 0; down < 3; down++)
      for (int in = 0; in < In; in += BLOCK) {
        Floats sums[3][BLOCK];
        UNROLL for (int tap = 0; tap < 3; tap++)
          UNROLL for (int b = 0; b < BLOCK; b++) sums[tap][b] = Floats{};
        _Pragma("GCC unroll 1") for (int row = 0; row < OUT_SIDE; row++) {
          const int source = reached<Stride, true>(row, down);
          if (source < 0 || source >= Side) continue;
          const Pair* input_row = inputs + source * Side * In + in;
          const Pair* error_row = errors + row * OUT_SIDE * Out + out;
          UNROLL for (int column = 0; column < Side; column++)
            UNROLL for (int b = 0; b < BLOCK; b++) {
              const __m512i input = _mm512_set1_epi32(input_row[column * In + b]);
              UNROLL for (int tap = 0; tap < 3; tap++) {
                const int p = reached<Stride, false>(column, tap);
                if (p < 0 || p >= OUT_SIDE) continue;
                const __m512i error = _mm512_loadu_si512(error_row + p * Out);
                sums[tap][b] = add_products(sums[tap][b], input, error);
              }
            }
        }
        UNROLL for (int tap = 0; tap < 3; tap++)
          UNROLL for (int b = 0; b < BLOCK; b++) {
            float* at = gradient + ((down * 3 + tap) * In + in + b) * Out + out;
            _mm512_storeu_ps(at, load(at) + sums[tap][b]);
          }
      }
}

// The fields of both are in the order that `layer.py` passes them. Totals are per thread.
struct Forward {
  const Half *x, *shortcut;  // the shortcut may be null
  const float *scale, *shift;
  const Pair* weights;
  Half *active, *onward, *y;  // `onward`, the next shortcut, is `active` unless there is a stride
  double* moments;
};

struct Backward {
  const Half *x, *active, *y;
  const float* scale;
  const Pair* weights;
  const Half *d_onward, *d_y;  // d_onward may be null
  const float* d_moments;
  Half *d_x, *d_shortcut;  // d_shortcut may be null
  double* d_shift_and_scale;
  float* d_weights;
};

template <int In, int Out, int Side>
struct Layer {
  static constexpr bool STEM = In < LANES;  // its `active` is the image, which needs no gradient
  static constexpr int STRIDE = STEM ? 1 : Out / In, PIXELS = Side * Side;
  static constexpr long INPUTS = PIXELS * In, OUTPUTS = PIXELS / STRIDE / STRIDE * Out;

  static void forward(const Forward t, long images, int threads) {
#pragma omp parallel for schedule(static) num_threads(threads)
    for (long n = 0; n < images; n++) {
      if constexpr (!STEM) activate(t, n);
      Lookahead ahead(n + 1, {{t.x, INPUTS}, {t.shortcut, INPUTS}, {t.active, INPUTS},
                              {STRIDE > 1 ? t.onward : nullptr, OUTPUTS}, {t.y, OUTPUTS}});
      Totals<Out> moments;
      Half* const y = t.y + n * OUTPUTS;
      convolve<In, Out, Side, STRIDE, false>(
          t.active + n * INPUTS, t.weights, ahead, [&](int at, int channel, Floats value) ALWAYS {
            store(y + at, value);
            moments.add(channel, value, value);
          });
      moments.add_to(t.moments + omp_get_thread_num() * 2 * Out);
    }
  }

  static void backward(const Backward t, long images, int threads) {
#pragma omp parallel for schedule(static) num_threads(threads)
    for (long first = 0; first < images; first += 2) {
      alignas(64) Half errors[OUTPUTS];
      alignas(64) Pair input_pairs[INPUTS], error_pairs[OUTPUTS];
      for (long n = first; n < first + 2 && n < images; n++) {
        gather_errors(t, n, errors);
        for (long at = 0; at < OUTPUTS; at += LANES)
          interleave(error_pairs + at, errors + at, n % 2);
        for (long at = 0; at < INPUTS; at += LANES)
          interleave(input_pairs + at, t.active + n * INPUTS + at, n % 2);
        if constexpr (!STEM) pass_back(t, n, errors);
      }
      float* gradient = t.d_weights + omp_get_thread_num() * 9 * In * Out;
      add_weight_gradient<In, Out, Side, STRIDE>(input_pairs, error_pairs, gradient);
    }
  }

  // Where a pixel's channels start in the next shortcut; -1 if the stride skips it.
  // Twice the channels are made by putting zeros on both sides.
  static INLINE long onward_offset(long n, int pixel) {
    if (STRIDE == 1) return n * INPUTS + pixel * In;
    const int row = pixel / Side, column = pixel % Side;
    if (row % 2 || column % 2) return -1;
    return n * OUTPUTS + (row / 2 * Side / 2 + column / 2) * Out + In / 2;
  }

  static INLINE void activate(const Forward& t, long n) {
    if (STRIDE > 1) memset(t.onward + n * OUTPUTS, 0, OUTPUTS * sizeof(Half));
    for (int pixel = 0; pixel < PIXELS; pixel++)
      UNROLL for (int c = 0; c < In; c += LANES) {
        const long at = n * INPUTS + pixel * In + c, onward = onward_offset(n, pixel);
        Floats value = load(t.x + at) * load(t.scale + c) + load(t.shift + c);
        if (t.shortcut) value += load(t.shortcut + at);
        value = _mm512_max_ps(Floats{}, value);  // in this order, a NaN stays a NaN
        store(t.active + at, value);
        if (STRIDE > 1 && onward >= 0) store(t.onward + onward + c, value);
      }
  }

  // y's whole gradient: its own, and that through its moments.
  static INLINE void gather_errors(const Backward& t, long n, Half* errors) {
    for (long pixel = 0; pixel < OUTPUTS; pixel += Out)
      UNROLL for (int c = 0; c < Out; c += LANES) {
        const long at = n * OUTPUTS + pixel + c;
        const Floats by_squares = 2 * load(t.d_moments + Out + c) * load(t.y + at);
        store(errors + pixel + c, load(t.d_y + at) + load(t.d_moments + c) + by_squares);
      }
  }

  static INLINE void pass_back(const Backward& t, long n, const Half* errors) {
    Lookahead ahead(n + 1, {{t.x, INPUTS}, {t.active, INPUTS}, {t.y, OUTPUTS}, {t.d_y, OUTPUTS},
                            {t.d_onward, OUTPUTS}, {t.d_x, INPUTS}, {t.d_shortcut, INPUTS}});
    alignas(64) float d_active[INPUTS];
    convolve<Out, In, Side / STRIDE, STRIDE, true>(
        errors, t.weights, ahead,
        [&](int at, int, Floats value) ALWAYS { _mm512_store_ps(d_active + at, value); });
    Totals<In> totals;
    for (int pixel = 0; pixel < PIXELS; pixel++)
      UNROLL for (int c = 0; c < In; c += LANES) {
        const long at = n * INPUTS + pixel * In + c, onward = onward_offset(n, pixel);
        Floats value = load(d_active + pixel * In + c);
        if (t.d_onward && onward >= 0) value += load(t.d_onward + onward + c);
        const __mmask16 positive = _mm256_cmpgt_epi16_mask(halves(t.active + at), __m256i{});
        value = _mm512_maskz_mov_ps(positive, value);
        totals.add(c, value, load(t.x + at));
        store(t.d_x + at, value * load(t.scale + c));
        if (t.d_shortcut) store(t.d_shortcut + at, value);
      }
    totals.add_to(t.d_shift_and_scale + omp_get_thread_num() * 2 * In);
  }
};

}  // namespace

#define EXPORT(In, Out, Side)                                                                  \
  extern "C" void forward_##In##_##Out##_##Side(const Forward* t, int images, int threads) {   \
    Layer<In, Out, Side>::forward(*t, images, threads);                                        \
  }                                                                                            \
  extern "C" void backward_##In##_##Out##_##Side(const Backward* t, int images, int threads) { \
    Layer<In, Out, Side>::backward(*t, images, threads);                                       \
  }

EXPORT(4, 16, 32)
EXPORT(16, 16, 32)
EXPORT(16, 32, 32)
EXPORT(32, 32, 16)
EXPORT(32, 64, 16)
EXPORT(64, 64, 8)
