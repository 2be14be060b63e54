// The headers that nearly every file of the runtime reads. Files still include what they use.

#ifndef ZEROCC_RUNTIME_BASE_PRECOMPILED_H
#define ZEROCC_RUNTIME_BASE_PRECOMPILED_H

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <flatbuffers/flatbuffers.h>
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <mutex>
#include <ranges>
#include <set>
#include <span>
#include <thread>
#include <variant>

#endif // ZEROCC_RUNTIME_BASE_PRECOMPILED_H
