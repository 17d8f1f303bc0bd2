description: Four years of cat pictures from a dated table. The dates are made up, so nothing drifts.
# benchmarks/experiments.py writes the two tables and overrides their paths.
extends: pacs-domain-incremental.yaml
scenario: time-incremental
steps: [2019, 2020, 2021, 2022]
engine: [table:dated-web.csv]
test: dated-test.csv
suffix: cat
