// Elementary functions of an `f32` or a vector of them, with no branch and no call. Each is right
// at zeros, infinities and NaN. `floor`, `ceil` and `extremum` take an `f64` too.
#pragma once

#include "compiler/Target/Cpu/Emitter.h"
#include "compiler/Target/Cpu/Isa.h"

namespace lanewise::cpu {

class Functions : public Emitter {
public:
  Functions(mlir::Operation *op, const Isa &isa) : Emitter(op), isa(isa) {}

  /// Results below 2^-126 are 0, since denormals are slow.
  Value exp2(Value x);
  Value exp(Value x);
  Value log2(Value x);
  Value log(Value x);
  Value tanh(Value x);
  /// sin(x + quarters · π/2). The reduction is exact for |x| up to 2^23.
  Value sine(Value x, int quarters);
  Value floor(Value x);
  Value ceil(Value x);
  Value fma(Value a, Value b, Value c);
  /// `a` if it is `better` than `b` or `b` is NaN; otherwise `b`.
  Value extremum(Value a, Float better, Value b);

private:
  /// Coefficients rise from the constant term.
  Value polynomial(Value x, llvm::ArrayRef<double> coefficients);
  /// Keeps a NaN.
  Value clamp(Value x, double low, double high);
  /// 2^(whole + fraction), for a whole number in [-127, 128] and a fraction in about [0, 1].
  Value power(Value whole, Value fraction);
  /// e · `perOctave` + ln(m) · `perNeper`, where x = 2^e · m.
  Value logarithm(Value x, double perOctave, double perNeper);

  const Isa &isa;
};

/// Turns every `f16`, `bf16` and `f8E4M3FN` under `root` into the integer of its bits. LLVM would
/// call a library to convert one, and at times just to move it. Rounding to `f8E4M3FN` saturates.
void expandNarrowFloats(mlir::Operation *root, const Isa &level);

} // namespace lanewise::cpu
