//! An FMU's ZIP archive: reading its description, and unpacking it within bounds.

use std::fs::{self, OpenOptions};
use std::io::{self, Cursor, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use zip::ZipArchive;

const MOST_UNPACKED_BYTES: u64 = 1 << 30;
const MOST_FILES: usize = 100_000;
const LARGEST_DESCRIPTION: u64 = 64 << 20;
pub const DESCRIPTION: &str = "modelDescription.xml";

#[derive(Clone)]
pub struct Archive {
    zip: ZipArchive<Cursor<Arc<[u8]>>>,
    /// Where each member goes, and how large it says that it is. A folder has `None`.
    members: Vec<Option<(PathBuf, u64)>>,
}

impl Archive {
    /// Refuses an archive that is too large, or that would put anything outside its folder.
    pub fn open(bytes: Arc<[u8]>) -> Result<Self> {
        let mut zip =
            ZipArchive::new(Cursor::new(bytes)).context("an FMU is a ZIP archive, and this is none")?;
        ensure!(zip.len() <= MOST_FILES, "an FMU may hold at most {MOST_FILES} files");
        let mut members = Vec::new();
        let mut total = 0u64;
        for position in 0..zip.len() {
            let member = zip.by_index_raw(position)?;
            // Some tools on Windows write backslashes.
            let name = String::from_utf8_lossy(member.name_raw()).replace('\\', "/");
            let path: PathBuf =
                Path::new(&name).components().filter(|part| *part != Component::CurDir).collect();
            let shown = name.escape_debug().to_string();
            let stays_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
            ensure!(stays_inside, "its member `{shown:.80}` would lie outside the FMU's folder");
            ensure!(!member.is_symlink(), "its member `{shown:.80}` is a link; pack the file itself");
            total = total.saturating_add(member.size());
            members.push((!name.ends_with('/')).then_some((path, member.size())));
        }
        ensure!(
            total <= MOST_UNPACKED_BYTES,
            "an FMU may unpack to at most {} MiB",
            MOST_UNPACKED_BYTES >> 20
        );
        Ok(Self { zip, members })
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.members.iter().flatten().map(|(path, _)| &**path)
    }

    pub fn description(&mut self) -> Result<String> {
        let is_description =
            |member: &Option<(PathBuf, u64)>| member.as_ref().is_some_and(|(path, _)| path == DESCRIPTION);
        let Some(position) = self.members.iter().position(is_description) else {
            bail!("it has no `{DESCRIPTION}` at its top; pack the folder's contents, not the folder");
        };
        let mut bytes = Vec::new();
        self.zip.by_index(position)?.take(LARGEST_DESCRIPTION + 1).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() as u64 <= LARGEST_DESCRIPTION,
            "`{DESCRIPTION}` may have at most {} MiB",
            LARGEST_DESCRIPTION >> 20
        );
        Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
    }

    pub fn unpack(&mut self, folder: &Path) -> Result<()> {
        for (position, member) in self.members.iter().enumerate() {
            let Some((name, size)) = member else { continue };
            let path = folder.join(name);
            let mut copy = || -> Result<()> {
                fs::create_dir_all(path.parent().unwrap_or(folder))?;
                // An FMU may run programs among its resources.
                let mut file =
                    OpenOptions::new().write(true).create(true).truncate(true).mode(0o700).open(&path)?;
                let copied = io::copy(&mut self.zip.by_index(position)?.take(size + 1), &mut file)?;
                ensure!(copied <= *size, "it is larger than the archive says");
                Ok(())
            };
            copy().with_context(|| format!("cannot unpack {name:?} from the FMU"))?;
        }
        Ok(())
    }
}
