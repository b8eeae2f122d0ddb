# The disclosure rules in use, against the number and the depth of tables. The secret is shuffled,
# so whoever is exposed is exposed by the tables alone. docs/findings.md has the results.
name: rules
seed: 0

trials:
  # Each table counts both values of the secret by k columns, cut into quartiles. Each rule acts
  # alone. The last two are for comparison: they have a guarantee.
  rules:
    dataset: {kind: breast_cancer, shuffle: true}
    release:
      kind: marginals
      k: [1, 2, 3]
      tables: [3, 10, 30]
      cells: both
      bins: 4
      suppress_below: [null, 5, 10]
    noise:
      - none
      - {kind: rounding, scale: [5, 10]}
      - {kind: cell_key, scale: [1, 2]}
      - {kind: [laplace, optimal_gaussian], epsilon: 1}
    exclude:
      - {suppress_below: [5, 10], noise: [rounding, cell_key, laplace, optimal_gaussian]}
    attack: [{kind: exact, budget: 0}, posterior]
    replicates: 1
    draws: 1
