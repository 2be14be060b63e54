// The conventions that all of zerocc's flags follow.

#ifndef ZEROCC_RUNTIME_FLAGS_CONVENTIONS_H
#define ZEROCC_RUNTIME_FLAGS_CONVENTIONS_H

namespace CLI {
class App;
class Option;
} // namespace CLI

namespace zerocc::runtime {

/// By the type of its variable, or by a type name of `N`, `X` or `P`.
bool takesNumber(const CLI::Option &option);

/// Parses a command line in which `-` may stand for `_` in a flag's name, a boolean (any
/// `add_flag`) is bare or followed by `true` or `false` in any letter case, a path may start with
/// `~`, and no number is empty. Register names with `_`. Returns false after printing `--help` or
/// `--version`; throws `Error` on bad flags.
bool parseFlags(CLI::App &app, int argc, const char *const *argv);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_FLAGS_CONVENTIONS_H
