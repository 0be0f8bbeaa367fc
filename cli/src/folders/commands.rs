//! `codeindex add`, `remove`, `list` and `clean`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use indicatif::HumanBytes;

use super::{
    Choice, Home,
    choice::resolve,
    home::Lock,
    registry::{Entry, Registry, free_name},
};
use crate::print;

#[derive(clap::Args)]
pub struct AddFlags {
    /// Repositories, plain folders, or folders of them. Adding one again changes what is given.
    #[arg(value_name = "DIR", default_value = ".")]
    folders: Vec<PathBuf>,
    /// What its repositories' names start with, after `local/` [default: the folder's own name].
    #[arg(long)]
    name: Option<String>,
    /// Leave out what this matches, as a line of a .gitignore in DIR would. May be repeated.
    #[arg(long, value_name = "GLOB")]
    ignore: Option<Vec<String>>,
}

pub fn add(AddFlags { folders, name, ignore }: AddFlags) -> Result<()> {
    ensure!(name.is_none() || folders.len() == 1, "--name takes one folder");
    let added = Registry::edit(|registry| {
        let mut lines = String::new();
        for path in Choice::new(&folders)?.folders {
            ensure!(path.is_dir(), "there is no folder {}", path.display());
            let entries = &mut registry.folders;
            let earlier = entries.extract_if(.., |entry| is_at(entry, &path)).last();
            let mut entry = earlier.unwrap_or_else(|| Entry {
                name: free_name(&path, |name| entries.iter().any(|entry| entry.name == name)),
                path,
                ignore: Vec::new(),
            });
            entry.name = name.clone().unwrap_or(entry.name);
            entry.ignore = ignore.clone().unwrap_or(entry.ignore);
            entry.ignore.retain(|glob| !glob.is_empty());
            lines += &line(&entry);
            entries.push(entry);
        }
        Ok(lines)
    })?;
    Ok(print(&added)?)
}

fn is_at(entry: &Entry, path: &Path) -> bool {
    resolve(&entry.path).is_ok_and(|resolved| resolved == path)
}

pub fn remove(names_or_folders: &[PathBuf]) -> Result<()> {
    Registry::edit(|registry| {
        for given in names_or_folders {
            let (entries, path) = (&mut registry.folders, resolve(given)?);
            let named = entries.iter().position(|entry| given.as_os_str() == &*entry.name);
            let position = named.or_else(|| entries.iter().position(|entry| is_at(entry, &path)));
            entries.remove(
                position.with_context(|| format!("{} is not registered; see `codeindex list`", given.display()))?,
            );
        }
        Ok(())
    })
}

pub fn list(json: bool) -> Result<()> {
    let registry = Registry::load()?;
    if json {
        print(&serde_json::to_string(&registry)?)?;
    } else if registry.folders.is_empty() {
        eprintln!("No folder is registered, so the current one is served. `codeindex add DIR` registers one.");
    } else {
        print(&registry.folders.iter().map(line).collect::<String>())?;
    }
    Ok(())
}

fn line(Entry { name, path, ignore }: &Entry) -> String {
    let missing = if resolve(path).is_ok_and(|path| path.is_dir()) { "" } else { "\t(missing)" };
    let ignored = if ignore.is_empty() { String::new() } else { format!("\tignoring {}", ignore.join(" ")) };
    format!("{name}\t{}{ignored}{missing}\n", path.display())
}

pub fn clean(folders: &[PathBuf]) -> Result<()> {
    let homes = if folders.is_empty() { Home::all()? } else { vec![Home::of(&Choice::new(folders)?)?] };
    let mut freed = 0;
    for home in homes.iter().filter(|home| home.0.exists()) {
        let Some(_locks) = home.try_lock(Lock::Start)?.zip(home.try_lock(Lock::Run)?) else {
            print(&format!("Kept {}: an agent or `codeindex up` is using it.", home.0.display()))?;
            continue;
        };
        freed += size(&home.0);
        // At once, so that an agent that starts now finds all of it or none.
        let doomed = home.0.with_added_extension(std::process::id().to_string());
        let removed = fs::rename(&home.0, &doomed).and_then(|()| fs::remove_dir_all(&doomed));
        removed.with_context(|| format!("cannot remove {}", home.0.display()))?;
    }
    Ok(print(&format!("Freed {}.", HumanBytes(freed)))?)
}

fn size(path: &Path) -> u64 {
    match path.symlink_metadata() {
        Ok(folder) if folder.is_dir() => {
            fs::read_dir(path).into_iter().flatten().flatten().map(|it| size(&it.path())).sum()
        }
        other => other.map_or(0, |file| file.len()),
    }
}
