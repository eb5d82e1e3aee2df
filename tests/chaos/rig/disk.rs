//! File systems of a test's own, to fill up and to cut the power to. Needs root.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Process, eventually};

const LOOP_MAJOR: u32 = 7;
const EXT4_IOC_SHUTDOWN: u32 = 0x8004_587d;
/// Flushes neither the journal nor any data.
const NO_LOG_FLUSH: u32 = 2;

fn run(program: &str, options: &[&str], paths: &[&Path]) {
    Process::spawn(Command::new(program).args(options).args(paths)).finish().exits(0);
}

/// Mounted until it is dropped.
pub struct Mount(PathBuf);

impl Mount {
    /// Only this thread, and what it starts from now on, sees the mount. So none outlives a test that is killed.
    pub fn tmpfs(at: &Path, mib: u64) -> Self {
        // SAFETY: the call takes no pointer.
        assert_eq!(unsafe { libc::unshare(libc::CLONE_NEWNS) }, 0, "this test needs root");
        run("mount", &["--make-rprivate", "/"], &[]);
        fs::create_dir_all(at).unwrap();
        run("mount", &["-t", "tmpfs", "-o", &format!("size={mib}m"), "tmpfs"], &[at]);
        Self(at.into())
    }

    /// Takes the last free byte. Removing the returned file gives the space back.
    #[allow(dead_code, reason = "only the system suite fills a disk")]
    pub fn fill(&self) -> PathBuf {
        let path = self.0.join("filler");
        let mut filler = File::options().create(true).append(true).open(&path).unwrap();
        let error = std::iter::repeat_with(|| filler.write_all(&[1; 4096])).find_map(Result::err).unwrap();
        assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
        path
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).output();
    }
}

/// ext4 on a loop device, whose image is a sparse file in memory.
pub struct Disk {
    mount: Mount,
    /// Holds the image. While it is full, the device fails every write to a new block.
    pub backing: Mount,
}

impl Disk {
    pub fn new(at: &Path, mib: u64) -> Self {
        let disk = Self { backing: Mount::tmpfs(&at.with_extension("backing"), mib), mount: Mount(at.into()) };
        File::create(disk.image()).unwrap().set_len(mib << 20).unwrap();
        run("mkfs.ext4", &["-q", "-b", "4096", "-E", "lazy_itable_init=0"], &[&disk.image()]);
        fs::create_dir_all(at).unwrap();
        disk.mount();
        disk
    }

    fn image(&self) -> PathBuf {
        self.backing.0.join("image")
    }

    fn mount(&self) {
        run("mount", &["-t", "ext4", "-o", "loop"], &[&self.image(), &self.mount.0]);
    }

    /// Drops all that has not been synced, and mounts what is left. Whatever used the disk must be dead by now.
    pub fn cut_power(&self) {
        let folder = File::open(&self.mount.0).unwrap();
        // On any other file system, the call below would take the machine down.
        let device = folder.metadata().unwrap().dev();
        assert_eq!(libc::major(device), LOOP_MAJOR, "not a loop device");
        let image =
            fs::read_to_string(format!("/sys/dev/block/{LOOP_MAJOR}:{}/loop/backing_file", libc::minor(device)));
        assert_eq!(Path::new(image.unwrap().trim_end()), self.image().canonicalize().unwrap(), "not our loop device");
        // SAFETY: the descriptor is open, and the call reads one u32 through the pointer.
        assert_eq!(unsafe { libc::ioctl(folder.as_raw_fd(), EXT4_IOC_SHUTDOWN as _, &NO_LOG_FLUSH) }, 0);
        drop(folder);
        // A child that another thread is starting holds our descriptors for a moment.
        let unmount = || Command::new("umount").arg(&self.mount.0).output().unwrap().status.success();
        eventually("the disk is unmounted", unmount);
        self.mount();
    }
}
