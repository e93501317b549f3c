"""Independent judges of results, built on MuJoCo and coal."""
