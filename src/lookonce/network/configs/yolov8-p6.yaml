# YOLOv8 with a further level at stride 64, for images of 1280 pixels.
nc: 80
scales:  # depth, width, max channels
  n: [0.33, 0.25, 1024]
  s: [0.33, 0.50, 1024]
  m: [0.67, 0.75, 768]
  l: [1.00, 1.00, 512]
  x: [1.00, 1.25, 512]

# A layer is [from, repeats, block, arguments].
backbone:
  - [-1, 1, Conv, [64, 3, 2]]                       # 0: stride 2
  - [-1, 1, Conv, [128, 3, 2]]                      # 1: stride 4
  - [-1, 3, C2f, [128, True]]                       # 2
  - [-1, 1, Conv, [256, 3, 2]]                      # 3: stride 8
  - [-1, 6, C2f, [256, True]]                       # 4
  - [-1, 1, Conv, [512, 3, 2]]                      # 5: stride 16
  - [-1, 6, C2f, [512, True]]                       # 6
  - [-1, 1, Conv, [768, 3, 2]]                      # 7: stride 32
  - [-1, 3, C2f, [768, True]]                       # 8
  - [-1, 1, Conv, [1024, 3, 2]]                     # 9: stride 64
  - [-1, 3, C2f, [1024, True]]                      # 10
  - [-1, 1, SPPF, [1024, 5]]                        # 11

head:
  - [-1, 1, nn.Upsample, [None, 2, nearest]]        # 12
  - [[-1, 8], 1, Concat, [1]]                       # 13
  - [-1, 3, C2, [768, False]]                       # 14
  - [-1, 1, nn.Upsample, [None, 2, nearest]]        # 15
  - [[-1, 6], 1, Concat, [1]]                       # 16
  - [-1, 3, C2, [512, False]]                       # 17
  - [-1, 1, nn.Upsample, [None, 2, nearest]]        # 18
  - [[-1, 4], 1, Concat, [1]]                       # 19
  - [-1, 3, C2, [256, False]]                       # 20
  - [-1, 1, Conv, [256, 3, 2]]                      # 21
  - [[-1, 17], 1, Concat, [1]]                      # 22
  - [-1, 3, C2, [512, False]]                       # 23
  - [-1, 1, Conv, [512, 3, 2]]                      # 24
  - [[-1, 14], 1, Concat, [1]]                      # 25
  - [-1, 3, C2, [768, False]]                       # 26
  - [-1, 1, Conv, [768, 3, 2]]                      # 27
  - [[-1, 11], 1, Concat, [1]]                      # 28
  - [-1, 3, C2, [1024, False]]                      # 29
  - [[20, 23, 26, 29], 1, Detect, [nc]]             # 30
