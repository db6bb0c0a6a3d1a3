"""Augmentation of whole batches, on their device, with its own random draw for every image.

Private. Images are float tensors, batch x 3 x side x side, from 0 to 255. Nothing here draws
random numbers: each step is a pure function of `dice`, a row of uniform numbers per image that
stays on the CPU. So any process can repeat any step, and no device waits on a choice.
"""
