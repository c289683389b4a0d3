"""What `make bench` measures. Every ratio is taken within one run, on text not seen before."""
