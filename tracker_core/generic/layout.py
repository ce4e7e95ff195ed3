"""What the networks take and give. Training and inference both read it from here."""

# The dense network: one output cell for each STRIDE x STRIDE pixels.
STRIDE = 8
SMALLEST_FACE_PX = 17.0
LARGEST_FACE_PX = 46.0

# The verifier and the embedder each see one square crop.
CROP_PX = 48
CROP_FACE_PX = 32.0
IDENTITY_FACE_PX = 36.0
EMBEDDING_SIZE = 96

# Output channels of the dense network and the verifier.
FACE = 0  # logit
BOX = 1  # centre x and y from the cell's centre, in strides; log of width and height / BOX_UNIT_PX
VIEW = 5  # five logits, given a face
ANGLES = 10  # yaw, pitch, roll / ANGLE_UNIT
CLEAR = 13  # logit that nothing covers the face
CHANNELS = 14
BOX_UNIT_PX = 28.0
ANGLE_UNIT = 45.0
