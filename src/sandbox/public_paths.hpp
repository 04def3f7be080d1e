// What every sandboxed worker may read. Without these, libraries go wrong in silence: a page comes out blank,
// or a time is hours off. Each is named by itself, since /etc, /usr/src and /usr/local/etc also hold
// applications and their secrets.
#pragma once

#include <array>

namespace isopool::detail {

inline constexpr std::array public_paths{
    // Libraries. The compiled locales and iconv's modules lie among them.
    "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/local/lib64", "/etc/ld.so.cache",
    // Time zones and languages.
    "/etc/localtime", "/etc/timezone", "/usr/share/zoneinfo", "/etc/locale.alias", "/usr/share/locale",
    "/usr/share/locale-langpack", "/usr/share/i18n", "/usr/share/icu",
    // Fonts, and what documents are drawn with.
    "/etc/fonts", "/usr/share/fonts", "/usr/local/share/fonts", "/usr/share/fontconfig",
    "/var/cache/fontconfig", "/usr/share/poppler", "/usr/share/ghostscript", "/usr/share/color",
    // Types of files.
    "/etc/magic", "/etc/mime.types", "/usr/share/file", "/usr/share/misc/magic.mgc", "/usr/share/mime",
    // The number of CPUs and their caches, by which libraries size their work.
    "/sys/devices/system/cpu",
    // Devices that hold nothing.
    "/dev/zero", "/dev/random", "/dev/urandom"};

}  // namespace isopool::detail
