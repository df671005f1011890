"""Every complete program in the README and docs/ compiles, runs, and prints what the page says."""

import re

from common import SOURCE, InstalledCase, run

# A block of C or C++, and the block of text that follows it, at once or after a line ending in ":".
EXAMPLE = re.compile(
    r"^```(?P<language>c|cpp)\n(?P<code>(?:(?!```).*\n)*)```\n"
    r"(?:\n*(?:[^`#\n].*:\n+)?```text\n(?P<output>(?:(?!```).*\n)*)```$)?",
    re.M,
)
MODULES = {
    "oneflight/oneflight.h": "oneflight",
    "oneflight/testing.h": "oneflight-testing",
    "oneflight/redis.h": "oneflight-redis",
    "criterion/criterion.h": "criterion",
    "libpq-fe.h": "libpq",
    "sqlite3.h": "sqlite3",
    "uv.h": "libuv",
}
# Such a program would talk to whatever server the machine has, so it is only compiled.
NEED_A_SERVER = {"oneflight-redis", "libpq"}


def examples():
    for page in [*SOURCE.glob("README.md"), *sorted(SOURCE.glob("docs/*.md"))]:
        text = page.read_text(encoding="utf-8")
        for example in EXAMPLE.finditer(text):
            if "int main" in example["code"]:
                line = text.count("\n", 0, example.start("code")) + 1
                yield page.relative_to(SOURCE), line, example


class Docs(InstalledCase):
    def check(self, page, line, example):
        code = example["code"]
        modules = {module for header, module in MODULES.items() if f"<{header}>" in code}
        source = self.scratch / f"example.{example['language']}"
        source.write_text(f'#line {line} "{page}"\n{code}', encoding="utf-8")
        flags = self.pkg_config("--cflags", "--libs", "oneflight", *modules)
        # A reader's compiler has POSIX on, and an example may leave a loader's context unused.
        program = self.compile(source, "-D_DEFAULT_SOURCE", "-Wno-unused-parameter", *flags)
        if modules & NEED_A_SERVER:
            return
        output = run(program, cwd=self.scratch, LD_LIBRARY_PATH=self.libdir)
        if example["output"] is not None:
            self.assertEqual(output, example["output"])

    def test_examples(self):
        found = list(examples())
        self.assertTrue(found)
        for page, line, example in found:
            with self.subTest(f"{page}:{line}"):
                self.check(page, line, example)
