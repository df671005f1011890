"""The source tree as users build it: by itself, and as a part of their project."""

import shutil

from common import CMAKE, SOURCE, ScratchCase, attempt, build, run
from pages import programs_in

BARE_MACHINE = ["-DCMAKE_DISABLE_FIND_PACKAGE_PkgConfig=ON", "-DCMAKE_CXX_COMPILER=NOTFOUND"]


class Source(ScratchCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        # Made from the files and not cloned, so as to test uncommitted work and tarballs too.
        cls.repository = cls.scratch / "with space" / "oneflight"
        for name in ("cmake", "include", "lib", "test", "tools"):
            shutil.copytree(SOURCE / name, cls.repository / name)
        for name in ("CMakeLists.txt", "LICENSE"):
            shutil.copy(SOURCE / name, cls.repository)
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for command in ("init -b main", "add .", "commit -m test"):
            run(*git, *command.split(), cwd=cls.repository, GIT_CONFIG_GLOBAL="/dev/null")

    def test_plain_build_needs_neither_cxx_nor_pkg_config(self):
        folder, prefix = self.scratch / "plain", self.scratch / "with space" / "prefix"
        # The build that runs this test has been through the optimiser, which takes a minute.
        unoptimised = "-DCMAKE_C_FLAGS_RELEASE=-DNDEBUG"
        output = run(CMAKE, "-S", self.repository, "-B", folder, unoptimised, *BARE_MACHINE)
        self.assertIn("skipping the tests: missing pkg-config, criterion", output)
        self.assertIn("CMAKE_BUILD_TYPE:STRING=Release", (folder / "CMakeCache.txt").read_text())
        build(folder)
        run(CMAKE, "--install", folder, "--prefix", prefix)
        self.check_consumer(f"-DCMAKE_PREFIX_PATH={prefix}", "-DLANGUAGES=C")

    def test_a_missing_dependency_can_be_made_an_error(self):
        options = ["-DONEFLIGHT_REQUIRE_DEPENDENCIES=ON", *BARE_MACHINE]
        done = attempt(CMAKE, "-S", self.repository, "-B", self.scratch / "strict", *options)
        self.assertNotEqual(done.returncode, 0)
        self.assertIn("cannot build the tests", done.stderr)

    def fetch_from(self):
        return f"-DREPOSITORY={self.repository.as_uri()}"

    def test_fetch_content_into_a_c_project_whose_warnings_are_errors(self):
        # -Wpadded stands for a warning that a future compiler brings.
        flags = "-DCMAKE_C_FLAGS=-Werror -Wpadded"
        folder = self.check_consumer(self.fetch_from(), "-DLANGUAGES=C", "-DCOMPONENTS=testing", flags)
        fetched = folder / "_deps/oneflight-build"
        self.assertTrue((fetched / "lib").exists())
        self.assertFalse((fetched / "test").exists())
        self.assertFalse((fetched / "tools").exists())
        self.assertFalse((folder / "CPackConfig.cmake").exists())
        self.assertNotRegex((folder / "CMakeCache.txt").read_text(), r"CMAKE_BUILD_TYPE:STRING=\w")

    def test_fetch_content_into_a_cxx_project(self):
        run(*self.configure_consumer(self.fetch_from(), "-DLANGUAGES=CXX")[1])

    def test_the_readmes_programs_run_with_fetch_content(self):
        # This project also stands for those with several configurations in one build folder.
        several = ["-GNinja Multi-Config"] if shutil.which("ninja") else []
        self.check_programs(programs_in("README.md"), self.fetch_from(), *several)

    def refusal(self, *options, **environment):
        command = [CMAKE, "-S", self.repository, "-B", self.new_folder(), "-DBUILD_TESTING=OFF"]
        done = attempt(*command, *options, **environment)
        self.assertNotEqual(done.returncode, 0)
        return " ".join(done.stderr.split())

    def test_an_old_header_of_the_cores_dependencies_is_refused_by_name(self):
        old = self.new_folder()
        parts = {"MAJOR": 0, "MINOR": 7, "RELEASE": 3}
        lines = (f"#define XXH_VERSION_{part}    {number}\n" for part, number in parts.items())
        (old / "xxhash.h").write_text("".join(lines))
        (old / "ck_md.h").write_text('#define CK_VERSION "0.6.0"\n')
        options = [f"-DONEFLIGHT_{name}_INCLUDE_DIR={old}" for name in ("CK", "XXHASH")]
        message = self.refusal(*options, *BARE_MACHINE)
        self.assertRegex(message, "Concurrency Kit 0.7 or later .* has 0.6.0")
        self.assertRegex(message, "xxHash 0.8 or later .* has 0.7.3")

    def test_an_old_library_of_an_optional_part_is_refused_by_name(self):
        old = self.new_folder()
        (old / "libmicrohttpd.pc").write_text("Name: old\nDescription: old\nVersion: 0.9.73\n")
        message = self.refusal("-DONEFLIGHT_REQUIRE_DEPENDENCIES=ON", PKG_CONFIG_PATH=old)
        self.assertIn("libmicrohttpd>=0.9.74", message)
