"""The compiled search: one tree, one traversal and one collector, with the norm as a parameter.

Rows are split into leaves (`partition`), which are enclosed in bounding boxes (`boxes`). A query walks the
boxes (`traversal`) and *screens* each leaf that it reaches: in float32 (`float_leaves`), in bytes
(`byte_leaves`, `manhattan_leaves`) or in bits (`bit_leaves`). Screening only rules rows out;
`scaling.ErrorBounds` states the bound that makes it safe. The *candidates* that are left (`collector`) are
measured in float64 and ordered (`refine`).
`plan` chooses the form of the tree from the data, `footprint` limits its size, and `engine` drives the
kernels. To count rows or list pairs, `sieves` take hits out before they become candidates.

A *total* is a distance before its root is taken. A *block* is 32 rows that are screened together, one in each
lane of a vector. A row's *position* is its block times 32, plus its lane.

Inside kernels, arrays are bare pointers (`simd.pointers`): indexes are flat and unchecked.
"""
