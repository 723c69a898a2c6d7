# From this folder: conda env create -f environment.yml && conda activate transformer-workbook && grader lab
name: transformer-workbook
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[pretrained]
