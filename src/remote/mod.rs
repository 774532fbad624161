//! Runs on other machines.

#![allow(dead_code, unused_imports)]

pub mod kubernetes;
