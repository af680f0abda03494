//! Avian's colliders and bodies in the simulations.
#![forbid(unsafe_code)]
