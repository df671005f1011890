"""The binary interface of the installed libraries: it may grow, and never change."""

import re
import struct

from common import CC, HERE, SOURCE, InstalledCase, module_of, run


def defined_symbols(*arguments):
    lines = run("nm", "--defined-only", "--extern-only", "--portability", *arguments).splitlines()
    return {line.split()[0] for line in lines if line and not line.endswith(":")}


class Abi(InstalledCase):
    def exported(self, part):
        return defined_symbols("--dynamic", self.libdir / f"lib{module_of(part)}.so")

    def test_layouts_and_values_are_as_released(self):
        if struct.calcsize("P") != 8:
            self.skipTest("the layouts are those of a 64-bit target")
        run(CC, "-std=c11", "-fsyntax-only", "-I", SOURCE / "include", HERE / "abi.c")

    def test_no_released_function_has_gone(self):
        lines = [line.split() for line in (HERE / "symbols.txt").read_text().splitlines()]
        for part in self.parts:
            with self.subTest(part):
                released = {words[1] for words in lines if words[0] == part}
                self.assertTrue(released)
                self.assertEqual(released - self.exported(part), set())

    def test_libraries_export_their_header_and_nothing_else(self):
        for part in self.parts:
            header = (self.prefix / f"include/oneflight/{part}.h").read_text()
            if part == "oneflight":
                for included in re.findall(r"^#include <(oneflight/.*)>", header, re.M):
                    header += (self.prefix / "include" / included).read_text()
            declared = set(re.findall(r"^ONEFLIGHT_API\s[^(;]*\b(oneflight_\w+)\(", header, re.M))
            with self.subTest(part, library="shared"):
                self.assertEqual(self.exported(part), declared)
            with self.subTest(part, library="static"):
                self.assertEqual(defined_symbols(self.libdir / f"lib{module_of(part)}.a"), declared)

    def test_shared_libraries_have_a_soname_and_survive_dlclose(self):
        for part in self.parts:
            with self.subTest(part):
                soname = f"lib{module_of(part)}.so.0"
                dynamic = run("readelf", "--dynamic", self.libdir / soname, LC_ALL="C")
                self.assertIn(f"soname: [{soname}]", dynamic)
                self.assertIn("NODELETE", dynamic)

    def test_shared_libraries_bring_all_that_they_need(self):
        for part in self.parts:
            with self.subTest(part):
                report = run("ldd", "-r", self.libdir / f"lib{module_of(part)}.so")
                self.assertNotRegex(report, "not found|undefined symbol")
