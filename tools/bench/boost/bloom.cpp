// This program times Boost.Bloom for bench, which compiles and runs it.
//
// Its arguments are the number of keys, the number of probes, the length of a
// key and the false-positive rate. It reads the keys and then the probes, end to
// end, from standard input. It prints one line with the bits a key and the
// nanoseconds a key of bulk inserts, single lookups and bulk lookups, and then
// a 0 or 1 for each probe.

#include <algorithm>
#include <boost/bloom.hpp>
#include <chrono>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

using Filter = boost::bloom::filter<std::string_view, 1, boost::bloom::fast_multiblock32<8>>;

constexpr std::size_t batchSize = 1000;

// median runs a round five times, or fewer if they pass two seconds, and returns the nanoseconds a key.
template <class Round>
double median(std::size_t keys, Round round) {
  std::vector<double> times;
  for (double spent = 0; times.size() < 5 && spent < 2e9; spent += times.back()) {
    auto start = std::chrono::steady_clock::now();
    round();
    times.push_back(std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2] / keys;
}

int main(int argc, char** argv) {
  if (argc != 5) {
    std::fputs("usage: bloom KEYS PROBES LENGTH RATE\n", stderr);
    return 2;
  }
  const std::size_t keyCount = std::stoull(argv[1]), probeCount = std::stoull(argv[2]), length = std::stoull(argv[3]);
  std::string input((keyCount + probeCount) * length, 0);
  if (std::fread(input.data(), 1, input.size(), stdin) != input.size()) {
    std::fputs("the input is cut short\n", stderr);
    return 1;
  }
  auto keyAt = [&](std::size_t i) { return std::string_view(&input[i * length], length); };

  // An insert does the same work whether or not its bits are set, so the rounds share one filter.
  Filter filter(keyCount, std::stod(argv[4]));
  std::vector<std::string_view> batch(batchSize);
  double insert = median(keyCount, [&] {
    for (std::size_t from = 0; from < keyCount; from += batchSize) {
      std::size_t size = std::min(batchSize, keyCount - from);
      for (std::size_t i = 0; i < size; i++) batch[i] = keyAt(from + i);
      filter.insert(batch.begin(), batch.begin() + size);
    }
  });

  std::vector<std::string_view> probes(probeCount);
  for (std::size_t i = 0; i < probeCount; i++) probes[i] = keyAt(keyCount + i);
  // The answers are bools, since a store to a char would make the compiler load the filter's fields again.
  struct Answer {
    bool found;
    bool operator==(const Answer&) const = default;
  };
  std::vector<Answer> singleAnswers(probeCount), bulkAnswers(probeCount);
  double single = median(probeCount, [&] {
    for (std::size_t i = 0; i < probeCount; i++) singleAnswers[i].found = filter.may_contain(probes[i]);
  });
  double bulk = median(probeCount, [&] {
    Answer* answer = bulkAnswers.data();
    for (std::size_t from = 0; from < probeCount; from += batchSize) {
      filter.may_contain(probes.begin() + from, probes.begin() + std::min(from + batchSize, probeCount),
                         [&](std::string_view, bool found) { (answer++)->found = found; });
    }
  });
  if (singleAnswers != bulkAnswers) {
    std::fputs("single and bulk lookups disagree\n", stderr);
    return 1;
  }

  std::printf("%f %f %f %f\n", double(filter.capacity()) / keyCount, insert, single, bulk);
  for (Answer answer : bulkAnswers) std::putchar(answer.found ? '1' : '0');
}
