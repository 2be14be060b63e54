// Writes a plan's report as one HTML page with its data inside.

#include "runtime/base/Json.h"
#include "runtime/profile/Wording.h"
#include "tools/dump/Figures.h"
#include "tools/dump/Report.h"

#include <fmt/core.h>

#include <cmath>

namespace zerocc::report {
namespace {

/// The files of page/, joined by the build.
constexpr char kPage[] =
#include "tools/dump/Page.inc"
    ;
constexpr std::string_view kDataMark = "PLAN_DATA";

json::array listFigures(const std::vector<Figure> &figures) {
  json::array list;
  for (const Figure &figure : figures)
    list.push_back(
        json::object{{"label", figure.label}, {"value", figure.value}, {"note", figure.note}});
  return list;
}

/// Rows and not objects, since a large plan has tens of thousands of ops.
json::array listLoops(const Timeline &timeline) {
  json::array loops;
  for (const Loop &loop : timeline.loops) {
    json::array ops;
    for (const TimedOp &timed : loop.ops)
      ops.push_back(json::array{timed.op->stream(), timed.what.kind, phaseName(timed.op->phase()),
                                plan::text(timed.op->name()), timed.what.detail,
                                json::array(timed.liveBytes.begin(), timed.liveBytes.end())});
    loops.push_back(
        json::object{{"title", title(loop)}, {"trips", loop.trips()}, {"ops", std::move(ops)}});
  }
  return loops;
}

json::object listTimes(const plan::Plan &plan, const Timeline &timeline) {
  auto nanoseconds = [](double seconds) { return std::llround(1e9 * seconds); };
  json::array loops;
  for (const Loop &loop : timeline.loops) {
    json::array ops;
    for (const TimedOp &timed : loop.ops)
      ops.push_back(json::array{nanoseconds(timed.start), nanoseconds(timed.seconds)});
    loops.push_back(json::object{{"trip", nanoseconds(loop.tripSeconds)}, {"ops", std::move(ops)}});
  }
  return {{"title", title(plan, timeline)}, {"loops", std::move(loops)}};
}

/// Only a '<' can end a script element or open a comment in it, and JSON has it only in strings.
std::string forScriptElement(std::string_view jsonText) {
  std::string text;
  for (char letter : jsonText)
    text += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  return text;
}

} // namespace

std::string formatHtml(const plan::Plan &plan, const Timeline *measured) {
  Summary summary = summarize(plan);
  Timeline predicted = predictedTimeline(plan);
  json::array timelines, streams, collectiveAxes, memoryKinds;
  timelines.push_back(listTimes(plan, predicted));
  if (measured != nullptr)
    timelines.push_back(listTimes(plan, *measured));
  for (int stream = 0; stream < plan::streamCount(plan); ++stream)
    streams.push_back(json::object{{"name", streamName(plan, stream)},
                                   {"kind", EnumNameStreamKind(plan::streamKind(plan, stream))}});
  for (const CollectiveUse &use : summary.collectives)
    collectiveAxes.emplace_back(axisNames(use.axes));
  for (const flatbuffers::String *kind : plan::items(plan.memory()->kinds()))
    memoryKinds.emplace_back(plan::text(kind));

  std::vector<Figure> headlines = predictedFigures(plan);
  for (const std::vector<Figure> &more : {linkFigures(summary), savingFigures(summary)})
    headlines.insert(headlines.end(), more.begin(), more.end());

  json::object view{{"job", listFigures(jobFigures(plan, summary))},
                    {"headlines", listFigures(headlines)},
                    {"traffic", describeTraffic(summary)},
                    {"streams", std::move(streams)},
                    {"collectiveAxes", std::move(collectiveAxes)},
                    {"memoryKinds", std::move(memoryKinds)},
                    {"loops", listLoops(predicted)},
                    {"timelines", std::move(timelines)}};
  std::string data =
      fmt::format(R"({{"dump":{},"view":{}}})", formatJson(plan, measured), json::serialize(view));
  std::string page = kPage;
  return page.replace(page.find(kDataMark), kDataMark.size(), forScriptElement(data));
}

} // namespace zerocc::report
