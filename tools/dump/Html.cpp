// Writes a plan's report as one HTML page with its data inside.

#include "runtime/base/Json.h"
#include "runtime/profile/Wording.h"
#include "tools/dump/Figures.h"
#include "tools/dump/Report.h"

#include <fmt/core.h>

#include <cmath>
#include <filesystem>
#include <regex>

namespace zerocc::report {
namespace {

/// The files of page/, joined by the build.
constexpr char kPage[] =
#include "tools/dump/Page.inc"
    ;
constexpr std::string_view kDataMark = "PLAN_DATA", kTitleMark = "PLAN_TITLE";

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

std::string forElement(std::string_view text) {
  std::string escaped;
  for (const char &letter : text)
    escaped += letter == '<' ? "&lt;" : letter == '&' ? "&amp;" : std::string_view(&letter, 1);
  return escaped;
}

/// Its hub name, the name of its folder or archive, or else its family. It may have none.
std::string nameOf(const plan::Model &model) {
  std::string path(plan::text(model.archive()).empty() ? plan::text(model.path())
                                                       : plan::text(model.archive()));
  if (std::smatch hub;
      std::regex_search(path, hub, std::regex("/models--([^/]+)/snapshots/[^/]+$")))
    return std::regex_replace(hub.str(1), std::regex("--"), "/");
  if (!path.empty())
    return std::filesystem::path(path).filename();

  std::string_view text = plan::text(model.config());
  json::value config = text.empty() ? json::value() : parseJson(text, "the model's config");
  const json::value *family =
      config.is_object() ? config.get_object().if_contains("model_type") : nullptr;
  return family && family->is_string() ? family->get_string().c_str() : "";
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
  std::string name = plan.model() ? nameOf(*plan.model()) : "";
  std::string title = name.empty() ? "zerocc plan" : forElement(name) + ": zerocc plan";

  // From the last mark to the first, so that no search meets what was put in.
  std::string page = kPage;
  size_t inHead = page.find(kTitleMark), inBody = page.rfind(kTitleMark);
  page.replace(page.find(kDataMark), kDataMark.size(), forScriptElement(data));
  page.replace(inBody, kTitleMark.size(), title);
  return page.replace(inHead, kTitleMark.size(), title);
}

} // namespace zerocc::report
