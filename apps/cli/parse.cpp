#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>
#include <map>

#include "cli/command.h"
#include "cli/console.h"

namespace nybble::cli {
namespace {

/// Strictly decimal, where CLI11 would read "010" as 8 and "" as 0.
template <class Number>
Number parse_number(std::string_view text, double least, double most) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  require(error != std::errc::result_out_of_range, "{} is out of range", text);
  require(error == std::errc() && end == text.data() + text.size() && std::isfinite(value), "'{}' is not a {}", text,
          std::integral<Number> ? "whole number" : "number");
  require(value >= least, "it must be at least {}, not {}", least, text);
  require(value <= most, "it must be at most {}, not {}", most, text);
  return value;
}

/// Declares one flag to CLI11.
struct Binder {
  CLI::App& command;
  const Flag& flag;
  std::string names;

  template <class T>
  T parse(const std::string& text) const {
    if constexpr (std::same_as<T, std::string>) {
      return text;
    } else {
      return parse_number<T>(text, flag.least, flag.most);
    }
  }

  template <class T>
  static const char* label() {
    if (std::same_as<T, std::string>) return "TEXT";
    return std::integral<T> ? "N" : "X";
  }

  CLI::Option* operator()(bool* target) const { return command.add_flag(names, *target, flag.help); }

  /// A repeated flag gives its last value, as in llama.cpp.
  CLI::Option* operator()(const FlagParser& parser) const {
    const auto take = [parser, name = names.substr(names.rfind(',') + 1)](const CLI::results_t& texts) {
      try {
        for (const std::string& text : texts) parser(text);
      } catch (const Error& error) {
        throw CLI::ValidationError(name, error.what());
      }
      return true;
    };
    return command.add_option(names, CLI::callback_t(take), flag.help)->take_last()->type_name("TEXT");
  }

  template <class T>
  CLI::Option* operator()(T* target) const {
    CLI::Option* option = (*this)([*this, target](const std::string& text) { *target = parse<T>(text); });
    if (*target != T{}) option->default_str(fmt::format("{}", *target));
    return option->type_name(label<T>());
  }

  template <class T>
  CLI::Option* operator()(std::optional<T>* target) const {
    return (*this)([*this, target](const std::string& text) { *target = parse<T>(text); })->type_name(label<T>());
  }

  template <class T>
  CLI::Option* operator()(std::vector<T>* target) const {
    CLI::Option* option = (*this)([*this, target, is_default = true](const std::string& text) mutable {
      if (std::exchange(is_default, false)) target->clear();
      target->push_back(parse<T>(text));
    });
    if (std::integral<T>) option->delimiter(',');
    if (option->get_positional()) option->expected(1, -1)->allow_extra_args();
    return option->take_all()->type_name(std::integral<T> ? "N,..." : "TEXT");
  }
};

/// CLI11 cannot declare a long name with one dash, so we respell those before it sees them.
using Spellings = std::map<std::string, std::string>;

Spellings declare(CLI::App& program, const Command& command) {
  CLI::App& app = *program.add_subcommand(command.name, command.summary);
  Spellings spellings;
  for (const Flag& flag : command.flags) {
    const std::vector<std::string> all_names = CLI::detail::split(flag.names, ',');
    std::vector<std::string> names;
    std::string also;
    for (const std::string& name : all_names) {
      if (name.size() > 2 && name[0] == '-' && name[1] != '-') {
        spellings[name] = all_names.back();
        also += fmt::format(" (also {})", name);
      } else {
        names.push_back(name);
      }
    }
    std::visit(Binder{app, flag, CLI::detail::join(names)}, flag.target)
        ->required(flag.required)
        ->description(flag.help + also);
  }
  return spellings;
}

void respell(const CLI::App& command, const Spellings& spellings, std::span<std::string> arguments) {
  bool is_value = false;
  for (std::string& argument : arguments) {
    if (std::exchange(is_value, false) || !argument.starts_with('-')) continue;
    if (spellings.contains(argument)) argument = spellings.at(argument);
    const CLI::Option* option = command.get_option_no_throw(argument);
    is_value = option != nullptr && option->get_items_expected_min() > 0;
  }
}

}  // namespace

const Command* parse_command_line(std::span<const Command> commands, std::vector<std::string> arguments) {
  CLI::App program("Runs quantized models on CPUs and GPUs.", "nybble");
  program.set_version_flag("--version", "nybble " NYBBLE_VERSION);
  program.require_subcommand(1);
  const Command* chosen = nullptr;
  for (const Command& command : commands) {
    const Spellings spellings = declare(program, command);
    if (arguments.empty() || arguments[0] != command.name) continue;
    chosen = &command;
    respell(*program.get_subcommand(command.name), spellings, arguments);
  }
  if (chosen == nullptr && !arguments.empty() && !arguments[0].starts_with('-'))
    throw UsageError(fmt::format("there is no command '{}'; see 'nybble --help'", arguments[0]));

  try {
    program.parse(std::vector(arguments.rbegin(), arguments.rend()));
    return chosen;
  } catch (const CLI::CallForVersion& version) {
    print("{}\n", version.what());
  } catch (const CLI::Success&) {
    print("{}", program.help());
  } catch (const CLI::ParseError& error) {
    throw UsageError(fmt::format("{}; see 'nybble {}--help'", error.what(), chosen ? chosen->name + " " : ""));
  }
  return nullptr;
}

FlagParser size_parser(int64_t* bytes) {
  return [bytes](const std::string& text) {
    constexpr std::string_view kUnits = "kmgt";
    const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
    const std::string unit = CLI::detail::to_lower(CLI::detail::trim_copy(text.substr(digits)));
    const size_t power = unit.empty() ? 0 : kUnits.find(unit[0]) + 1;
    const std::string rest = unit.substr(power > 0 ? 1 : 0);
    require(digits > 0 && (rest.empty() || rest == "b" || rest == "ib"), "'{}' is not a size such as 512M or 8G", text);
    const double scale = std::pow(1024.0, power);
    *bytes = std::llround(parse_number<double>(text.substr(0, digits), 0, 0x1p62 / scale) * scale);
  };
}

}  // namespace nybble::cli
