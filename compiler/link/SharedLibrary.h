// Turns an object file into a library that the system can load.

#ifndef ZEROCC_COMPILER_LINK_SHAREDLIBRARY_H
#define ZEROCC_COMPILER_LINK_SHAREDLIBRARY_H

#include <string>
#include <string_view>

namespace zerocc {

/// Takes and returns a file's bytes. What the object leaves undefined, such as `sinf`, is found in
/// the program that loads it.
std::string linkSharedLibrary(std::string_view object);

} // namespace zerocc

#endif // ZEROCC_COMPILER_LINK_SHAREDLIBRARY_H
