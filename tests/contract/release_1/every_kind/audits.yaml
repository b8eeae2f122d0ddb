# The arguments of `leakgauge audit people.csv --secret ill`, for each verdict in verdicts/.
counts: --release marginals k=1 --public town sex --noise laplace --epsilon 1
dual: --released dual.csv --public age score
ridge: --release kernel_ridge --noise gaussian --scale 0.2
