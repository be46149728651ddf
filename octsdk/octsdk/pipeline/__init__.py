"""From pixels to surfaces: resample, flatten, infer, trace, restore. `stages` runs them in that order."""
