//! Native, Python and JIT stacks.
