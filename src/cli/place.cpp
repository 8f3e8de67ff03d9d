#include "cli/ask.h"
#include "cli/commands.h"
#include "control/routes.h"
#include "placement/explain.h"

// `topo` and `place`.
namespace gputend::cli {

Result<int> topo(const NodeOptions& node, bool json) {
  const auto text = Asker(node).page(json ? kTopologyPath : kPicturePath);
  GPUTEND_TRY(text);
  return print(*text);
}

Result<int> place(const NodeOptions& node, const PlaceOptions& options, bool json) {
  Json question = {{"count", options.count}, {"include", options.include}, {"resource", options.resource}};
  if (options.free) question["free"] = *options.free;
  return show(Asker(node).document(kPlacePath, question), [&](const Json& answer) -> Result<int> {
    const auto gpus = answer.at("gpus").get<std::set<int>>();
    const auto reason = printable(answer.at("reason").get<std::string>());
    auto text = fmt::format("No placement: {}.\n", reason);
    if (!gpus.empty()) {
      text = fmt::format("{} of {}: {}.\n", placement::name_gpus(gpus),
                         answer.at("resource").get<std::string>(), reason);
      for (const auto& device : answer.at("devices"))
        text += "  " + printable(device.get<std::string>()) + "\n";
    }
    GPUTEND_TRY(print(json ? dump(answer, 2) + "\n" : text));
    return gpus.empty() ? 1 : 0;
  });
}

}  // namespace gputend::cli
