"""The PyTorch trainers that zerocc is timed against: bf16 with float32 masters, AdamW and clipping."""
