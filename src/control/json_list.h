#pragma once

#include "base/json.h"

namespace gputend {

template <class Range, class Convert>
Json list(const Range& items, const Convert& convert) {
  auto array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

}  // namespace gputend
