"""Users' data as tensors whose shapes fit each other. Nothing is counted here."""
