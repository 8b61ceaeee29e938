"""The benchmark. Run it with `tools/wine.sh bench`, on a machine that is otherwise idle."""
