# The default study: about a minute on two cores. config/README.md describes every key.
name: default
seed: 0

spectra:
  figure_1:
    dataset: {kind: gaussian, n: [10, 100, 1000], d: 100}
    kernel:
      - {kind: polynomial, a: 1, b: 1, p: 4}
      - {kind: gaussian, a: 3*log(n)/d}
    replicates: 20

trials:
  # The attacks from below and the ceiling from above. The shuffled secret is the control.
  bracket:
    dataset: {kind: breast_cancer, shuffle: [false, true]}
    release: &model {kind: kernel_ridge, kernel: {kind: gaussian, a: 1/d}, ridge: 1}
    noise: {kind: gaussian, scale: auto}
    attack: [least_squares, posterior]
    replicates: 5
    draws: 10
    plots: [{width: 7}]

  # The same guarantee from noise on the coefficients and from noise on the secret.
  mechanisms:
    dataset: breast_cancer
    release: *model
    noise:
      kind: [gaussian, optimal_gaussian, input_gaussian, randomized_response]
      epsilon: [0.5, 1, 2, 4.377, 10, 20, 50] # 4.377 is μ = 1
    attack: posterior
    draws: 20
