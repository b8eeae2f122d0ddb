# The disclosure rules in use, against the number and the depth of tables. The secret is shuffled,
# so whoever is exposed is exposed by the tables alone. docs/findings.md has the results.
name: rules
seed: 0

trials:
  thresholds:
    dataset: &table {kind: breast_cancer, shuffle: true}
    release: {<<: &tables {kind: marginals, k: [1, 2, 3], tables: [3, 10, 30], cells: both, bins: 4}, suppress_below: [null, 5, 10]}
    noise: none
    attack: &attacks [{kind: exact, budget: 0}, posterior]
    replicates: 3
    plots:
      - {x: release_tables, y: exposed, hue: release_suppress_below, col: release_k, width: 7}

  noise:
    dataset: *table
    release: *tables
    noise:
      - {kind: rounding, scale: [5, 10]}
      - {kind: cell_key, scale: [1, 2]}
      - {kind: laplace, epsilon: 1}
    attack: *attacks
    replicates: 3
    draws: 1
