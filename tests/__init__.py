import os

# Set before NumPy loads. The matrices are tiny, and on a busy machine BLAS threads only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
