// A plugin whose static initialiser throws what the variable THROW names.
#include <cstdlib>
#include <stdexcept>
#include <string>

[[maybe_unused]] static const bool initialised = [] {
  const char* setting = std::getenv("THROW");
  const std::string what = setting ? setting : "";
  if (what == "exception") throw std::runtime_error("no licence");
  if (what == "string") throw std::string("no licence");
  if (what == "literal") throw "no licence";
  if (what == "int") throw 7;
  return true;
}();
