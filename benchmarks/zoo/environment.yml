# What exporting the models takes. benchmarks/models.py installs it into .cache/models-env/.
name: deploy-compile-models
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  # PyPI's Linux build of PyTorch brings 3 GB of CUDA with it.
  - pytorch-cpu=2.8
  - torchvision=0.23=cpu*
  - pip
  - pip:
      - optimum-onnx[onnxruntime]==0.1.0
      - onnxruntime-genai==0.11.4
      - onnx-ir
      - transformers==4.57.6
      - timm==1.0.*
      - scikit-image
      - scikit-learn
