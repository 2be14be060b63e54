// Fits hardware rates to the measured times of probes.

#include "runtime/calibrate/Fit.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace zerocc::runtime {
namespace {

/// Noise may put a sample below what the other terms already explain. It then counts as if this
/// share of its time were left, so that every rate is finite and positive.
constexpr double kLeastShare = 0.1;

class Fitter {
public:
  Fitter(std::span<const Sample> samples, Rates &rates) : samples(samples), rates(rates) {}

  void fixedCost(double Rates::*cost) {
    if (double seconds = secondsPerUnit(cost, &Sample::calls, 0, 0); seconds > 0)
      set(cost, seconds);
  }

  void bandwidth(double Rates::*rate, double perCall) {
    if (double seconds = secondsPerUnit(rate, &Sample::bytes, perCall, 0); seconds > 0)
      set(rate, 1 / seconds);
  }

  void arithmetic(double Rates::*rate) {
    if (double seconds = secondsPerFlop(rate, rates.matmulStartDepth); seconds > 0)
      set(rate, 1 / seconds);
  }

  /// The depth that explains the matmuls best, each type at the rate that suits that depth.
  void startDepth() {
    constexpr int kStep = 4, kMostDepth = 512;
    double least = misfitAt(0), best = 0;
    for (int depth = kStep; depth <= kMostDepth; depth += kStep) {
      // A gain as small as rounding would choose at random among shapes that cannot tell.
      if (double misfit = misfitAt(depth); misfit < least - 1e-9) {
        least = misfit;
        best = depth;
      }
    }

    if (std::ranges::any_of(samples, [](const Sample &each) { return each.load.flops > 0; }))
      set(&Rates::matmulStartDepth, best);
  }

  /// No less than a fitted rate, or a prediction could have an MFU above 1.
  void peak(double Rates::*peak, double Rates::*matmul, double Rates::*attention) {
    double best = 0;
    for (const Sample &sample : samples)
      if (sample.rate == matmul || sample.rate == attention)
        best = std::max({best, sample.flops / sample.seconds, rates.*sample.rate});
    if (best > 0)
      set(peak, best);
  }

  std::vector<double Rates::*> fitted;

private:
  /// Least squares, with each sample divided by its own time. 0 if there is none.
  double secondsPerUnit(double Rates::*rate, const auto &unitsOf, double perCall,
                        double perByte) const {
    double products = 0, squares = 0;
    for (const Sample &sample : samples) {
      if (sample.rate != rate)
        continue;
      double explained = (sample.calls * perCall + sample.bytes * perByte) / sample.seconds;
      double speed = std::invoke(unitsOf, sample) / sample.seconds;
      products += speed * std::max(1 - explained, kLeastShare);
      squares += speed * speed;
    }
    return squares > 0 ? products / squares : 0;
  }

  static double flopsAt(const Sample &sample, double startDepth) {
    const MatmulLoad &load = sample.load;
    return load.flops > 0 ? load.flops + startDepth * load.flopsPerStartDepth : sample.flops;
  }

  double secondsPerFlop(double Rates::*rate, double startDepth) const {
    return secondsPerUnit(
        rate, [&](const Sample &sample) { return flopsAt(sample, startDepth); },
        rates.launchSeconds, 1 / rates.memoryBandwidth);
  }

  /// The sum of the squares of the matmuls' relative errors.
  double misfitAt(double startDepth) const {
    double misfit = 0;
    for (const Sample &sample : samples) {
      if (sample.load.flops == 0)
        continue;
      double predicted = sample.calls * rates.launchSeconds + sample.bytes / rates.memoryBandwidth +
                         flopsAt(sample, startDepth) * secondsPerFlop(sample.rate, startDepth);
      misfit += std::pow(predicted / sample.seconds - 1, 2);
    }
    return misfit;
  }

  void set(double Rates::*rate, double value) {
    rates.*rate = value;
    fitted.push_back(rate);
  }

  std::span<const Sample> samples;
  Rates &rates;
};

} // namespace

std::vector<double Rates::*> fitRates(std::span<const Sample> samples, Rates &rates) {
  // Each step takes the terms before it as known.
  Fitter fit(samples, rates);
  fit.fixedCost(&Rates::launchSeconds);
  fit.fixedCost(&Rates::intraNodeLatency);
  fit.bandwidth(&Rates::memoryBandwidth, rates.launchSeconds);
  fit.bandwidth(&Rates::hostLinkBandwidth, rates.launchSeconds);
  fit.bandwidth(&Rates::intraNodeBandwidth, rates.intraNodeLatency);
  fit.startDepth();
  for (double Rates::*rate : {&Rates::matmulF32, &Rates::matmulHalf, &Rates::attentionF32,
                              &Rates::attentionHalf, &Rates::attentionTiled})
    fit.arithmetic(rate);
  fit.peak(&Rates::peakF32, &Rates::matmulF32, &Rates::attentionF32);
  fit.peak(&Rates::peakHalf, &Rates::matmulHalf, &Rates::attentionHalf);
  return fit.fitted;
}

} // namespace zerocc::runtime
