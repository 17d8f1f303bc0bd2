name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-latest, python: "3.11" }
          - { runner: ubuntu-latest, python: "3.13" }
          - { runner: ubuntu-24.04-arm, python: "3.12" }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    # Debian, for its Chromium package.
    container: python:${{ matrix.python }}-bookworm
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - uses: actions/checkout@v4
      - name: Demo
        run: python bootstrap.py demo --project "$RUNNER_TEMP/demo"
      - name: Tests
        run: bash .ci/run

  desktop:
    strategy:
      fail-fast: false
      matrix:
        include:
          - runner: macos-latest
            browser: /Applications/Google Chrome.app/Contents/MacOS/Google Chrome
          - runner: windows-latest
            browser: C:\Program Files\Google\Chrome\Application\chrome.exe
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # In the system's own text encoding, and in a folder with an awkward name.
      - name: Demo
        run: python bootstrap.py demo --project "${{ runner.temp }}/démo 猫"
      - name: Tests
        run: python bootstrap.py test
        env:
          PYTHONUTF8: "1" # The tests write their own files without naming an encoding.
          TESTS_BROWSER: ${{ matrix.browser }}
