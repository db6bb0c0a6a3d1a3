"""ResNet-32's layers as fused kernels, for training in bf16 on a CPU."""
