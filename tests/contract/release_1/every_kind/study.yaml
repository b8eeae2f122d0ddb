# Every kind of release 1, at small sizes. tables/ holds what release 1 computed from this file.
name: every_kind
spectra:
  rows:
    dataset:
      kind: [gaussian, rademacher, uniform, sphere, correlated, half_zero, mixture, bernoulli]
      n: 30
      d: 6
    kernel: {kind: gaussian, a: 3*log(n)/d}
  kernels:
    dataset: [{kind: gaussian, n: [20, 40], d: 5}, {kind: breast_cancer}]
    kernel: [{kind: polynomial, p: 3}, {kind: laplacian, a: 1/d}]
  releases:
    dataset: {kind: bernoulli, n: 20, d: 10}
    release: [{kind: marginals, k: 2}, {kind: subset_sums}, {kind: boolean, function: xor}]
trials:
  noises:
    dataset: {kind: gaussian, n: 40, d: 8}
    release: {kind: kernel_ridge, kernel: {kind: gaussian, a: 1/d}, ridge: [0.1, 1]}
    noise:
      - none
      - {kind: [input_gaussian, laplace, uniform, sign, aligned, rounding], scale: [0.05, 0.3]}
      - {kind: outliers, scale: 0.05}
      - {kind: [gaussian, randomized_response], epsilon: [1, 5]}
    draws: 8
  attacks:
    dataset: {kind: bernoulli, n: 24, d: 12}
    release: [{kind: subset_sums}, {kind: marginals, k: 2}, {kind: boolean, function: majority}]
    noise: {kind: gaussian, scale: [0.3, 2]}
    attack: [least_squares, lp_decoding, box_lp_decoding, box_least_squares, posterior]
    draws: 6
  sweep:
    dataset: {kind: gaussian, n: [20, 40], d: 8, prevalence: 0.3}
    release: {kind: kernel_ridge, kernel: {kind: polynomial, a: 1/d}}
    attack: least_squares
    replicates: 2
    draws: 8
  losses:
    dataset: {kind: gaussian, n: 20, d: 60, prevalence: 0.7}
    release: {kind: regression, loss: [linear, logistic, huber, poisson, median]}
    noise: {kind: gaussian, scale: [0, 0.02]}
    draws: 4
  table:
    dataset: &people {kind: table, path: people.csv, secret: ill}
    release:
      - {kind: marginals, k: 2, bins: 3, cells: both, suppress_below: [null, 3]}
      - {kind: regression, loss: [linear, logistic], columns_per_model: all, intercept: true, penalty: 1}
    noise: [none, {kind: gaussian, scale: 0.5}]
    draws: 6
  joint:
    dataset: {<<: *people, shuffle: true}
    release:
      kind: joint
      parts:
        model: {release: {kind: kernel_ridge, kernel: {kind: gaussian, a: 1/d}}, noise: {kind: gaussian, scale: 0.3}}
        counts: {release: {kind: marginals, k: 1}, noise: {kind: laplace, scale: 2}}
    noise: {scale: [0.5, 2]}
    draws: 6
  dual:
    dataset: {<<: *people, public: [age, score]}
    release: {kind: released_kernel_ridge, path: dual.csv, kernel: {kind: gaussian, a: 1/d}}
    noise: none
  files:
    dataset: *people
    release:
      - {kind: released_regression, path: linear.csv}
      - {kind: released_regression, path: logistic.csv, loss: logistic}
      - {kind: released_counts, path: [counts.csv, withheld.csv], secret: ill}
    noise: none
  noisy_file:
    dataset: *people
    release: {kind: released_counts, path: noisy_counts.csv, secret: ill, simulate: [false, true]}
    noise: {kind: laplace, scale: 2}
    draws: 6
