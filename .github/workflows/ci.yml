name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 90
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git make python3
      - uses: actions/checkout@v4
      - run: .ci/run

  macos:
    runs-on: macos-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: >
          brew install cmake ninja pkgconf fmt cli11 nlohmann-json openssl pcre2 utf8proc libsndfile libsoxr googletest highway
          shaderc vulkan-headers vulkan-loader molten-vk
      - run: cmake --preset release -DCMAKE_PREFIX_PATH="$(brew --prefix)"
      - run: cmake --build --preset release
      - run: ctest --preset release
      - run: build/bin/nybble devices
      - run: build/bin/nybble check --device vulkan
