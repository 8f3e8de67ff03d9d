#pragma once

#include <pugixml.hpp>

#include <string_view>

#include "base/result.h"

namespace gputend {

// Loads the one element `root` and ignores the text around it, such as a prompt. Errors give the line.
Result<> load_element(pugi::xml_document& document, std::string_view text, std::string_view root);

}  // namespace gputend
