"""All that needs PyTorch: networks, the simulator, training, export and parity checks."""
