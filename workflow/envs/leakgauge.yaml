# An environment to run leakgauge in. From the checkout:
#   conda env create -f workflow/envs/leakgauge.yaml && conda activate leakgauge
#   pip install -c workflow/requirements.txt .
# Jobs always use the Python that planned them, since a shard's name holds its libraries' versions.
name: leakgauge
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - graphviz
