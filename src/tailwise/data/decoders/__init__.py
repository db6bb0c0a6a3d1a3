"""The files that Pillow would garble, each through the library made for it.

With `images` and `locations`, these modules work outside tailwise: they need only its errors.
"""
