//! Writes each target's seeds into a folder of its name, under the one that is given.

use std::{env, fs, io, path::PathBuf};

fn main() -> io::Result<()> {
    let root = PathBuf::from(env::args_os().nth(1).ok_or(io::ErrorKind::InvalidInput)?);
    for target in switchyard_fuzz::TARGETS {
        fs::create_dir_all(root.join(target.name))?;
        for (number, seed) in (target.seeds)().iter().enumerate() {
            fs::write(root.join(target.name).join(format!("seed-{number}")), seed)?;
        }
    }
    Ok(())
}
