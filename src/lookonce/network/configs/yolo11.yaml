# YOLO11: detection at strides 8, 16 and 32.
nc: 80
scales:  # depth, width, max channels
  n: [0.50, 0.25, 1024]
  s: [0.50, 0.50, 1024]
  m: [0.50, 1.00, 512]
  l: [1.00, 1.00, 512]
  x: [1.00, 1.50, 512]

# A layer is [from, repeats, block, arguments].
backbone:
  - [-1, 1, Conv, [64, 3, 2]]                       # 0: stride 2
  - [-1, 1, Conv, [128, 3, 2]]                      # 1: stride 4
  - [-1, 2, C3k2, [256, False, 0.25]]               # 2
  - [-1, 1, Conv, [256, 3, 2]]                      # 3: stride 8
  - [-1, 2, C3k2, [512, False, 0.25]]               # 4
  - [-1, 1, Conv, [512, 3, 2]]                      # 5: stride 16
  - [-1, 2, C3k2, [512, True]]                      # 6
  - [-1, 1, Conv, [1024, 3, 2]]                     # 7: stride 32
  - [-1, 2, C3k2, [1024, True]]                     # 8
  - [-1, 1, SPPF, [1024, 5]]                        # 9
  - [-1, 2, C2PSA, [1024]]                          # 10

head:
  - [-1, 1, nn.Upsample, [None, 2, nearest]]        # 11
  - [[-1, 6], 1, Concat, [1]]                       # 12
  - [-1, 2, C3k2, [512, False]]                     # 13
  - [-1, 1, nn.Upsample, [None, 2, nearest]]        # 14
  - [[-1, 4], 1, Concat, [1]]                       # 15
  - [-1, 2, C3k2, [256, False]]                     # 16
  - [-1, 1, Conv, [256, 3, 2]]                      # 17
  - [[-1, 13], 1, Concat, [1]]                      # 18
  - [-1, 2, C3k2, [512, False]]                     # 19
  - [-1, 1, Conv, [512, 3, 2]]                      # 20
  - [[-1, 10], 1, Concat, [1]]                      # 21
  - [-1, 2, C3k2, [1024, True]]                     # 22
  - [[16, 19, 22], 1, Detect, [nc]]                 # 23
