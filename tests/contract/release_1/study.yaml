name: release_1
spectra:
  norms:
    dataset: {kind: gaussian, n: [10, 20], d: 3}
    kernel: {kind: gaussian, a: 3*log(n)/d}
    replicates: 2
trials:
  model:
    dataset: {kind: table, path: table.csv, secret: ill, positive: yes, shuffle: false}
    release: {kind: kernel_ridge, kernel: {kind: polynomial, a: 1, b: 1, p: 2}, ridge: 1}
    noise: {kind: gaussian, scale: {from: 1e-3, to: 1, steps: 3}}
    attack: least_squares
    draws: 3
    target: 0.9
