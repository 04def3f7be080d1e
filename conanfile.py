import os
import re

from conan import ConanFile
from conan.errors import ConanException, ConanInvalidConfiguration
from conan.tools.build import check_min_cppstd
from conan.tools.cmake import CMake, CMakeDeps, CMakeToolchain, cmake_layout
from conan.tools.files import copy, load, rmdir
from conan.tools.scm import Version
from conan.tools.system import package_manager

required_conan_version = ">=2.8"


class IsopoolConan(ConanFile):
    name = "isopool"
    description = "Futures and executors for C++20, with a process pool that survives crashes"
    license = "MIT"
    topics = ("futures", "executor", "process-pool", "thread-pool", "crash-isolation")

    package_type = "library"
    settings = "os", "arch", "compiler", "build_type"
    # No fPIC: the library is always position-independent.
    options = {"shared": [True, False], "require_seccomp": [True, False]}
    default_options = {"shared": False, "require_seccomp": True}
    options_description = {"require_seccomp": "Insist on the system's libseccomp, which PoolOptions::sandbox needs"}

    exports_sources = "CMakeLists.txt", "LICENSE", "cmake/*", "include/*", "src/*"
    test_package_folder = "packaging/conan/test_package"

    def set_version(self):
        text = load(self, os.path.join(self.recipe_folder, "CMakeLists.txt"))
        match = re.search(r"project\(isopool\s+VERSION\s+([0-9.]+)", text)
        if not match:
            raise ConanException("CMakeLists.txt has no project(isopool VERSION ...)")
        self.version = match.group(1)

    def requirements(self):
        # The library holds compiled Boost templates, so each Boost version gets a binary of its own.
        self.requires("boost/[>=1.74.0 <2]", transitive_headers=True, transitive_libs=True,
                      package_id_mode="full_mode")

    def system_requirements(self):
        # A sandboxed pool opens libseccomp.so.2 with dlopen, which would not find a copy in Conan's cache.
        if not self.options.require_seccomp:
            return
        package_manager.Apt(self).install(["libseccomp-dev"], update=True)
        for manager in (package_manager.Dnf, package_manager.Yum, package_manager.Zypper):
            manager(self).install(["libseccomp-devel"])
        package_manager.PacMan(self).install(["libseccomp"])

    def validate(self):
        if self.settings.os != "Linux":
            raise ConanInvalidConfiguration(f"isopool runs on Linux only, not on {self.settings.os}")
        check_min_cppstd(self, 20)
        if self.settings.compiler == "gcc" and Version(self.settings.compiler.version) < 12:
            raise ConanInvalidConfiguration(f"isopool needs g++ 12 or later, not {self.settings.compiler.version}")

    def layout(self):
        cmake_layout(self)

    def generate(self):
        CMakeDeps(self).generate()
        toolchain = CMakeToolchain(self)
        toolchain.cache_variables["ISOPOOL_BUILD_TESTS"] = False
        toolchain.cache_variables["ISOPOOL_BUILD_EXAMPLES"] = False
        toolchain.generate()

    def build(self):
        cmake = CMake(self)
        cmake.configure()
        cmake.build()

    def package(self):
        CMake(self).install()
        copy(self, "LICENSE", self.source_folder, os.path.join(self.package_folder, "licenses"))
        rmdir(self, os.path.join(self.package_folder, "lib", "cmake"))  # Conan generates its own.
        rmdir(self, os.path.join(self.package_folder, "share"))

    def package_info(self):
        self.cpp_info.set_property("cmake_file_name", "isopool")
        self.cpp_info.set_property("cmake_target_name", "isopool::isopool")
        self.cpp_info.set_property("cmake_config_version_compat", "AnyNewerVersion")
        self.cpp_info.libs = ["isopool"]

        packaged = {"isopool"}
        # Under [platform_requires], Boost is no dependency but one more system library.
        if "boost" in self.dependencies.host:
            self.cpp_info.requires = ["boost::headers", "boost::serialization"]
            packaged.add("boost_serialization")
        self.cpp_info.system_libs = [name for name in self._linked_libraries() if name not in packaged]

    def _linked_libraries(self):
        """The libraries that the build wrote into isopool.pc. They depend on the compiler."""
        text = load(self, os.path.join(self.package_folder, "lib", "pkgconfig", "isopool.pc"))
        flags = re.search(r"^Libs:(.*)$", text, re.MULTILINE).group(1).replace("-pthread", "-lpthread").split()
        return [flag[2:] for flag in flags if flag.startswith("-l")]
