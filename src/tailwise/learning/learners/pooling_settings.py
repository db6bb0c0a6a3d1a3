"""How a pooling is trained. The report states these too, and so they need no PyTorch."""

QUERIES = 8
STEPS, BATCH, MOST_EPOCHS = 150, 32, 6
LEARNING_RATE = 0.02
