"""The trainers. Only these import torch, and only when they are called."""
