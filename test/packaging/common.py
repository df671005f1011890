"""What the packaging tests share. ctest passes the build's settings in the environment."""

import os
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parent.parent
CC, CXX, CMAKE, CPACK, CTEST = map(os.environ.__getitem__, "CC CXX CMAKE CPACK CTEST".split())
VERSION = os.environ["ONEFLIGHT_VERSION"]
STRICT = ["-Wall", "-Wextra", "-pedantic-errors", "-Werror"]


def attempt(*command, cwd=None, **environment):
    # Run from a git hook, GIT_DIR and its kin would point git at the real repository.
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")}
    return subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=inherited | {name: str(value) for name, value in environment.items()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=240,
    )


def run(*command, **options):
    """Returns the standard output of a command that has to succeed."""
    done = attempt(*command, **options)
    if done.returncode != 0:
        line = shlex.join(done.args)
        raise AssertionError(f"{line} gave {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def build(folder):
    run(CMAKE, "--build", folder, "--parallel", os.cpu_count())


def module_of(part):
    """The name of a library's files, from that of its header."""
    return "oneflight" if part == "oneflight" else f"oneflight-{part}"


class ScratchCase(unittest.TestCase):
    """Works in a folder outside the checkout, which holds a copy of the consumer project."""

    @classmethod
    def setUpClass(cls):
        cls.scratch = Path(tempfile.mkdtemp(prefix="oneflight-"))
        cls.addClassCleanup(shutil.rmtree, cls.scratch)
        cls.consumer = shutil.copytree(HERE / "consumer", cls.scratch / "consumer")

    def new_folder(self):
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def configure_consumer(self, *options):
        """Returns a new build folder and the command that configures it."""
        folder = self.new_folder()
        return folder, [CMAKE, "-S", self.consumer, "-B", folder, *options]

    def check_consumer(self, *options):
        folder, configure = self.configure_consumer(*options)
        run(*configure)
        build(folder)
        run(CTEST, "-C", "Debug", "--output-on-failure", "--no-tests=error", cwd=folder)
        return folder

    def check_programs(self, programs, *options):
        """Builds programs of the pages in the consumer project, and compares what they print."""
        self.assertTrue(programs)
        sources = [program.save(self.new_folder()) for program in programs]
        listed = ";".join(map(str, sources))
        folder = self.check_consumer("-DLANGUAGES=C;CXX", f"-DPROGRAMS={listed}", *options)
        for program, source in zip(programs, sources):
            with self.subTest(str(program)):
                (executable,) = folder.glob(f"programs/**/{source.stem}")
                output = run(executable, cwd=source.parent)
                if program.output is not None:
                    self.assertEqual(output, program.output)
        return folder


class InstalledCase(ScratchCase):
    """Installs the build under test, and then moves it, which nothing installed may mind."""

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        # Naming the component, the only one, spares the build's install_manifest.txt. DESTDIR keeps
        # even an absolute CMAKE_INSTALL_<dir> inside the scratch folder.
        install = [CMAKE, "--install", os.environ["ONEFLIGHT_BUILD"], "--component", "Unspecified"]
        run(*install, "--prefix", "/first", DESTDIR=cls.scratch)
        cls.prefix = (cls.scratch / "first").rename(cls.scratch / "moved")
        cls.libdir = cls.prefix / os.environ["ONEFLIGHT_LIBDIR"]
        headers = {header.stem for header in cls.prefix.glob("include/oneflight/*.h")}
        cls.parts = sorted(headers - {"interceptor", "observe"})  # which belong to oneflight.h

    def pkg_config(self, *arguments):
        path = f"{self.libdir}/pkgconfig:{os.environ.get('PKG_CONFIG_PATH', '')}"
        return shlex.split(run("pkg-config", *arguments, PKG_CONFIG_PATH=path))

    def compile(self, source, *flags, standard=11):
        compiler, language = (CXX, "c++") if source.suffix == ".cpp" else (CC, "c")
        program = self.new_folder() / "program"
        run(compiler, f"-std={language}{standard}", *STRICT, source, "-o", program, *flags)
        return program
