name: check

on: [push, pull_request]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    container:
      image: debian:12
      # Lets tools/check turn address randomisation off for the sanitizers.
      options: --security-opt seccomp=unconfined
    steps:
      - uses: actions/checkout@v4
      - run: tools/check
