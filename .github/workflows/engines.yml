# The only check that reaches the real engines. It tells of a changed page or a new block before users do.
name: engines

on:
  schedule:
    - cron: "17 6 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  try:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
      C2C_CONTACT: ${{ github.server_url }}/${{ github.repository }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install --constraint constraints.txt .
      # The engines that need no key, except DuckDuckGo, whose bot check would fail every run.
      - run: c2c engines --try bing openverse commons inaturalist
