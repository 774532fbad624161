//! The far side needs Linux, to put a clone at the project's path.

use crate::failure::Failure;
use crate::run::MakeUi;
use anyhow::Result;

pub fn serve() -> Result<u8> {
    Err(Failure::new("only Linux can run a box for another machine").into())
}

pub fn call() -> Result<u8> {
    serve()
}

pub fn work(_: i32, _: &str, _: MakeUi) -> Result<u8> {
    serve()
}
