# Multi-branch on DR(eye)VE, second stage: the branches of multi_branch_alone.yaml, tuned together.
output: runs/multi_branch

model:
  architecture: multi_branch
  start_from:
    image: runs/image/model.safetensors
    flow: runs/flow/model.safetensors
    segmentation: runs/segmentation/model.safetensors

data:
  source: bags
  folder: bags
  training: 1-34
  validation: 35-37
  every: 8
  grid: [112, 112]

fit:
  epochs: 5
  patience: 2
  batch_size: 4
  mirror: true
  learning_rate: 0.00001  # the paper says only that it is lower
  schedule: constant
  workers: 4
