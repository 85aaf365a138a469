// The scan and its gradients, a token at a time.
#pragma once

#include "templates/Scan/Spec.h"
#include "tools/reference/Expected.h"
#include "tools/reference/Survey.h"

namespace lanewise::reference {

namespace scan = ops::scan;

class ScanCall : public CallArguments {
public:
  ScanCall(Spec stated, Views given, const Scalars &scalars);

  struct Sequence {
    int64_t batch = 0, start = 0, length = 0;
    int64_t source = 0;
    Dims destinations; ///< One; or for a speculative row, one for each token.
    bool sound = true;
  };

  bool backward() const { return spec.op == &ops::scan_backward::form; }

  int64_t heads, keyDim, valueDim;
  std::vector<Sequence> sequences;
  std::array<Mod, 3> mods;       ///< The gate, the step and the output.
  std::array<int64_t, 3> widths; ///< The channels of each.
  std::vector<std::string> faults;
  bool specified = true; ///< Whether the faults leave a result to check.

private:
  void readSlots(Sequence &sequence, int64_t b);
};

struct ScanResults {
  DenseTensors outputs;
  /// For each learnt tensor's gradient, the root of the largest sum of the squares of its terms.
  std::map<std::string, double> spreads;
  std::string strayLoad;
};

/// Each of `names`, which start as they are in the call. Every step's result goes through `round`.
ScanResults runScan(const ScanCall &call, const std::vector<std::string> &names,
                    const Rounder &round);

AuxReach auxReach(const ScanCall &call);

} // namespace lanewise::reference
