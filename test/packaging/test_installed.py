"""An installation, used through pkg-config and find_package."""

import re

from common import CC, CXX, SOURCE, STRICT, VERSION, InstalledCase, attempt, module_of, run

class Installed(InstalledCase):
    def consumers(self):
        yield self.consumer / "oneflight.cpp", "oneflight"
        for part in self.parts:
            yield self.consumer / f"{part}.c", module_of(part)

    def test_each_header_stands_alone_in_strict_c_and_cxx(self):
        dialects = (
            [CC, "-xc", "-std=c11"],
            [CC, "-xc", "-std=c2x"],
            [CXX, "-xc++", "-std=c++11"],
            [CXX, "-xc++", "-std=c++11", "-fno-exceptions"],
            [CXX, "-xc++", "-std=c++20"],
        )
        source = self.scratch / "header"
        for part in self.parts:
            source.write_text(f"#include <oneflight/{part}.h>\n" * 2)
            for dialect in dialects:
                with self.subTest(part, dialect=dialect):
                    warnings = [*STRICT, "-Wconversion", "-Wshadow", "-Wundef"]
                    run(*dialect, *warnings, "-fsyntax-only", "-I", self.prefix / "include", source)

    def test_every_header_is_installed(self):
        def headers(prefix):
            return {path.relative_to(prefix) for path in prefix.glob("include/**/*.h*")}

        missing = headers(SOURCE) - headers(self.prefix)
        absent_parts = {path.stem for path in missing if path.suffix == ".h"}
        self.assertEqual({path for path in missing if path.stem not in absent_parts}, set())

    def test_both_kinds_of_package_ask_for_unwind_tables(self):
        # This is the default on 32-bit Arm.
        no_tables = "-fno-asynchronous-unwind-tables"
        flags = self.pkg_config("--cflags", "--libs", "oneflight")
        program = self.compile(self.consumer / "thread_exit.c", no_tables, *flags)
        run(program, LD_LIBRARY_PATH=self.libdir)
        self.check_consumer(
            f"-DCMAKE_PREFIX_PATH={self.prefix}", "-DLANGUAGES=C", f"-DCMAKE_C_FLAGS={no_tables}"
        )

    def test_pkg_config_links_shared(self):
        for source, module in self.consumers():
            with self.subTest(source.name):
                self.assertEqual(self.pkg_config("--modversion", module), [VERSION])
                program = self.compile(source, *self.pkg_config("--cflags", "--libs", module))
                self.assertIn(f"lib{module}.so.0", run("readelf", "--dynamic", program))
                run(program, LD_LIBRARY_PATH=self.libdir)

    def test_pkg_config_links_static(self):
        for source, module in self.consumers():
            with self.subTest(source.name):
                flags = self.pkg_config("--static", "--cflags", "--libs", module)
                if module == "oneflight-redis":
                    # Debian has no static uriparser, so only our own libraries are linked in.
                    flags = [re.sub("^-l(oneflight.*)", r"-l:lib\1.a", flag) for flag in flags]
                else:
                    flags = ["-static", "-Wl,--fatal-warnings", *flags]
                run(self.compile(source, *flags))

    def test_find_package_from_c(self):
        components = ";".join(part for part in self.parts if part != "oneflight")
        options = [f"-DCOMPONENTS={components}", f"-DVERSION={VERSION}", "-DLANGUAGES=C"]
        self.check_consumer(f"-DCMAKE_PREFIX_PATH={self.prefix}", *options)

    def test_find_package_from_cxx(self):
        self.check_consumer(f"-DCMAKE_PREFIX_PATH={self.prefix}", "-DLANGUAGES=CXX")

    def test_find_package_needs_no_other_library_to_be_found(self):
        _, configure = self.configure_consumer(
            f"-DCMAKE_PREFIX_PATH={self.prefix}",
            "-DLANGUAGES=C",
            "-DCMAKE_DISABLE_FIND_PACKAGE_PkgConfig=ON",
            f"-DCMAKE_FIND_ROOT_PATH={self.prefix}",
            "-DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY",
        )
        run(*configure)

    def test_find_package_refuses_what_is_not_there(self):
        cases = {"-DCOMPONENTS=nonesuch": '"nonesuch"', "-DVERSION=999": '"999"'}
        for option, message in cases.items():
            with self.subTest(option):
                options = [f"-DCMAKE_PREFIX_PATH={self.prefix}", "-DLANGUAGES=C", option]
                done = attempt(*self.configure_consumer(*options)[1])
                self.assertNotEqual(done.returncode, 0)
                self.assertIn(message, done.stderr)

    def test_tools_find_the_library(self):
        tools = sorted(self.prefix.glob("bin/*"))
        if not tools:
            self.skipTest("this build has no tools")
        for tool in tools:
            with self.subTest(tool.name):
                self.assertIn(tool.name, run(tool, "--help"))
