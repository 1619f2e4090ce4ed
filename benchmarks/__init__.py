"""Speed, memory and accuracy measurements. Run each as ``python -m benchmarks.<name>``."""
