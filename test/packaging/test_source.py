"""The source tree as users build it: by itself, and as a part of their project."""

import shutil

from common import CMAKE, SOURCE, ScratchCase, attempt, build, run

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
        output = run(CMAKE, "-S", self.repository, "-B", folder, *BARE_MACHINE)
        self.assertIn("skipping the tests: missing pkg-config, criterion", output)
        self.assertIn("CMAKE_BUILD_TYPE:STRING=Release", (folder / "CMakeCache.txt").read_text())
        build(folder)
        run(CMAKE, "--install", folder, "--prefix", prefix)
        self.check_consumer(f"-DCMAKE_PREFIX_PATH={prefix}", "-DLANGUAGE=C")

    def test_a_missing_dependency_can_be_made_an_error(self):
        options = ["-DONEFLIGHT_REQUIRE_DEPENDENCIES=ON", *BARE_MACHINE]
        done = attempt(CMAKE, "-S", self.repository, "-B", self.scratch / "strict", *options)
        self.assertNotEqual(done.returncode, 0)
        self.assertIn("cannot build the tests", done.stderr)

    def test_fetch_content(self):
        # The C++ project also stands for those with several configurations in one build folder.
        several = ["-GNinja Multi-Config"] if shutil.which("ninja") else []
        for language, options in (("C", ["-DCOMPONENTS=testing"]), ("CXX", several)):
            with self.subTest(language):
                folder = self.check_consumer(
                    f"-DREPOSITORY={self.repository.as_uri()}", f"-DLANGUAGE={language}", *options
                )
                fetched = folder / "_deps/oneflight-build"
                self.assertTrue((fetched / "lib").exists())
                self.assertFalse((fetched / "test").exists())
                self.assertFalse((fetched / "tools").exists())
                cache = (folder / "CMakeCache.txt").read_text()
                self.assertNotRegex(cache, r"CMAKE_BUILD_TYPE:STRING=\w")
